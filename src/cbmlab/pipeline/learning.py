"""One method on one data set: its model, each fold's model, and the table that judges them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cbmlab.auditing.records import ModelAudit
from cbmlab.data.annotations import Annotations, check_made_without
from cbmlab.data.dataset import Dataset
from cbmlab.data.score_tables import ScoreTable
from cbmlab.errors import collecting_warnings, warn
from cbmlab.models.concept_model import (
    ConceptModel,
    all_that_is_read,
    log_odds_of,
    with_contrary,
    with_threshold,
    with_true_calibration,
)
from cbmlab.models.scoring import score_table
from cbmlab.models.training.data import learning_rows
from cbmlab.models.training.fitting import Trained
from cbmlab.models.training.workload import Workload
from cbmlab.pipeline.audit_record import audit_record
from cbmlab.pipeline.black_box import black_box
from cbmlab.pipeline.evaluation import Evaluation
from cbmlab.pipeline.operating_point import choose_threshold, count_inner_fits
from cbmlab.pipeline.pooling import pool_folds
from cbmlab.pipeline.steps import Setup
from cbmlab.readers.scores.subgroups import subgroups_of_dataset


@dataclass(frozen=True, eq=False)
class Learned:
    data: Dataset  # whose split says which rows it never saw
    trained: Trained
    model: ConceptModel


def with_workload(setup: Setup, evaluation: Evaluation, images: int = 0) -> Setup:
    """For a command that learns every fold and then all rows, and has each read `images`."""
    fits = 0
    for data in (*evaluation.fold_data(setup.data).values(), setup.data):
        fits += 1 + (count_inner_fits(data, evaluation.positive) if evaluation.sensitivity else 0)
    frozen = "local-cbm" if setup.data.has_images else "probe-cbm"
    quicker = f"The method {frozen} is several times quicker, and reads concepts less well."
    return replace(setup, workload=Workload(fits, images, quicker))


def learn(
    setup: Setup, annotations: Annotations | None, seed: int, evaluation: Evaluation
) -> Learned:
    """`annotations` may cover more rows than the model learns from."""

    def fit(data: Dataset) -> Learned:
        own_setup = replace(setup, data=data)
        own = annotations
        if own is not None and own.ids != (rows := learning_rows(data)[0]).ids:
            # An annotator's locator has learned from the marks of rows that are test rows here.
            own = own_setup.annotations() if setup.spec.asks_of_marks else own.for_dataset(rows)
        trained = own_setup.fit(own, seed)
        return Learned(data, trained, trained.model(setup.spec.bottleneck))

    learned = fit(setup.data)
    if evaluation.sensitivity is None:
        return learned
    threshold = choose_threshold(
        partial(log_odds_of, learned.model, evaluation.positive),
        lambda data: partial(log_odds_of, fit(data).model, evaluation.positive),
        setup.data,
        evaluation.positive,
        evaluation.sensitivity,
    )
    return replace(learned, model=with_threshold(learned.model, threshold))


def learn_folds(
    setup: Setup, annotations: Annotations | None, seed: int, evaluation: Evaluation
) -> dict[str, Learned]:
    """Empty without folds. What several folds warn of is said once."""
    if evaluation.folds and setup.given and setup.spec.reads_annotations:
        check_made_without(setup.given, setup.data, judged=np.ones(len(setup.data), dtype=bool))
    with collecting_warnings() as warnings:
        folds = {
            name: learn(replace(setup, data=data), annotations, seed, evaluation)
            for name, data in evaluation.fold_data(setup.data).items()
        }
    for warning in dict.fromkeys(warnings):
        warn(f"In a fold: {warning}")
    return folds


def judged_table(
    model: ConceptModel,
    fold_models: Mapping[str, ConceptModel],
    data: Dataset,
    evaluation: Evaluation,
    with_images: bool,
) -> ScoreTable:
    """The model's scores; or under folds, each row's by the fold's model that never saw it."""

    def beside_black_box(judged: ConceptModel, rows: Dataset) -> ScoreTable:
        return replace(
            score_table(judged, rows, with_images),
            positive=evaluation.positive,
            black_box=black_box(all_that_is_read(judged), rows, evaluation),
        )

    folds = evaluation.fold_of_rows(data)
    if folds is None:
        table = beside_black_box(model, data)
    else:
        tables = {
            name: beside_black_box(fold_models[name], rows)
            for name, rows in evaluation.fold_data(data).items()
        }
        table = pool_folds(tables, folds, score_table(model, data, with_images))
    return replace(table, by=subgroups_of_dataset(data, evaluation.by))


def with_true_labels(model: ConceptModel, data: Dataset) -> ConceptModel:
    """With its concepts' probabilities calibrated on them, for its explanations."""
    return model if model.discovered else with_true_calibration(model, learning_rows(data)[0])


def with_verdicts(model: ConceptModel, audit: ModelAudit) -> ConceptModel:
    """With what its audit found, for its explanations and its model card."""
    model = with_contrary(model, audit.concepts_with("contrary_weights"))
    model = replace(model, provenance={**model.provenance, "audit": audit_record(audit)})
    if model.discovered:  # a verdict is that of a true concept, and its units only bear the names
        return model
    judged = audit.concepts.reindex(list(model.vocabulary.names)).dropna(subset="verdict")
    return replace(model, verdicts=judged["verdict"].to_dict(), reasons=judged["reason"].to_dict())
