"""The commands that a report offers for cbmlab's own models, with the user's paths and flags."""

import inspect
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cbmlab.auditing.wording.next_steps import Remedies
from cbmlab.console import command_line
from cbmlab.data.dataset import Dataset
from cbmlab.data.images.refs import ImageFile
from cbmlab.data.texts import Texts
from cbmlab.models.heads.linear import SignOptions
from cbmlab.models.methods import local, probe, tuned
from cbmlab.paths import relative_argument
from cbmlab.pipeline.calls import Call, typed
from cbmlab.pipeline.evaluation import Evaluation
from cbmlab.pipeline.spec import ModelSpec
from cbmlab.readers.loading import is_known, load_dataset

BUDGET = 50
_FOLDS = 5
_READING = inspect.signature(load_dataset).parameters
_SOURCES = ("backbone", "annotations")


def judging_keywords(evaluation: Evaluation) -> dict[str, object]:
    return {
        "folds": evaluation.folds,
        "positive": evaluation.positive,
        "sensitivity": evaluation.sensitivity,
        "by": evaluation.by,
        "locality": evaluation.locality_budget is not None,
    }


def remedies_of_run(
    spec: ModelSpec,
    reading: Call,
    data: Dataset,
    home: Path,
    out: Path,
    plugins: Sequence[object],
    evaluation: Evaluation,
    others: Collection[str] = (),
    more: Remedies | None = None,
) -> Remedies:
    """`reading` is a run with only DATA and its flags. `home` holds the model and its scores, and
    `others` are the methods that the report has already. `more` is from `with_more_data`.
    """
    run = reading.but(**judging_keywords(evaluation), plugins=plugins)
    same = run.but(methods=spec.method.name, options=spec.given)

    def variant(ending: str, **changes: object) -> str:
        return str(same.but(**changes, out=f"{out}-{spec.name}-{ending}"))

    def with_bottleneck(kind: str) -> str | None:
        if spec.method.network is not None or spec.bottleneck == kind or data.has_amounts:
            return None
        options = {key: value for key, value in spec.given.items() if key != "bottleneck"}
        return variant(kind, options=options, bottleneck=kind)

    def of_method(name: str) -> str | None:
        if name in (spec.method.name, *others):
            return None
        return str(run.but(methods=name, annotations=None, plugins=(), out=f"{out}-{name}"))

    shared = {k: v for k, v in spec.given.items() if k.startswith("similarity.") or k in _SOURCES}
    repair = reading.but(options=shared, budget=BUDGET, out=f"{out}-repair")
    is_taught = not spec.reads_annotations
    has_marks = data.regions is not None and data.regions.marked[data.split == "train"].any()
    can_be_shown = bool(data.inputs.previews)
    may_repair = can_be_shown and not is_taught
    located = tuned.METHOD if is_taught else local.VLM
    may_localise = has_marks and not spec.method.reads_patches
    may_sign = isinstance(spec.options, SignOptions) and not spec.options.signs
    default = tuned.METHOD if can_be_shown else probe.METHOD
    return replace(
        more or Remedies(),
        scores=str(home / "scores.csv"),
        out=str(out),
        repair=str(replace(repair, function="repair")) if may_repair else None,
        retrain=of_method(default.name) if is_taught else None,
        harden=with_bottleneck("hard"),
        debias=with_bottleneck("debiased") if is_taught else None,
        predict=_predict(home, reading, data, out, plugins),
        audit_flags=["--positive", evaluation.positive] if evaluation.positive else [],
        cross_validate=None if evaluation.folds else variant("folds", folds=_FOLDS),
        localise=of_method(located.name) if may_localise else None,
        signed=variant("signs", options={**spec.given, "signs": "true"}) if may_sign else None,
        is_ours=True,
    )


def with_more_data(whole: Call, data: Dataset) -> Remedies:
    """With only the command that gives a run more images, if there is a way."""
    if limit := whole.keywords.get("limit"):
        larger = whole.but(limit=2 * limit, out=f"{whole.keywords['out']}-larger")
        if len(data) >= limit:
            return Remedies(larger=str(larger))
    is_built_in = isinstance(whole.data, str | os.PathLike) and is_known(whole.data)
    return Remedies(again=None if is_built_in else str(whole))


def remedies_of_repair(
    call: Call,
    data: Dataset,
    name: str,
    out: Path,
    bottleneck: str,
    simulated_budget: int | None,
    rounds_judge: bool,
    can_settle: bool,
) -> Remedies:
    """`call` has DATA and the flags that stay the same from round to round."""
    kept = None if bottleneck == "probabilities" else bottleneck
    if simulated_budget is None:
        more = call.but(bottleneck=kept, budget=BUDGET, out=out)
    else:
        call = call.but(simulate=True, budget=simulated_budget)
        more = call.but(budget=2 * simulated_budget, bottleneck=kept, out=f"{out}-more")

    def with_bottleneck(kind: str) -> str | None:
        folder = out if simulated_budget is None else f"{out}-{kind}"
        is_offered = kind != bottleneck and not data.has_amounts
        return str(call.but(bottleneck=kind, out=folder)) if is_offered else None

    return Remedies(
        scores=str(out / name / "scores.csv"),
        out=str(out),
        repair=None if name == "expert" else str(more),
        harden=with_bottleneck("hard"),
        debias=None if name == "before" else with_bottleneck("debiased"),
        next_round=str(more) if rounds_judge and can_settle else None,
        lacks_test_images=rounds_judge and not can_settle,
        predict=_predict(out / name, call, data, out, ()),
        is_ours=True,
    )


def _predict(home: Path, reading: Call, data: Dataset, out: Path, plugins: Sequence[object]) -> str:
    """It explains an image of the data. Where none is a file, it predicts them all.

    A text of the data would stand in the page that is sent, so the command has a place for one.
    """
    model = str(home / "model")
    rows = np.flatnonzero(data.judged).tolist() or [0]
    image = data.images[rows[0]] if data.has_images else None
    if isinstance(image, ImageFile) or isinstance(data.inputs, Texts):
        names = data.vocabulary.measured.names
        measured = zip(names, data.truth_for(names)[rows[0]], strict=True)
        words = typed(getattr(image, "path", "YOUR TEXT"), {"plugins": plugins})
        if words is not None:
            words += [word for name, value in measured for word in ("--set", f"{name}={value:g}")]
    else:
        flags = {key: value for key, value in reading.keywords.items() if key in _READING}
        words = typed(reading.data, flags | {"plugins": plugins, "out": f"{out}-predictions.csv"})
    if words is not None:
        return command_line(["cbmlab", "predict", model, *words])
    offered = ", plugins=plugins" if plugins else ""
    return f"cbmlab.load_model({relative_argument(model)!r}{offered}).predict_table(data)"
