"""`repair`: pick images for an expert, take the answers, retrain, and report before and after."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.annotators.api import check_has_concepts
from cbmlab.auditing.result import Audit
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset
from cbmlab.data.images import check_images
from cbmlab.data.splits import check_seed
from cbmlab.errors import InputError
from cbmlab.models.bottlenecks import check_bottleneck
from cbmlab.models.training_data import check_has_classes
from cbmlab.pipeline import steps
from cbmlab.pipeline.remedies import as_flags, option_flags
from cbmlab.pipeline.spec import SIMILARITY_MODEL, make_specs, present
from cbmlab.readers.concept_lists import read_concept_list
from cbmlab.repairing import acquisition, rounds
from cbmlab.repairing.answers import Answers, merge, read_answers
from cbmlab.repairing.retraining import REPAIR
from cbmlab.repairing.state import RepairState
from cbmlab.storage import PathLike, check_output_file, check_results_folder


@dataclass(frozen=True, eq=False, repr=False)
class Repair:
    """One round of a repair. Made by `repair`.

    Attributes
    ----------
    audit : of the models before, repaired and, in a simulation, expert; None without answers
    sheet : the next round's blank table of answers, if there is a next round
    page : that round's labelling page

    Examples
    --------
    >>> first = cbmlab.repair("shapes", 8, "repair", limit=40)
    >>> first.audit, first.page.name
    (None, 'labelling.html')
    """

    audit: Audit | None
    sheet: Path | None
    page: Path | None

    @property
    def summary(self) -> pd.DataFrame:
        """The audit's; empty without one."""
        return pd.DataFrame() if self.audit is None else self.audit.summary

    def __repr__(self) -> str:
        next_round = (
            f"Label the images on {self.page}, or fill in {self.sheet}.\n"
            "Then run this again, with --labels and the answers' file."
        )
        parts = [self.audit and repr(self.audit), self.sheet and next_round]
        return "\n\n".join(str(part) for part in parts if part)


def repair(
    data: Dataset | PathLike,
    budget: int,
    out: PathLike,
    *,
    labels: PathLike | Sequence[PathLike] | None = None,
    simulate: bool = False,
    bottleneck: str = "logits",
    annotations: Annotations | PathLike | None = None,
    model: PathLike | None = None,
    backbone: PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
    options: Mapping[str, Any] | None = None,
    images: bool = True,
    **data_options: Any,
) -> Repair:
    """Mend a vision-language model's concepts with a few expert labels, a round at a time.

    Parameters
    ----------
    data : a data set, or anything that `load_dataset` reads; it needs no true concepts
    out : the folder that holds the rounds, the answers, the models and the report
    budget : how many images the next round's sheet holds, or a simulation labels; 0 for none
    labels : filled-in sheets. Their answers join those that `out` holds from earlier rounds
    simulate : answer from the data's own truth
    bottleneck : "logits", "probabilities" or "hard": what the head reads
    options : `lam`, `alpha`, `picking`, and the similarity annotator's, as for `run`
    seed : changes only which images are picked
    annotations, model, backbone, device, images, data_options : as for `run`

    Returns
    -------
    Repair

    Raises
    ------
    InputError : for answers that don't fit the data, or a folder that holds other work

    Examples
    --------
    >>> cbmlab.repair("shapes", 8, "repair", limit=40).sheet.as_posix()
    'repair/round-1/sheet.csv'
    """
    files = [Path(f) for f in ([labels] if isinstance(labels, str | os.PathLike) else labels or ())]
    if not isinstance(budget, int | np.integer) or budget < int(simulate):
        raise InputError(f"The budget must be a positive whole number of images, not {budget!r}.")
    if files and simulate:
        raise InputError("Give --labels or --simulate, not both.")
    check_bottleneck(bottleneck)
    inputs = [data, annotations, data_options.get("concepts"), *files]
    folder = check_results_folder(out, inputs)
    seed = check_seed(seed)
    if (corrected := folder / "annotations.csv").exists() and not (folder / "curve.csv").exists():
        raise InputError(f"{corrected} would be overwritten. Choose another folder.")
    check_output_file(corrected, [file for file in inputs if isinstance(file, str | os.PathLike)])
    asked_for = None if bottleneck == "logits" else bottleneck  # the default yields to an option
    flags = present(backbone=backbone, bottleneck=asked_for, **{SIMILARITY_MODEL: model})
    (spec,) = make_specs({REPAIR.name: REPAIR}, {**(options or {}), **flags})
    data = acquisition.with_rows_to_judge(steps.load(data, data_options), simulate)
    check_has_classes(data)
    given = steps.given_annotations(spec.annotations or annotations, data)
    if given is not None:
        data = replace(
            data, vocabulary=given.vocabulary, truth=data.truth_for(given.vocabulary.names)
        )
    check_has_concepts(data)
    listed = read_concept_list(source) if (source := data_options.get("concepts")) else ()
    new = [read_answers(file, data, listed) for file in files]
    answers, conflicts = merge(rounds.read_record(folder, data, simulate), new, data)
    if not len(answers.rows) and (files or not budget):
        lacking = (
            f"{files[0]} has no answers yet" if files else "There are no answers to learn from"
        )
        raise InputError(f"{lacking}. Label some images, or give --budget N alone to pick some.")
    check_images(data.images)
    state = RepairState(steps.set_up(spec, data, given, device), seed)
    steps.warn_of_unused([state.setup])

    has_truth = acquisition.labelled_rows(data)
    asked = np.isin(np.arange(len(data)), answers.rows)
    if simulate:
        rows = state.next_rows(~has_truth, asked, budget, with_sample=False)
        answers = Answers("DATA", rows, data.truth_for(data.vocabulary.names)[rows])
    rounds.write_record(folder, data, answers, conflicts, files, simulate)
    rounds.warn_of_unread_sheets(folder, data, answers)
    steps.write_split(folder / "split.csv", data)
    audit, sheet, page = None, None, None
    if len(answers.rows):
        kept = {"annotations": annotations, "model": model, "backbone": backbone, "seed": seed}
        audit = state.retrain(
            state.retrainer(),
            answers,
            conflicts,
            folder,
            simulate=simulate,
            images=images,
            reading=data_options,
            arguments=[data.source, *as_flags(data_options | kept), *option_flags(options or {})],
        )
    if budget and not simulate:
        needless = has_truth & (data.split == "test")
        with_sample = not acquisition.has_test_truth(data)
        if len(rows := state.next_rows(needless, asked, budget, with_sample)):
            sheet, page = rounds.write_round(folder, data, rows)
    return Repair(audit, sheet, page)
