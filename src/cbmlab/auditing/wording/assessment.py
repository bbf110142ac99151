"""One model's audit in sentences, for a reader who has not read the manual."""

from collections.abc import Sequence

import pandas as pd

from cbmlab.auditing.checks.registry import briefly, findings_of, told
from cbmlab.auditing.findings import Severity
from cbmlab.auditing.measuring import NO_TRUTH
from cbmlab.auditing.records import ModelAudit
from cbmlab.auditing.verdicts import FAILED, SOUND, VERDICTS
from cbmlab.auditing.wording.next_steps import Remedies, steps_for
from cbmlab.auditing.wording.worst import worst_of
from cbmlab.errors import counted
from cbmlab.report.content import Assessment


def assess(model: str, audits: Sequence[ModelAudit], remedies: Remedies) -> Assessment:
    """`audits` has one for each seed. Verdicts and tests are the first's."""
    audit = audits[0]
    findings = findings_of(audits)
    return Assessment(
        model=model,
        headline=_headline(audit) + (" (First seed.)" if len(audits) > 1 else ""),
        concepts=_by_verdict(audit.concepts) if audit.has_verdicts else {},
        worst=list(map(briefly, worst_of(findings))),
        alerts=told(findings, Severity.ALERT),
        evidence=[*told(findings, Severity.PROBLEM), *told(findings, Severity.NOTE)],
        steps=steps_for(audit, findings, remedies),
    )


def _by_verdict(concepts: pd.DataFrame) -> dict[str, list[str]]:
    """Within a verdict, the clearest cases come first, and then the others of their groups."""
    found = {}
    for verdict in VERDICTS:
        own = concepts[concepts["verdict"] == verdict]
        key = {"keep": "within_class_auc", "leaky": "leak_size"}.get(verdict, "auc")
        own = own.sort_values(key, ascending=verdict in FAILED, kind="stable")
        turns = own.groupby(own["group"].fillna(own.index.to_series())).cumcount()
        if len(own):
            found[verdict] = turns.sort_values(kind="stable").index.tolist()
    return found


def what_it_sees(audit: ModelAudit) -> str:
    """The rest of a sentence about a model that sees some concept."""
    sound = audit.count(*SOUND)
    kept = audit.count("keep")
    sees = f"sees {sound} of its {counted(len(audit.concepts), 'concept')} accurately"
    if kept == sound:
        return f"{sees}, and {'that' if sound == 1 else 'those'} can be trusted"
    return f"{sees}, and {kept or 'none'} of those can be trusted"


def _headline(audit: ModelAudit) -> str:
    if audit.row.results["auc_c"].note == NO_TRUTH:
        return "Its concepts are unchecked, since no test row has true concepts."
    if not audit.has_verdicts:
        return "Its concepts have no verdicts."
    if audit.count("too few labels") == len(audit.concepts):
        return "There are too few labels to judge any of its concepts."
    if audit.count(*SOUND):
        return f"It {what_it_sees(audit)}."
    count = len(audit.concepts)
    which = f"any of its {count:,} concepts" if count > 1 else "its one concept"
    if audit.count(*FAILED) == count:
        return f"Don't trust its explanations: it fails to see {which} accurately."
    return f"It is not shown to see {which} accurately."
