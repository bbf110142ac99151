"""The checks that every audit runs. A new one is a module and a line here."""

from collections.abc import Iterable, Sequence
from typing import Any

from cbmlab.auditing.checks import (
    accuracy,
    cautions,
    ceiling,
    interventions,
    labels,
    leakage,
    locality,
    measured,
    metrics,
    named_f1,
    null_tests,
    pairs,
    readers,
    sight,
    sparsity,
    subgroups,
    tally,
    weights,
)
from cbmlab.auditing.findings import Finding, Severity
from cbmlab.auditing.means import over_seeds
from cbmlab.auditing.records import ModelAudit
from cbmlab.auditing.verdicts import RULES
from cbmlab.auditing.wording.phrases import Sentence, phrase

# Columns, findings and methods are told in this order.
CHECKS = [
    labels.CHECK,
    measured.CHECK,
    ceiling.CHECK,
    named_f1.CHECK,
    accuracy.CHECK,
    readers.CHECK,
    subgroups.CHECK,
    locality.CHECK,
    sight.CHECK,
    pairs.CHECK,
    leakage.CHECK,
    tally.CHECK,
    weights.CHECK,
    sparsity.CHECK,
    metrics.CHECK,
    null_tests.CHECK,
    interventions.CHECK,
    cautions.CHECK,
]


def findings_of(audits: Sequence[ModelAudit]) -> list[Finding]:
    """Of one model: its first seed's, and those that the checks read off the verdicts and means."""
    row = over_seeds([audit.row for audit in audits])
    read_off = [found for c in CHECKS if c.interpret for found in c.interpret(row, audits)]
    return [*audits[0].findings, *read_off]


def worded(finding: Finding, **context: Any) -> str:
    return phrase(finding, _sentences(), **context)


def briefly(finding: Finding) -> str:
    briefs = {code: sentence for check in CHECKS for code, sentence in check.briefs.items()}
    return phrase(finding, _sentences() | briefs)


def methods_of(audit: ModelAudit) -> list[str]:
    """What each check that ran did, for a paper."""
    return [text for check in CHECKS if check.method and (text := check.method(audit))]


def told(findings: Iterable[Finding], *severities: Severity) -> list[str]:
    """In the checks' order. The grounds of a verdict are left to the table of concepts."""
    order = list(_sentences())
    chosen = [f for f in findings if f.severity in severities and f.code not in RULES]
    return [worded(found) for found in sorted(chosen, key=lambda f: order.index(f.code))]


def _sentences() -> dict[str, Sentence]:
    return {code: sentence for check in CHECKS for code, sentence in check.sentences.items()}
