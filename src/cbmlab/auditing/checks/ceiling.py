"""How well the true concepts predict the class, and whether the model does better than that."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cbmlab.auditing.checks import labels
from cbmlab.auditing.checks.base import NOTABLE_CHANGE, Check, CheckInput
from cbmlab.auditing.findings import Finding, alert, caution, note
from cbmlab.auditing.records import CheckResult, ModelAudit
from cbmlab.auditing.rows import AuditRows
from cbmlab.auditing.wording.phrases import Sentence
from cbmlab.metrics.base import Result
from cbmlab.metrics.ceiling import ambiguous_cases, predict_from_truth
from cbmlab.metrics.differences import paired_difference
from cbmlab.metrics.intervals import Interval

LOW_CEILING = 0.7  # of F1
# With fewer labels or more gaps, the true concepts could do better than they are seen to.
_LEAST_ROWS = 150
_LEAST_ROWS_A_CLASS = 10
_MOST_UNKNOWN = 0.05


def run(given: CheckInput) -> CheckResult:
    table = given.sample.table
    if not table.has_labels or not given.is_whole:
        return CheckResult()
    cases, count, known = ambiguous_cases(table.truth, table.truth_names, table.labels, table.ids)
    findings = list(_against_the_ceiling(given.sample))
    if count:
        findings.append(note("ambiguous_cases", count=count, known=known))
    return CheckResult(findings=findings, tables={"ambiguous": cases if count else None})


def f1_of_truth(sample: AuditRows) -> tuple[Result, Interval] | None:
    """None where too few rows have labels."""
    judged, predicted = predict_from_truth(sample.table.truth, sample.classes, *_design(sample))
    if not judged.any() or not sample.table.has_labels:
        return None
    names = sample.table.labels[np.unique(sample.classes, return_index=True)[1]]
    return _f1(sample, judged, names[predicted])


def _design(sample: AuditRows) -> tuple[np.ndarray, np.ndarray | None]:
    """Repeated scores are the model's own, and the ceiling is the same for every model."""
    return sample.test, None if sample.table.cases is None else sample.units


def _f1(sample: AuditRows, rows: np.ndarray, predictions: np.ndarray) -> tuple[Result, Interval]:
    own = sample if (rows == sample.test).all() else replace(sample, test=rows)
    found = labels.from_predictions(own, predictions)
    return found.figures["f1_y"], found.intervals["f1_y"]


def _against_the_ceiling(sample: AuditRows) -> Iterator[Finding]:
    table = sample.table
    if (found := f1_of_truth(sample)) is None:
        return
    ceiling, interval = found
    yield note("ceiling", estimate=(ceiling.value, *interval))
    labelled = table.truth[~np.isnan(table.truth).all(axis=1)]
    enough = max(_LEAST_ROWS, _LEAST_ROWS_A_CLASS * (sample.classes.max() + 1))
    if len(labelled) < enough or np.isnan(labelled).mean() > _MOST_UNKNOWN:
        return
    if table.predictions is not None:
        judged, _ = predict_from_truth(table.truth, sample.classes, *_design(sample))
        own, _ = _f1(sample, judged, table.predictions[judged])
        gap = paired_difference([(own, ceiling)])
        if gap.low > 0 and gap.value >= NOTABLE_CHANGE:
            yield alert("beats_ceiling", ceiling=ceiling.value, lead=gap.value)
            return
    if interval[1] < LOW_CEILING:
        yield caution("low_ceiling", ceiling=ceiling.value)


def _method(audit: ModelAudit) -> str | None:
    if audit.finding("ceiling") is None:
        return None
    return (
        "To find what the concepts can carry, we predicted the class from the true concepts, by "
        "the better of logistic regression and extremely randomised trees, on held-out images."
    )


_SENTENCES: dict[str, Sentence] = {
    "beats_ceiling": "It predicts better than the true concepts can (F1 {ceiling:.2f}), so it "
    "uses something that they don't name.",
    "low_ceiling": "Even the true concepts predict the class poorly (F1 {ceiling:.2f}). The list "
    "lacks concepts that the class needs.",
    "ceiling": "The true concepts predict the class with F1 {estimate:estimate}.",
    "ambiguous_cases": "{count:,} of the {known:,} fully labelled cases have the same true "
    "concepts as a case of another class.",
}
CHECK = Check(run, _SENTENCES, method=_method)
