"""How well the class is predicted: over all classes, for each, and for a positive one."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

from cbmlab.auditing.measuring import NO_LABELS, NO_TEST_ROWS
from cbmlab.auditing.rows import AuditRows
from cbmlab.metrics.auc import Ranking, rank_concept
from cbmlab.metrics.base import Result, share, undefined
from cbmlab.metrics.diagnostic import Rate, diagnostic_rates, roc_points
from cbmlab.metrics.f1_y import class_counts
from cbmlab.metrics.intervals import (
    Interval,
    auc_interval,
    bootstrap_interval,
    proportion_interval,
)
from cbmlab.metrics.label_calibration import calibration_figures, reliability_points
from cbmlab.readers.class_columns import sorted_classes
from cbmlab.solvers.rows import merge_equal_rows

DIAGNOSTIC = ("sensitivity", "specificity", "ppv", "npv")
_WITHOUT_ROWS = {
    "sensitivity": "needs a test row of the positive class",
    "specificity": "needs a test row of another class",
    "ppv": "needs a row that is predicted positive",
    "npv": "needs a row that is predicted negative",
}


@dataclass(eq=False)
class LabelAudit:
    results: dict[str, Result]
    intervals: dict[str, Interval] = field(default_factory=dict)
    classes: pd.DataFrame | None = None  # by class: n, precision, recall and perhaps auc
    roc: pd.DataFrame | None = None  # of the positive class, as is the next
    reliability: pd.DataFrame | None = None


def evaluate_labels(
    sample: AuditRows, predictions: np.ndarray | None, probabilities: pd.DataFrame | None
) -> LabelAudit:
    """Of a model's outputs for all the table's rows, or of its black box's."""
    table, test = sample.table, sample.test
    if predictions is None or not test.any():
        reason = "needs the model's predictions" if test.any() else NO_TEST_ROWS
        keys = ("f1_y", "accuracy_y", *(DIAGNOSTIC if table.positive else ()))
        return LabelAudit(dict.fromkeys(keys, undefined(reason if table.has_labels else NO_LABELS)))
    found = _from_predictions(sample, predictions[test])
    if probabilities is not None:
        _add_probability_figures(found, sample, probabilities[test])
    if table.positive is not None:
        has_it = table.labels[test] == table.positive
        for key, rate in diagnostic_rates(has_it, predictions[test] == table.positive).items():
            found.results[key] = _rate_result(key, rate, sample.draws)
            if rate.among.any():
                found.intervals[key] = rate_interval(rate, sample)
    return found


def rate_interval(rate: Rate, sample: AuditRows) -> Interval:
    """The rate's masks are over the test rows."""
    subjects = sample.subjects(sample.test)
    among = None if subjects is None else subjects[rate.among]
    return proportion_interval(rate.hits[rate.among], among, sample.inflation)


def _from_predictions(sample: AuditRows, predictions: np.ndarray) -> LabelAudit:
    n = len(predictions)
    both = np.concatenate([sample.table.labels[sample.test], predictions])
    names = pd.Index(sorted_classes(both))
    actual, predicted = np.split(names.get_indexer(both), 2)
    counts = class_counts(actual, predicted)
    majority = class_counts(actual, np.full(n, counts.actual.argmax())).macro_f1
    # Rows with the same label and prediction are alike, so only their sum in a resample matters.
    firsts, pairs = merge_equal_rows(np.column_stack([actual, predicted]))
    members = sparse.csc_array((np.ones(n, dtype=np.int32), pairs, np.arange(n + 1)))
    drawn = (members @ sample.draws).T
    resampled = np.array(
        [class_counts(actual[firsts], predicted[firsts], d).macro_f1 for d in drawn]
    )
    details = {"f1_majority": majority}
    accuracy = float(np.mean(actual == predicted))
    accuracies = drawn @ (actual[firsts] == predicted[firsts]) / drawn.sum(axis=1)
    results = {
        "f1_y": Result(counts.macro_f1, n, details=details, resamples=resampled),
        "accuracy_y": Result(accuracy, n, resamples=accuracies),
    }
    intervals = {
        "f1_y": bootstrap_interval(counts.macro_f1, resampled),
        "accuracy_y": bootstrap_interval(accuracy, accuracies),
    }
    classes = pd.DataFrame(
        {"n": counts.actual, "precision": counts.precision, "recall": counts.recall},
        index=names.rename("class"),
    )
    return LabelAudit(results, intervals, classes)


def _add_probability_figures(found: LabelAudit, sample: AuditRows, chances: pd.DataFrame) -> None:
    """Probabilities mean the same in every fold, so they are pooled."""
    assert found.classes is not None
    table = sample.table
    labels = table.labels[sample.test]
    subjects = sample.subjects(sample.test)
    rankings = {
        name: rank_concept(column.to_numpy(), labels == name, draws=sample.draws)
        for name, column in chances.reindex(columns=found.classes.index).items()
    }
    found.classes["auc"] = [ranking.auc for ranking in rankings.values()]
    ranked = {name: ranking for name, ranking in rankings.items() if not np.isnan(ranking.auc)}
    if not ranked:
        found.results["auc_y"] = undefined("needs two classes among the test rows")
        return
    actual = chances.columns.get_indexer(labels)
    details = calibration_figures(chances.to_numpy(), actual, subjects, sample.inflation)
    found.results["auc_y"], found.intervals["auc_y"] = _mean_auc(ranked, sample, details)
    if table.positive is not None and table.positive in ranked:
        if len(ranked) > 2:
            alone = {table.positive: ranked[table.positive]}
            figures = _mean_auc(alone, sample, {})
            found.results["auc_positive"], found.intervals["auc_positive"] = figures
        own = chances[table.positive].to_numpy()
        has_it = labels == table.positive
        found.roc = roc_points(own, has_it)
        found.reliability = reliability_points(own, has_it, subjects, sample.inflation)


def _mean_auc(
    rankings: dict[str, Ranking], sample: AuditRows, details: dict[str, float]
) -> tuple[Result, Interval]:
    auc = float(np.mean([ranking.auc for ranking in rankings.values()]))
    resampled = np.mean(
        [np.nan_to_num(np.asarray(r.resampled), nan=r.auc) for r in rankings.values()], axis=0
    )
    result = Result(auc, int(sample.test.sum()), details=details, resamples=resampled)
    if len(rankings) > 2:
        return result, bootstrap_interval(auc, resampled)
    has_it = sample.table.labels == next(iter(rankings))
    sizes = [sample.count(sample.test & rows) / sample.inflation for rows in (has_it, ~has_it)]
    return result, auc_interval(Ranking(0, 0, auc, resampled=resampled), *sizes)


def _rate_result(key: str, rate: Rate, draws: np.ndarray) -> Result:
    if not rate.among.any():
        return undefined(_WITHOUT_ROWS[key])
    hits, among = (draws[rows].sum(axis=0) for rows in (rate.among & rate.hits, rate.among))
    return Result(rate.value, int(rate.among.sum()), resamples=share(hits, among))
