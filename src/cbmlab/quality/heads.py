"""What a model's linear head shows: its sparsity, its largest weights, and interventions."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cbmlab.data.score_tables import Head, ScoreTable
from cbmlab.metrics.base import Result, undefined
from cbmlab.metrics.intervention import intervention_curves
from cbmlab.metrics.matching import Matching
from cbmlab.metrics.sparsity import TARGETS, anec, nec
from cbmlab.quality.measuring import NO_TEST_ROWS
from cbmlab.quality.sampling import Sample

HEAD_FIGURES = ("nec", "anec_5", "anec_avg")
_TOP_WEIGHTS = 6
_MOST_PATH_WORK = 10**9  # train rows times concepts times classes: ten times CUB


@dataclass(frozen=True, eq=False)
class HeadAudit:
    results: Mapping[str, Result] = field(default_factory=dict)
    top_weights: pd.DataFrame | None = None  # by class: concept, weight
    sparsity: pd.DataFrame | None = None  # by nec: accuracy
    interventions: pd.DataFrame | None = None  # by order: corrected, share, accuracy, f1_y


def examine_head(sample: Sample, matching: Matching | None) -> HeadAudit:
    table = sample.table
    if table.weights is None:
        return HeadAudit()
    results = {"nec": Result(nec(table.weights))}
    if table.head is None or table.split is None:
        return HeadAudit(results)

    train, test, accuracies = table.split == "train", sample.test, {}
    missing = undefined(f"needs {TARGETS[0]} concepts")
    if not test.any():
        missing = undefined(NO_TEST_ROWS)
    elif int(train.sum()) * table.weights.size > _MOST_PATH_WORK:
        missing = undefined("would take hours for so many rows, concepts and classes")
    else:
        accuracies = anec(table.scores, sample.classes, train, test)
    n, values = int(test.sum()), list(accuracies.values())
    results["anec_5"] = Result(values[0], n) if values else missing
    results["anec_avg"] = Result(float(np.mean(values)), n) if values else missing
    sparsity = pd.DataFrame({"accuracy": values}, pd.Index(list(accuracies), name="nec"))
    return HeadAudit(
        results,
        _top_weights(table, table.weights, table.head),
        sparsity if values else None,
        _interventions(sample, table.weights, table.head, matching),
    )


def _top_weights(table: ScoreTable, weights: np.ndarray, head: Head) -> pd.DataFrame:
    found = [
        (name, table.names[column], row[column])
        for name, row in zip(head.classes, weights, strict=True)
        for column in np.argsort(-np.abs(row), kind="stable")[:_TOP_WEIGHTS]
        if row[column]
    ]
    return pd.DataFrame(found, columns=["class", "concept", "weight"]).set_index("class")


def _interventions(
    sample: Sample, weights: np.ndarray, head: Head, matching: Matching | None
) -> pd.DataFrame | None:
    table = sample.table
    scores = concepts = np.arange(len(table.names))
    rows, reversed_ = sample.labelled_test, np.zeros(len(scores), dtype=bool)
    if matching is not None:
        scores, concepts, reversed_ = matching.scores, matching.concepts, matching.signs < 0
        rows = rows & sample.scored
    truth = np.abs(table.truth[rows][:, concepts] - reversed_)
    if not (known := ~np.isnan(truth).all(axis=0)).any():
        return None
    scores, concepts = scores[known], concepts[known]
    groups = table.groups or [None] * len(table.truth_names)
    units = pd.factorize(np.array([groups[j] or j for j in concepts], dtype=object))[0]
    names = pd.Index(list(dict.fromkeys([*head.classes, *table.labels])))
    curves = intervention_curves(
        table.scores[rows][:, scores],
        truth[:, known],
        names.get_indexer(table.labels[rows]),
        head.logits[rows],
        weights[:, scores],
        head.levels[:, scores],
        units,
        sample.seed,
    )
    return pd.concat(
        pd.DataFrame(
            {"corrected": c.corrected, "share": c.corrected / c.corrected[-1]}
            | {"accuracy": c.accuracy, "f1_y": c.f1},
            pd.Index([order] * len(c.f1), name="order"),
        )
        for order, c in curves.items()
    )
