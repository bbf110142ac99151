"""How well the true concepts predict the class, and whether the model does better than that."""

from collections.abc import Iterator
from dataclasses import astuple, replace

import numpy as np

from cbmlab.auditing.checks import labels
from cbmlab.auditing.checks.base import NOTABLE_CHANGE, Check, CheckInput
from cbmlab.auditing.findings import Finding, alert, caution, note
from cbmlab.auditing.records import CheckResult, ModelAudit
from cbmlab.auditing.rows import AuditRows
from cbmlab.auditing.wording.phrases import Sentence
from cbmlab.data.score_tables import Outputs, ScoreTable
from cbmlab.metrics.ceiling import ambiguous_cases, predict_from_truth
from cbmlab.metrics.differences import paired_difference

LOW_CEILING = 0.7  # of F1
# With fewer labels or more gaps, the true concepts could do better than they are seen to.
_LEAST_ROWS = 150
_LEAST_ROWS_A_CLASS = 10
_MOST_UNKNOWN = 0.05


def run(given: CheckInput) -> CheckResult:
    table = given.sample.table
    if not table.has_labels or not given.is_whole:
        return CheckResult()
    result = CheckResult(findings=list(_against_the_ceiling(given.sample)))
    if table.label_values is None:
        names = [*table.truth_names, *(() if table.measured is None else table.measured)]
        cases, count, known = ambiguous_cases(_known(table), names, table.labels, table.ids)
        if count:
            result.findings.append(note("ambiguous_cases", count=count, known=known))
            result.tables["ambiguous"] = cases
    return result


def of_the_truth(sample: AuditRows) -> tuple[AuditRows, CheckResult] | None:
    """The rows that the true concepts predict, and their figures. None where those are too few."""
    table = sample.table
    if not table.has_labels or np.isnan(table.truth).all():
        return None
    judged, predicted = predict_from_truth(
        _known(table), sample.outcomes, sample.test, sample.cases
    )
    if not judged.any():
        return None
    every = sample.outcomes.copy()
    every[judged] = predicted
    outputs = (
        Outputs(values=every)
        if sample.table.label_values is not None
        else Outputs(sample.class_names[every])
    )
    rows = sample if (judged == sample.test).all() else replace(sample, test=judged)
    return rows, labels.evaluate_labels(rows, outputs)


def _known(table: ScoreTable) -> np.ndarray:
    return table.truth if table.measured is None else np.hstack([table.truth, table.measured])


def _against_the_ceiling(sample: AuditRows) -> Iterator[Finding]:
    table = sample.table
    if (found := of_the_truth(sample)) is None:
        return
    rows, of_truth = found
    key, measure = labels.main_figure(table)
    ceiling = of_truth.figures[key]
    interval = of_truth.intervals[key]
    yield note("ceiling", measure=measure, estimate=(ceiling.value, *interval))
    labelled = table.truth[~np.isnan(table.truth).all(axis=1)]
    enough = max(_LEAST_ROWS, _LEAST_ROWS_A_CLASS * (sample.classes.max() + 1))
    if len(labelled) < enough or np.isnan(labelled).mean() > _MOST_UNKNOWN:
        return
    own = labels.evaluate_labels(rows, replace(table.outputs, probabilities=None)).figures[key]
    gap = paired_difference([(own, ceiling)])
    lead, *ends = (labels.as_gain(table, change) for change in astuple(gap))
    if min(ends) > 0 and lead >= NOTABLE_CHANGE:
        yield alert("beats_ceiling", measure=measure, ceiling=ceiling.value, lead=lead)
    elif key == "f1_y" and interval[1] < LOW_CEILING:
        yield caution("low_ceiling", ceiling=ceiling.value)


def _method(audit: ModelAudit) -> str | None:
    if audit.finding("ceiling") is None:
        return None
    return (
        "To find what the concepts can carry, we predicted the label from the true concepts, by "
        "the better of a regression and extremely randomised trees, on held-out images."
    )


_SENTENCES: dict[str, Sentence] = {
    "beats_ceiling": "It predicts better than the true concepts can ({measure} {ceiling:.2f}), "
    "so it uses something that they don't name.",
    "low_ceiling": "Even the true concepts predict the class poorly (F1 {ceiling:.2f}). The list "
    "lacks concepts that the class needs.",
    "ceiling": "The true concepts predict the label with {measure} {estimate:estimate}.",
    "ambiguous_cases": "{count:,} of the {known:,} fully labelled cases have the same true "
    "concepts as a case of another class.",
}
CHECK = Check(run, _SENTENCES, method=_method)
