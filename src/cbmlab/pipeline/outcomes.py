"""What each method of a run comes to: its model, the table that judges it, and its audit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from cbmlab.auditing.api import audit_tables
from cbmlab.auditing.evaluate import with_locality
from cbmlab.auditing.locality.records import LocalityResult
from cbmlab.auditing.result import AuditResult
from cbmlab.console import stage
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset
from cbmlab.data.score_tables import ScoreTable
from cbmlab.metrics.base import Metric
from cbmlab.models.concept_model import ConceptModel
from cbmlab.pipeline.bottleneck_comparison import (
    compare_bottlenecks,
    comparison_section,
    mean_comparison,
)
from cbmlab.pipeline.evaluation import Evaluation
from cbmlab.pipeline.learning import (
    judged_table,
    learn,
    learn_folds,
    with_true_labels,
    with_verdicts,
    with_workload,
)
from cbmlab.pipeline.locality import judged_locality
from cbmlab.pipeline.steps import Setup
from cbmlab.readers.scores.audit_files import write_score_table


@dataclass(frozen=True, eq=False)
class Outcome:
    model: ConceptModel
    table: ScoreTable
    locality: LocalityResult | None
    bottlenecks: pd.DataFrame | None  # compared, if one was asked for


def train_outcomes(
    setups: Sequence[Setup], seed: int, evaluation: Evaluation, with_images: bool
) -> dict[str, Outcome]:
    for setup in setups:
        if not setup.spec.trains_backbone:
            setup.encoder.embed(setup.data.inputs)  # test rows too, under one progress bar
    in_folds = f" in {evaluation.folds} folds, and then on all rows" if evaluation.folds else ""
    outcomes = {}
    for setup, annotations in zip(setups, _annotated(setups), strict=True):
        with stage(f"Training {setup.spec.name}{in_folds}"):
            outcomes[setup.spec.name] = _outcome(setup, annotations, seed, evaluation, with_images)
    return outcomes


def audit_outcomes(
    outcomes: Mapping[str, Outcome], metrics: Sequence[Metric], with_images: bool
) -> AuditResult:
    with stage("Auditing"):
        result = audit_tables({name: outcome.table for name, outcome in outcomes.items()}, metrics)
    compared = {name: o.bottlenecks for name, o in outcomes.items() if o.bottlenecks is not None}
    return replace(
        result,
        models={
            name: [with_locality(found, outcomes[name].locality, with_images)]
            for name, (found,) in result.models.items()
        },
        sections=[comparison_section(compared)] if compared else [],
    )


def save_outcomes(
    folder: Path, outcomes: Mapping[str, Outcome], result: AuditResult, data: Dataset
) -> None:
    for name, outcome in outcomes.items():
        audit = result.models[name][0]
        model = with_true_labels(outcome.model, data)
        with_verdicts(model, audit).save(folder / name / "model")
        write_score_table(folder / name / "scores.csv", outcome.table)


def _outcome(
    setup: Setup,
    annotations: Annotations | None,
    seed: int,
    evaluation: Evaluation,
    with_images: bool,
) -> Outcome:
    setup = with_workload(setup, evaluation, len(setup.data))
    of_folds = learn_folds(setup, annotations, seed, evaluation)
    final = learn(setup, annotations, seed, evaluation)
    fold_models = {fold: learned.model for fold, learned in of_folds.items()}
    table = judged_table(final.model, fold_models, setup.data, evaluation, with_images)
    locality = judged_locality(final.model, fold_models, setup.data, evaluation)
    bottlenecks = None
    if (kind := setup.spec.bottleneck) is not None:
        judged = of_folds.values() or [final]
        bottlenecks = mean_comparison(
            [compare_bottlenecks(j.trained, j.data, kind) for j in judged]
        )
    return Outcome(final.model, table, locality, bottlenecks)


def _annotated(setups: Sequence[Setup]) -> list[Annotations | None]:
    """Methods that ask one annotator the same share its answers."""
    asked = [setup.spec.annotator for setup in setups]
    taught: list[Annotations | None] = []
    for place, setup in enumerate(setups):
        first = place if setup.spec.annotator is None else asked.index(setup.spec.annotator)
        taught.append(setup.annotations() if first == place else taught[first])
    return taught
