"""`repair`: pick images for an expert, take the answers, retrain, and report before and after."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cbmlab.annotators.api import check_has_concepts
from cbmlab.auditing.result import Audit, AuditResult
from cbmlab.console import wrapped
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset, check_can_be_shown
from cbmlab.data.images.loader import check_images
from cbmlab.data.splits import check_seed
from cbmlab.encoders.hardware import as_compute
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.errors import InputError, check_whole_number, warn
from cbmlab.folders import locked, new_result
from cbmlab.inputs import note_output, note_own_record
from cbmlab.models.heads.bottlenecks import check_bottleneck
from cbmlab.models.training.data import check_has_classes
from cbmlab.paths import relative_argument
from cbmlab.pipeline import steps
from cbmlab.pipeline.calls import Call
from cbmlab.pipeline.spec import SIMILARITY_MODEL, make_specs, present
from cbmlab.pipeline.split_record import LastingSplitRecord, SplitRecord
from cbmlab.readers.concepts.concept_lists import read_concept_list
from cbmlab.repairing import acquisition, rounds
from cbmlab.repairing.answers import read_answers
from cbmlab.repairing.backbone import set_up_repair
from cbmlab.repairing.judging import Standing
from cbmlab.repairing.marking import regions_to_mark, write_marking_page
from cbmlab.repairing.merging import merge
from cbmlab.repairing.results import ResultOptions, write_results
from cbmlab.repairing.retraining import REPAIR
from cbmlab.repairing.state import RepairState
from cbmlab.report.content import Step
from cbmlab.storage import PathLike, check_results_folder


@dataclass(frozen=True, eq=False, repr=False)
class Repair:
    """One round of a repair. Made by `repair`.

    Attributes
    ----------
    audit : of the models before, repaired and, in a simulation, expert; None without answers
    sheet : the next round's blank table of answers, if there is a next round. It names each image
        by a code, which `image-codes.csv` in `out` explains
    page : that round's labelling page
    marking_page : that round's page for regions, if marks were asked for

    Examples
    --------
    >>> first = cbmlab.repair("shapes", 8, "repair", limit=40)
    >>> first.audit, first.page.name
    (None, 'labelling.html')
    """

    audit: Audit | None
    sheet: Path | None
    page: Path | None
    marking_page: Path | None = None
    _standing: Standing | None = None

    @property
    def summary(self) -> pd.DataFrame:
        """The audit's; empty without one."""
        return pd.DataFrame() if self.audit is None else self.audit.summary

    @property
    def standing(self) -> pd.DataFrame:
        """By concept of the repaired model: its `verdict`, whether that is `settled`, and if not,
        about how many `more_images` must be judged; NaN if none would do. Empty without an audit.
        """
        return pd.DataFrame() if self._standing is None else self._standing.table.copy()

    def __repr__(self) -> str:
        parts = [repr(self.audit)] if self.audit else []
        if self.sheet and not self.audit:
            has_texts = self.sheet.with_name("texts.csv").exists()
            what, source = ("texts", "texts.csv") if has_texts else ("images", "the images")
            next_round = (
                f"Label the {what} on {self.page}, or fill in {self.sheet} from {source} beside "
                "it.\nThen run this again, with --labels and the answers' file."
            )
            parts.append(wrapped(next_round))
        if self.marking_page:
            marking = f"Mark the images on {self.marking_page}, and give its export with --regions."
            parts.append(wrapped(marking))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str | None:
        return None if self.audit is None else self.audit._repr_html_()


def repair(
    data: Dataset | PathLike,
    budget: int,
    out: PathLike,
    *,
    labels: PathLike | Sequence[PathLike] | None = None,
    marks: int = 0,
    simulate: bool = False,
    bottleneck: str | None = None,
    annotations: Annotations | PathLike | None = None,
    model: PathLike | None = None,
    backbone: PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
    options: Mapping[str, Any] | None = None,
    images: bool = True,
    verbose: bool = False,
    **data_options: Any,
) -> Repair:
    """Mend a vision-language model's concepts with a few expert labels, a round at a time.

    Parameters
    ----------
    data : a data set, or anything that `load_dataset` reads; it needs no true concepts
    out : the folder that holds the rounds, the answers, the models and the report
    budget : how many images the next round's sheet holds, or a simulation labels; 0 for none
    labels : filled-in sheets. Their answers join those that `out` holds from earlier rounds. Two
        that differ about the same images are two readers'
    marks : how many train images the next round also asks to have their regions marked
    simulate : answer from the data's own truth
    bottleneck : what the head reads: "probabilities" by default, "logits", "debiased" or "hard"
    options : `lam`, `alpha`, `picking`, `judging`, `patches`, `local`, `tune`, and others
    seed : changes only which images are picked
    backbone : by default facebook/dinov2-small, or the similarity model if you choose one
    annotations, model, device, images, verbose, data_options : as for `run`

    Returns
    -------
    Repair

    Raises
    ------
    InputError : for answers that don't fit the data, or a folder that holds other work
        or is being written

    Examples
    --------
    >>> cbmlab.repair("shapes", 8, "repair", limit=40).sheet.as_posix()
    'repair/round-1/sheet.csv'
    """
    files = [Path(f) for f in ([labels] if isinstance(labels, str | os.PathLike) else labels or ())]
    check_whole_number(budget, "The budget", least=int(simulate))
    check_whole_number(marks, "The number of marks", least=0)
    if simulate and (files or marks):
        raise InputError(f"Give {'--labels' if files else '--marks'} or --simulate, not both.")
    check_bottleneck(bottleneck)
    seed = check_seed(seed)
    compute = as_compute(device)
    flags = present(backbone=backbone, bottleneck=bottleneck, **{SIMILARITY_MODEL: model})
    (spec,) = make_specs({REPAIR.name: REPAIR}, {**(options or {}), **flags})
    folder = Path(out)
    kept = {"annotations": annotations, "model": model, "backbone": backbone, "seed": seed}
    source_data = data

    with locked(folder):
        _check_folder(folder)
        sides = SplitRecord(folder) if simulate else LastingSplitRecord(folder)
        data = sides.kept(steps.load(data, data_options))
        whole, given = _prepared(data, spec.annotations or annotations, simulate)
        data = whole.without_measured()
        regions = regions_to_mark(data) if marks else {}
        listed = read_concept_list(source) if (source := data_options.get("concepts")) else ()
        note_own_record(folder / "labels.csv")
        new = [read_answers(file, data, listed) for file in files]
        answers, conflicts = merge(rounds.read_record(folder, data, simulate), new, data)
        if not len(answers.rows) and (files or not (budget or marks)):
            raise _nothing_to_learn_from(files)
        check_images(data.images)
        state = RepairState(set_up_repair(spec, data, given, compute), seed, whole)
        steps.warn_of_unused([state.setup])
        if data_options.get("regions") and not isinstance(state.setup.encoder, PatchEncoder):
            warn("This backbone's patches are not read, so the marks have no effect.")
        if simulate:
            answers = state.simulated_answers(budget)
        rounds.warn_of_unread_sheets(folder, data, answers)

        result = Repair(None, None, None)
        with new_result(folder, replaces=lambda _: len(answers.rows) > 0):
            rounds.write_record(folder, data, answers, conflicts, files, simulate)
            steps.write_split(folder / "split.csv", data)
            sides.record(data)
            audited = None
            standing = None
            call = Call("repair", source_data, {**data_options, **kept, "options": options})
            if len(answers.rows):
                wanted = ResultOptions(folder, simulate, images, data_options, call)
                audited, standing = write_results(state, answers, conflicts, wanted)
            home = rounds.next_round(folder)
            if budget and not simulate and len(rows := state.next_round(answers, budget, standing)):
                sheet, page = rounds.write_round(folder, data, rows, answers)
                result = replace(result, sheet=sheet, page=page)
                home = sheet.parent
            if marks:
                encoder = state.setup.encoder
                page = write_marking_page(home, home.name, data, regions, marks, encoder, seed)
                result = replace(result, marking_page=page)
            if audited is not None:
                following = call.but(bottleneck=bottleneck, budget=budget, out=out)
                audit = Audit(_awaiting(audited, result, following), verbose)
                audit.save(folder)
                result = replace(result, audit=audit, _standing=standing)
    return result


def _awaiting(audited: AuditResult, round_: Repair, call: Call) -> AuditResult:
    """While a round awaits its answers, giving them is the one next step."""
    if round_.sheet is None:
        return audited
    page = relative_argument(str(round_.page))
    text = f"Label the images on {page}, and give its export in place of this sheet:"
    step = Step(text, str(call.but(labels=round_.sheet)))
    remedies = {name: replace(own, pending=step) for name, own in audited.remedies.items()}
    return replace(audited, remedies=remedies)


def _nothing_to_learn_from(files: Sequence[Path]) -> InputError:
    lacking = f"{files[0]} has no answers yet" if files else "There are no answers to learn from"
    return InputError(f"{lacking}. Label some images, or give --budget N alone to pick some.")


def _check_folder(folder: Path) -> None:
    check_results_folder(folder)
    if (corrected := folder / "annotations.csv").exists() and not (folder / "repaired").exists():
        raise InputError(f"{corrected} would be overwritten. Choose another folder.")
    note_output(corrected)
    for model in ("before", "repaired", "expert"):
        note_output(folder / model / "scores.csv")


def _prepared(
    data: Dataset, annotations: Annotations | PathLike | None, simulate: bool
) -> tuple[Dataset, Annotations | None]:
    """With rows to judge by, and with the concepts of the annotations, if there are any."""
    if not simulate:
        check_can_be_shown(data, "An expert", "Leave out --features, or add --simulate.")
    data = acquisition.with_rows_to_judge(data, simulate)
    check_has_classes(data)
    if annotations is not None and data.vocabulary.is_ordered.any():
        raise InputError("Annotations hold no grades or numbers. Leave out --annotations.")
    given = steps.given_annotations(annotations, data)
    if given is not None:
        data = data.with_concepts(given.vocabulary)
    check_has_concepts(data)
    return data, given
