"""How well the class is predicted: over all classes, for each, and for a positive one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import norm

from cbmlab.auditing.checks.base import NOTABLE_CHANGE, Check, CheckInput
from cbmlab.auditing.findings import Finding, alert, note, problem
from cbmlab.auditing.means import against_black_box, difference
from cbmlab.auditing.measuring import NO_LABELS, NO_TEST_ROWS
from cbmlab.auditing.records import NOT_ASKED_FOR, CheckResult, Column, ModelAudit, Row
from cbmlab.auditing.rows import AuditRows
from cbmlab.auditing.wording.phrases import Sentence, Values, signed, with_interval
from cbmlab.data.score_tables import THRESHOLD, Outputs, ScoreTable
from cbmlab.errors import counted, joined
from cbmlab.metrics.auc import Ranking, mean_auc, rank_concept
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
from cbmlab.readers.scores.class_columns import sorted_classes
from cbmlab.solvers.rows import merge_equal_rows

DIAGNOSTIC = ("sensitivity", "specificity", "ppv", "npv")
AGAINST_BLACK_BOX = ("f1_y", "accuracy_y", "auc_y", "auc_positive", *DIAGNOSTIC)
_RATE_NAMES = {
    "f1_y": "F1",
    "mae_y": "mean absolute error",
    "accuracy_y": "accuracy",
    "auc_positive": "AUC",
    "auc_y": "AUC",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
}
_MOST_NAMED = 5
_NOTABLE_MISCALIBRATION = 0.05
_WITHOUT_ROWS = {
    "sensitivity": "needs a test row of the positive class",
    "specificity": "needs a test row of another class",
    "ppv": "needs a row that is predicted positive",
    "npv": "needs a row that is predicted negative",
}


def run(given: CheckInput) -> CheckResult:
    table = given.sample.table
    result = evaluate_labels(given.sample, table.outputs)
    if "classes" in result.tables:
        result.findings += _missed_classes(result.tables["classes"], table)
    return result


def main_figure(table: ScoreTable) -> tuple[str, str]:
    """Its key, and its name in a sentence."""
    return ("f1_y", "F1") if table.label_values is None else ("mae_y", "mean absolute error")


def as_gain(table: ScoreTable, change: float) -> float:
    """A change in the main figure, with higher for better. An error's is in the label's spreads."""
    return change if table.label_values is None else -change / float(table.label_values.std())


def evaluate_labels(sample: AuditRows, outputs: Outputs) -> CheckResult:
    """Of a model's outputs for all the table's rows, or of its black box's."""
    table, test = sample.table, sample.test
    predictions = outputs.predictions
    probabilities = outputs.probabilities
    if table.label_values is not None:
        return _from_values(sample, table.label_values, outputs.values)
    if predictions is None or not test.any():
        reason = "needs the model's predictions" if test.any() else NO_TEST_ROWS
        keys = ("f1_y", "accuracy_y", *(DIAGNOSTIC if table.positive else ()))
        reason = reason if table.has_labels else NO_LABELS
        return CheckResult(figures=dict.fromkeys(keys, undefined(reason)))
    found = _from_predictions(sample, predictions[test])
    if probabilities is not None:
        _add_probability_figures(found, sample, probabilities[test])
    if table.positive is not None:
        has_it = table.labels[test] == table.positive
        for key, rate in diagnostic_rates(has_it, predictions[test] == table.positive).items():
            found.figures[key] = _rate_result(key, rate, sample.draws)
            if rate.among.any():
                found.intervals[key] = rate_interval(rate, sample)
    return found


def _from_values(
    sample: AuditRows, actual: np.ndarray, predicted: np.ndarray | None
) -> CheckResult:
    result = CheckResult(figures=dict.fromkeys(("f1_y", "accuracy_y"), NOT_ASKED_FOR))
    if predicted is None or not sample.test.any():
        reason = "needs the model's predictions" if sample.test.any() else NO_TEST_ROWS
        result.figures["mae_y"] = undefined(reason)
        return result
    actual = actual[sample.test]
    errors = np.abs(predicted[sample.test] - actual)
    resampled = np.einsum("n,nr->r", errors, sample.draws) / sample.draws.sum(axis=0)
    details = {"mae_constant": float(np.abs(actual - np.median(actual)).mean())}
    mean = float(errors.mean())
    result.figures["mae_y"] = Result(mean, len(errors), details=details, resamples=resampled)
    result.intervals["mae_y"] = bootstrap_interval(mean, resampled, highest=np.inf)
    return result


def rate_interval(rate: Rate, sample: AuditRows) -> Interval:
    """The rate's masks are over the test rows."""
    subjects = sample.subjects(sample.test)
    among = None if subjects is None else subjects[rate.among]
    return proportion_interval(rate.hits[rate.among], among, sample.inflation)


def _from_predictions(sample: AuditRows, predictions: np.ndarray) -> CheckResult:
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
    return CheckResult(figures=results, intervals=intervals, tables={"classes": classes})


def _add_probability_figures(found: CheckResult, sample: AuditRows, chances: pd.DataFrame) -> None:
    """Probabilities mean the same in every fold, so they are pooled."""
    classes: pd.DataFrame = found.tables["classes"]
    table = sample.table
    labels = table.labels[sample.test]
    subjects = sample.subjects(sample.test)
    rankings = {
        name: rank_concept(column.to_numpy(), labels == name, draws=sample.draws)
        for name, column in chances.reindex(columns=classes.index).items()
    }
    classes["auc"] = [ranking.auc for ranking in rankings.values()]
    ranked = {name: ranking for name, ranking in rankings.items() if not np.isnan(ranking.auc)}
    if not ranked:
        found.figures["auc_y"] = undefined("needs two classes among the test rows")
        return
    actual = chances.columns.get_indexer(labels)
    details = calibration_figures(chances.to_numpy(), actual, subjects, sample.inflation)
    found.figures["auc_y"], found.intervals["auc_y"] = _mean_auc(ranked, sample, details)
    if table.positive is not None and table.positive in ranked:
        if len(ranked) > 2:
            alone = {table.positive: ranked[table.positive]}
            figures = _mean_auc(alone, sample, {})
            found.figures["auc_positive"], found.intervals["auc_positive"] = figures
        own = chances[table.positive].to_numpy()
        has_it = labels == table.positive
        found.tables["roc"] = roc_points(own, has_it, sample.draws)
        found.tables["reliability"] = reliability_points(own, has_it, subjects, sample.inflation)


def _mean_auc(
    rankings: dict[str, Ranking], sample: AuditRows, details: dict[str, float]
) -> tuple[Result, Interval]:
    auc, resampled = mean_auc(rankings.values())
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


def _missed_classes(classes: pd.DataFrame, table: ScoreTable) -> Iterator[Finding]:
    """The positive class first, then those with the most misses."""
    missed = classes[(classes["recall"] < 0.5) & (classes["n"] > 0)]
    is_positive = missed.index == table.positive
    order = np.lexsort((-missed["n"] * (1 - missed["recall"]), ~is_positive))
    counts = [(c.Index, round(c.recall * c.n), c.n) for c in missed.iloc[order].itertuples()]
    if counts:
        is_traded = table.is_marked(THRESHOLD) and not is_positive.any()
        yield alert("missed_classes", classes=counts, is_traded=is_traded)


def interpret(row: Row, audits: Sequence[ModelAudit]) -> Iterator[Finding]:
    if not np.isnan(row.value("mae_y")):
        yield from _of_an_amount(row, audits)
    if np.isnan(row.value("f1_y")):
        return
    yield note("label_f1", f1=row.value("f1_y"), majority=row.detail("f1_y", "f1_majority"))
    positive = audits[0].design.positive
    if positive and (rates := diagnostic_estimates(row)):
        yield note("diagnostic_figures", positive=positive, rates=rates)
    pairs = against_black_box(audits)
    gaps = {key: difference(pairs, key) for key in AGAINST_BLACK_BOX}
    if losses := {key: astuple(gap) for key, gap in gaps.items() if gap.high < 0}:
        is_notable = min(gap for gap, *_ in losses.values()) <= -NOTABLE_CHANGE
        yield (problem if is_notable else note)("bottleneck_cost", gaps=losses)
    elif not np.isnan(gaps["f1_y"].value):
        yield note("no_bottleneck_cost", gaps={"f1_y": astuple(gaps["f1_y"])})
    details: Mapping[str, Any] = row.result("auc_y").details
    if "confidence" in details:
        margin = norm.ppf(0.975) * details["overconfidence_error"]
        if abs(details["overconfidence"]) > max(_NOTABLE_MISCALIBRATION, margin):
            yield problem("miscalibrated", **details)
        if details["log_loss"] > details["base_rate_log_loss"]:
            yield problem("worse_than_base_rate", **details)


def _of_an_amount(row: Row, audits: Sequence[ModelAudit]) -> Iterator[Finding]:
    error = row.value("mae_y")
    constant = row.detail("mae_y", "mae_constant")
    yield (note if error < constant else alert)("label_error", error=error, constant=constant)
    gap = difference(against_black_box(audits), "mae_y")
    if gap.low > 0:
        kind = problem if gap.value > NOTABLE_CHANGE * constant else note
        yield kind("bottleneck_adds_error", gaps={"mae_y": astuple(gap)})


def diagnostic_estimates(row: Row) -> dict[str, tuple[float, float, float]]:
    keys = ("auc_positive" if "auc_positive" in row.results else "auc_y", *DIAGNOSTIC)
    return {key: row.estimate(key) for key in keys if not np.isnan(row.value(key))}


def say_rates(rates: Mapping[str, Sequence[float]]) -> str:
    return joined(f"{_RATE_NAMES.get(key, key)} {with_interval(*rates[key])}" for key in rates)


def _say_gaps(meaning: str, gaps: Mapping[str, Sequence[float]]) -> str:
    figures = joined(
        f"its {_RATE_NAMES.get(key, key)} differs by {signed(*gap)}" for key, gap in gaps.items()
    )
    return f"{meaning}: from a linear probe on the same features, {figures}."


def _say_worst_gap(v: Values) -> str:
    key = min(v.gaps, key=lambda key: v.gaps[key][0])
    name = _RATE_NAMES.get(key, key)
    return f"Its {name} is {-v.gaps[key][0]:.2f} under that of a black box on the same features."


def _say_worst_missed(v: Values) -> str:
    name, hits, n = v.classes[0]
    rest = f", and under half of {counted(len(v.classes) - 1, 'more class')}"
    return f"It finds only {hits:,} of {n:,} '{name}'{rest if len(v.classes) > 1 else ''}."


def _say_missed(v: Values) -> str:
    found = [f"{hits:,} of {n:,} '{name}'" for name, hits, n in v.classes[:_MOST_NAMED]]
    if len(v.classes) > _MOST_NAMED:
        found.append(f"under half of {counted(len(v.classes) - _MOST_NAMED, 'more class')}")
    what = "one class" if len(v.classes) == 1 else f"{len(v.classes)} classes"
    why = " That is the price of its threshold's sensitivity." * v.is_traded
    return f"It mostly misses {what}: it finds only {joined(found)}.{why}"


_SENTENCES: dict[str, Sentence] = {
    "missed_classes": _say_missed,
    "label_error": "It predicts the label with a mean absolute error of {error:.2f}, where a "
    "constant guess gets {constant:.2f}.",
    "bottleneck_adds_error": lambda v: _say_gaps("The bottleneck has a cost", v.gaps),
    "label_f1": "It predicts the class with F1 {f1:.2f}, where always naming the commonest class "
    "gets {majority:.2f}.",
    "diagnostic_figures": lambda v: (
        f"For '{v.positive}' it has {say_rates(v.rates)}. Ranges are 95% intervals."
    ),
    "bottleneck_cost": lambda v: _say_gaps("The bottleneck has a cost", v.gaps),
    "no_bottleneck_cost": lambda v: _say_gaps(
        "These images neither show a cost of the bottleneck, nor rule one out"
        if v.gaps["f1_y"][1] < -NOTABLE_CHANGE
        else "The bottleneck costs little or nothing",
        v.gaps,
    ),
    "miscalibrated": lambda v: (
        f"Its probabilities are {'over' if v.overconfidence > 0 else 'under'}confident: on average "
        f"it is {v.confidence:.0%} sure of its likeliest class, which is right in "
        f"{v.confidence - v.overconfidence:.0%} of the images."
    ),
    "worse_than_base_rate": "Don't quote its probabilities: their log loss, {log_loss:.2f}, is "
    "worse than that of always giving each class's share, {base_rate_log_loss:.2f}.",
}
_BRIEFS: dict[str, Sentence] = {
    "missed_classes": _say_worst_missed,
    "bottleneck_cost": _say_worst_gap,
    "miscalibrated": lambda v: (
        f"On average it is {v.confidence:.0%} sure of its answer, and right "
        f"{v.confidence - v.overconfidence:.0%} of the time."
    ),
    "worse_than_base_rate": "Its class probabilities are worse than each class's plain share.",
}
_FIGURES = (
    Column(
        "f1_y",
        "F1(Y)",
        "higher",
        "How well the class is predicted (macro F1), which says nothing of the concepts. In a "
        "reference row it is the F1 of a classifier that is fitted on that row's scores.",
    ),
    Column("mae_y", "MAE(Y)", "lower", "The mean absolute error of the label, in its own units."),
    Column("accuracy_y", "Accuracy", "higher", "The share of images given the right class."),
    Column("auc_y", "AUC(Y)", "higher", "Each class's AUC against the rest, averaged."),
    Column("auc_positive", "AUC(positive)", "higher", "The positive class's AUC against the rest."),
    Column("sensitivity", "Sensitivity", "higher", "The share of positive images that it finds."),
    Column("specificity", "Specificity", "higher", "The share of the others that it clears."),
    Column(
        "ppv",
        "PPV",
        "higher",
        "The share of its positive calls that are right. It falls where the class is rarer.",
    ),
    Column("npv", "NPV", "higher", "The share of its negative calls that are right."),
)
CHECK = Check(run, _SENTENCES, _FIGURES, interpret, _BRIEFS)
