"""What a model's head shows: named F1, its sparsity, its largest weights, and interventions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cbmlab.auditing.measuring import NO_LABELS, NO_TEST_ROWS, obstacle
from cbmlab.auditing.rows import AuditRows
from cbmlab.auditing.weights import weights_by_class
from cbmlab.data.arrays import filled_with_median
from cbmlab.data.score_tables import Head, ScoreTable
from cbmlab.data.splits import deal_folds
from cbmlab.metrics.base import LEAST_FIT_ROWS, Result, share, too_few_rows, undefined
from cbmlab.metrics.intervention import find_intervention_values, intervention_curves
from cbmlab.metrics.leak_score import whole_rows
from cbmlab.metrics.matching import Matching
from cbmlab.metrics.named_f1 import Classifier, logistic_probe, named_f1
from cbmlab.metrics.nec_anec import TARGETS, anec, nec

HEAD_FIGURES = ("nec", "anec_5", "anec_avg")
_TOP_WEIGHTS = 6
_MOST_WORK = 10**9  # train rows times concepts times classes: ten times CUB
_TOO_LONG = "would take hours for so many rows, concepts and classes"
_MOST_PROBE_ROWS, _PROBE_FOLDS = 10_000, 3


@dataclass(frozen=True, eq=False)
class HeadAudit:
    results: Mapping[str, Result] = field(default_factory=dict)
    top_weights: pd.DataFrame | None = None  # by class: concept, weight
    sparsity: pd.DataFrame | None = None  # by nec: accuracy
    interventions: pd.DataFrame | None = None  # by order: corrected, share, accuracy, f1_y


def evaluate_head(sample: AuditRows, matching: Matching | None, with_curves: bool) -> HeadAudit:
    table = sample.table
    results = {"named_f1": _named_f1(sample, matching)}
    if table.weights is not None:
        results["nec"] = Result(nec(table.weights))
    if table.head is None or not with_curves:
        return HeadAudit(results)
    figures, sparsity = _sparsity(sample)
    return HeadAudit(
        results | figures,
        top_weights(table),
        sparsity,
        _interventions(sample, table.head, matching),
    )


def _truth_of_scores(table: ScoreTable, matching: Matching | None, unmatched: float) -> np.ndarray:
    """(n, scores). A score that runs against its concept gets the opposite truth."""
    if matching is None:
        return table.truth
    truth = np.full(table.scores.shape[:2], unmatched)
    truth[:, matching.scores] = np.abs(table.truth[:, matching.concepts] - (matching.signs < 0))
    return truth


def _class_numbers(table: ScoreTable, head: Head) -> np.ndarray:
    """The labels as the head's columns; one that it lacks comes after those."""
    names = pd.Index(list(dict.fromkeys([*head.classes, *pd.unique(table.labels)])))
    return names.get_indexer(table.labels)


def _named_f1(sample: AuditRows, matching: Matching | None) -> Result:
    table = sample.table
    if reason := obstacle(sample) if table.has_labels else NO_LABELS:
        return undefined(reason)
    # A score that was matched to no concept names nothing, so all of it is shuffled.
    truth = _truth_of_scores(table, matching, unmatched=0.0)
    rows = np.flatnonzero(sample.test & whole_rows(np.isnan(table.truth)))
    if len(rows) < LEAST_FIT_ROWS:
        return undefined(f"needs {LEAST_FIT_ROWS} test rows with most of their true concepts")
    if np.isnan(truth[rows]).all(axis=0).mean() > 0.5:
        return undefined("needs true labels for most of the model's concepts")

    inputs = table.head_inputs()
    if (head := table.head) is not None:
        classes = _class_numbers(table, head)

        def by_head(mixed: np.ndarray, donors: np.ndarray) -> np.ndarray:
            return _rerun(head, mixed, rows[donors], table.scale).argmax(axis=1)

        return named_f1(inputs[rows], truth[rows], classes[rows], by_head, sample.seed)
    if min(len(inputs), _MOST_PROBE_ROWS) * inputs[0].size * sample.classes.max() > 4 * _MOST_WORK:
        return undefined(_TOO_LONG)
    if (by_probe := _probe(sample, inputs, rows)) is None:
        return undefined("needs the model's head, or more rows or subjects to fit a stand-in on")
    result = named_f1(inputs[rows], truth[rows], sample.classes[rows], by_probe, sample.seed)
    return replace(result, details={**result.details, "named_by_probe": 1.0})


def _rerun(head: Head, inputs: np.ndarray, rows: np.ndarray, scale: str) -> np.ndarray:
    """A shuffled probability can pass 0 or 1, where a head that takes its logarithm fails."""
    with np.errstate(invalid="ignore", divide="ignore"):
        logits = head.forward(inputs, rows)
    if scale in ("probabilities", "hard") and not np.isfinite(logits).all():
        return head.forward(inputs.clip(1e-6, 1 - 1e-6), rows)
    return logits


def _probe(sample: AuditRows, inputs: np.ndarray, rows: np.ndarray) -> Classifier | None:
    """For `rows`. Fitted on the train and val rows; without those, on other folds of the rest."""
    folds = np.where(sample.test, 0, -1)
    if (~sample.test).sum() < LEAST_FIT_ROWS:
        folds = deal_folds(sample.classes, _PROBE_FOLDS, sample.units, sample.seed)
    shuffled = np.random.default_rng(sample.seed).permutation(len(folds))
    probes = {}
    for fold in np.unique(folds[rows]):
        fit = shuffled[folds[shuffled] != fold][:_MOST_PROBE_ROWS]
        if not len(fit):
            return None
        probes[fold] = logistic_probe(inputs[fit], sample.classes[fit])

    def classify(mixed: np.ndarray, _: np.ndarray) -> np.ndarray:
        predicted = np.empty(len(rows), dtype=int)
        for fold, probe in probes.items():
            predicted[folds[rows] == fold] = probe(mixed[folds[rows] == fold])
        return predicted

    return classify


def _sparsity(sample: AuditRows) -> tuple[dict[str, Result], pd.DataFrame | None]:
    scores = sample.table.scores
    train, test = sample.rows_for_a_head()
    reason = None
    if not sample.test.any():
        reason = NO_TEST_ROWS
    elif scores.ndim == 3 or scores.shape[1] < TARGETS[0]:
        reason = f"needs {TARGETS[0]} concepts" + (", each one number" if scores.ndim == 3 else "")
    elif too_few_rows(train, test) or len(np.unique(sample.classes[train])) < 2:
        reason = "needs more rows, of two classes, to fit a new head on and to score it"
    elif int(train.sum()) * scores.shape[1] * (sample.classes.max() + 1) > _MOST_WORK:
        reason = _TOO_LONG
    if reason:
        return dict.fromkeys(("anec_5", "anec_avg"), undefined(reason)), None
    accuracies = pd.Series(anec(filled_with_median(scores), sample.classes, train, test))
    n = int(test.sum())
    figures = {
        "anec_5": Result(float(accuracies.iloc[0]), n),
        "anec_avg": Result(float(accuracies.mean()), n),
    }
    return figures, accuracies.rename_axis("nec").to_frame("accuracy")


def top_weights(table: ScoreTable) -> pd.DataFrame | None:
    if (weights := weights_by_class(table)) is None:
        return None
    found = [
        (name, table.names[column], row.iloc[column])
        for name, row in weights.iterrows()
        for column in np.argsort(-row.abs().to_numpy(), kind="stable")[:_TOP_WEIGHTS]
        if row.iloc[column]
    ]
    return pd.DataFrame(found, columns=["class", "concept", "weight"]).set_index("class")


def _interventions(sample: AuditRows, head: Head, matching: Matching | None) -> pd.DataFrame | None:
    table = sample.table
    rows = np.flatnonzero(sample.labelled_test & (matching is None or sample.scored))
    every_truth = _truth_of_scores(table, matching, unmatched=np.nan)
    known = np.flatnonzero(~np.isnan(every_truth[rows]).all(axis=0))
    if not len(known):
        return None
    every_input = table.head_inputs()
    intervention_values = _intervention_values(sample, every_input, every_truth)[:, known]
    inputs = every_input[rows]
    truth = every_truth[np.ix_(rows, known)]
    wanted = intervention_values[np.nan_to_num(truth).astype(int), np.arange(len(known))]

    def classify(turns: np.ndarray) -> np.ndarray:
        is_set = (turns & ~np.isnan(truth)).reshape(*truth.shape, *[1] * (inputs.ndim - 2))
        corrected = inputs.copy()
        corrected[:, known] = np.where(is_set, wanted, inputs[:, known])
        return _rerun(head, corrected, rows, table.scale).argmax(axis=1)

    scores, ends = inputs[:, known], intervention_values
    if inputs.ndim == 3:  # a vector is as uncertain as it is near the middle of its two levels
        scores, ends = (
            np.einsum("nkd,kd->nk", v, intervention_values[1] - intervention_values[0])
            for v in (scores, ends)
        )
    concepts = known
    if matching is not None:
        concepts = matching.concepts[pd.Index(matching.scores).get_indexer(known)]
    groups = table.groups or [None] * len(table.truth_names)
    units = pd.factorize(np.array([groups[j] or j for j in concepts], dtype=object))[0]
    classes = _class_numbers(table, head)[rows]
    curves = intervention_curves(scores, ends, units, classes, classify, sample.seed)
    return pd.concat(
        pd.DataFrame(
            {"corrected": c.corrected, "share": c.corrected / c.corrected[-1]}
            | {"accuracy": c.accuracy, "f1_y": c.f1},
            pd.Index([order] * len(c.f1), name="order"),
        )
        for order, c in curves.items()
    )


def _intervention_values(sample: AuditRows, inputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """What stands for absent and for present, (2, k) or (2, k, d): for vectors, their means."""
    table = sample.table
    if table.head is not None and table.head.intervention_values is not None:
        return table.head.intervention_values
    rows = sample.fit if sample.fit.any() else sample.test
    members = np.array([truth[rows] == value for value in (0, 1)])
    counts = members.sum(axis=1)
    if inputs.ndim == 2:
        shares = np.nan_to_num(share(counts[1], counts.sum(axis=0)), nan=0.5)
        return find_intervention_values(inputs[rows], shares, table.scale)
    means = share(np.einsum("vnk,nkd->vkd", members, inputs[rows]), counts[:, :, None])
    return np.where(np.isnan(means), inputs[rows].mean(axis=0), means)
