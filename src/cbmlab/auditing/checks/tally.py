"""What the verdicts come to: the concepts that fail, leak or are unsettled, and their influence."""

from collections.abc import Iterator, Sequence

import numpy as np

from cbmlab.auditing.checks.base import Check
from cbmlab.auditing.findings import Finding, caution, problem
from cbmlab.auditing.records import ModelAudit, Row
from cbmlab.auditing.verdicts import FAILED, FEW_TEST_ROWS, UNSETTLED
from cbmlab.auditing.wording.phrases import Sentence, Values, verb
from cbmlab.errors import counted


def interpret(row: Row, audits: Sequence[ModelAudit]) -> Iterator[Finding]:
    audit = audits[0]
    if not audit.has_verdicts:
        return
    for kind, code, verdicts in (
        (problem, "failed_concepts", FAILED),
        (problem, "leaky_concepts", ("leaky",)),
        (caution, "unsettled_concepts", UNSETTLED),
    ):
        own = audit.column("influence")[audit.concepts["verdict"].isin(verdicts)]
        influence = own.sum(min_count=1)
        weight = len(own) / len(audit.concepts) if np.isnan(influence) else influence
        if len(own):
            names = own.sort_values(ascending=False, kind="stable").index
            yield kind(code, names, influence=influence, weight=weight)
    if (rows := row.result("auc_c").n) < FEW_TEST_ROWS:
        yield caution("few_test_rows", rows=rows)


def _say(what: str, v: Values) -> str:
    count = len(v.concepts)
    first, rest = what.split(" ", 1)
    subject = f"'{v.concepts[0]}'" if count == 1 else counted(count, "concept")
    weight = f", and {verb(count, 'drive')} {v.influence:.0%} of its decisions"
    return f"{subject} {verb(count, first)} {rest}{weight if v.influence >= 0.005 else ''}."


_SENTENCES: dict[str, Sentence] = {
    "failed_concepts": lambda v: _say("fail the audit", v),
    "leaky_concepts": lambda v: _say("leak the class", v),
    "unsettled_concepts": lambda v: _say("lack the evidence for a verdict", v),
    "few_test_rows": "Only {rows:counted test row} have true concepts, so every figure is rough.",
}
CHECK = Check(None, _SENTENCES, interpret=interpret)
