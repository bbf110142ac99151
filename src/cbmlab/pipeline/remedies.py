"""The commands that a report offers for cbmlab's own models, with the user's paths and flags."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cbmlab.auditing.wording.next_steps import Remedies
from cbmlab.console import command_line
from cbmlab.data.images.windows import parse_window
from cbmlab.models.heads.linear import SignOptions
from cbmlab.models.methods import tuned
from cbmlab.options import without_secrets
from cbmlab.pipeline.evaluation import Evaluation
from cbmlab.pipeline.spec import ModelSpec

_SOURCES = ("backbone", "annotations")
_BUDGET = "50"


def as_flags(values: Mapping[str, Any]) -> list[str]:
    """Those keywords of a function that differ from their defaults and can be typed."""
    flags = []
    for name, value in values.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            flags.append(flag)
        elif isinstance(value, str | int | float | os.PathLike) and value:
            flags += [flag, str(value)]
        elif name == "window" and value is not None:
            flags += [flag, str(parse_window(value))]
        elif name == "recipe" and isinstance(value, list | tuple):
            flags += [word for part in value for word in (flag, str(part))]
    return flags


def option_flags(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for key, value in without_secrets(options).items():
        text = json.dumps(value, default=str) if isinstance(value, Mapping) else value
        flags += ["--option", f"{key}={text}"]
    return flags


def remedies_of_run(
    spec: ModelSpec,
    data: Sequence[str],
    home: Path,
    out: Path,
    plugin_flags: Sequence[str],
    evaluation: Evaluation,
) -> Remedies:
    """`data` is DATA with its flags; `home` holds the model and its scores."""
    clinical = as_flags({"positive": evaluation.positive})
    clinical += [word for column in evaluation.by for word in ("--by", column)]
    judged = as_flags({"folds": evaluation.folds, "sensitivity": evaluation.sensitivity})
    if evaluation.locality_budget is None:
        judged.append("--no-locality")
    run = ["cbmlab", "run", *data, *plugin_flags, "--method", spec.method.name, *judged, *clinical]
    again = [*run, *option_flags(spec.given)]
    signed = [*again, "--option", "signs=true", "--out", f"{out}-{spec.name}-signs"]
    own = {key: value for key, value in spec.given.items() if key != "bottleneck"}
    retrain = ["cbmlab", "run", *data, "--method", tuned.METHOD.name, *judged, *clinical]
    harden, debias = (
        [*run, *option_flags(own), "--bottleneck", kind, "--out", f"{out}-{spec.name}-{kind}"]
        for kind in ("hard", "debiased")
    )
    has_bottlenecks = spec.method.network is None
    may_debias = has_bottlenecks and not spec.reads_annotations and spec.bottleneck != "debiased"
    has_images = "--features" not in data
    may_retrain = has_images and not spec.reads_annotations and not spec.method.tunes
    may_sign = isinstance(spec.options, SignOptions) and not spec.options.signs
    local = "local-vlm" if spec.reads_annotations else "local-cbm"
    localise = ["cbmlab", "run", *data, "--method", local, *judged, *clinical]
    localise += ["--out", f"{out}-{local}"]
    shared = {k: v for k, v in spec.given.items() if k.startswith("similarity.") or k in _SOURCES}
    repair = ["cbmlab", "repair", *data, *option_flags(shared), "--budget", _BUDGET]
    repair += ["--out", f"{out}-repair"]
    return Remedies(
        scores=str(home / "scores.csv"),
        out=str(out),
        repair=command_line(repair) if spec.reads_annotations else None,
        retrain=command_line([*retrain, "--out", f"{out}-tuned"]) if may_retrain else None,
        harden=command_line(harden) if has_bottlenecks else None,
        debias=command_line(debias) if may_debias else None,
        predict=_predict(home, *plugin_flags),
        audit_flags=as_flags({"positive": evaluation.positive}),
        cross_validate=command_line([*again, "--folds", "5", "--out", f"{out}-{spec.name}-folds"]),
        localise=None if spec.method.reads_patches else command_line(localise),
        signed=command_line(signed) if may_sign else None,
        is_ours=True,
    )


def remedies_of_repair(
    arguments: Sequence[str],
    name: str,
    out: Path,
    bottleneck: str,
    simulated_budget: int | None,
    rounds_judge: bool,
    can_settle: bool,
) -> Remedies:
    """`arguments` are DATA and the flags that stay the same from round to round."""
    command = ["cbmlab", "repair", *arguments]
    kept = [] if bottleneck == "probabilities" else ["--bottleneck", bottleneck]
    if simulated_budget is None:
        more = [*command, *kept, "--budget", _BUDGET, "--out", str(out)]
    else:
        command += ["--simulate", "--budget"]
        more = [*command, str(2 * simulated_budget), *kept, "--out", f"{out}-more"]
        command.append(str(simulated_budget))

    def with_bottleneck(kind: str) -> str:
        folder = str(out) if simulated_budget is None else f"{out}-{kind}"
        return command_line([*command, "--bottleneck", kind, "--out", folder])

    may_debias = name != "before" and bottleneck != "debiased"
    return Remedies(
        scores=str(out / name / "scores.csv"),
        out=str(out),
        repair=None if name == "expert" else command_line(more),
        harden=with_bottleneck("hard"),
        debias=with_bottleneck("debiased") if may_debias else None,
        next_round=command_line(more) if rounds_judge and can_settle else None,
        lacks_test_images=rounds_judge and not can_settle,
        predict=_predict(out / name),
        is_ours=True,
    )


def _predict(home: Path, *flags: str) -> str:
    return command_line(["cbmlab", "predict", str(home / "model"), "image.jpg", *flags])
