"""One model's audit in sentences, for a reader who has not read the manual."""

from collections.abc import Sequence

import pandas as pd

from cbmlab.auditing.checks.registry import findings_of, told
from cbmlab.auditing.findings import Severity
from cbmlab.auditing.records import ModelAudit
from cbmlab.auditing.verdicts import FAILED, SOUND, UNSETTLED, VERDICTS
from cbmlab.auditing.wording.next_steps import Remedies, steps_for
from cbmlab.auditing.wording.phrases import verb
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
        evidence=told(findings, Severity.NOTE, Severity.PROBLEM),
        steps=steps_for(audit, remedies),
        alerts=told(findings, Severity.ALERT),
    )


def _by_verdict(concepts: pd.DataFrame) -> dict[str, list[str]]:
    """Within a verdict, the clearest cases come first."""
    found = {}
    for verdict in VERDICTS:
        own = concepts[concepts["verdict"] == verdict]
        key = own["leak_size"] if verdict == "leaky" else own["auc"]
        ordered = key.sort_values(ascending=verdict in FAILED, kind="stable")
        if len(own):
            found[verdict] = ordered.index.tolist()
    return found


def _headline(audit: ModelAudit) -> str:
    """What is seen, what of that leaks, and what can't be told."""
    if not audit.has_verdicts:
        return "Its concepts have no verdicts."
    total = counted(len(audit.concepts), "concept")
    if audit.count("too few labels") == len(audit.concepts):
        return "There are too few labels to judge any of its concepts."
    seen = int(audit.column("seen").sum())
    sound = audit.count(*SOUND)
    leaky = audit.count("leaky")
    opening = f"It sees {sound} of its {total}" + (" accurately" if seen > sound else "")
    if not seen:
        which = f"any of its {total}" if len(audit.concepts) > 1 else "its one concept"
        opening = f"It is not shown to see {which}"
    if leaky > 1 and leaky == sound:
        opening += "; all of those also encode the class"
    elif leaky:
        opening += f"; {leaky} of those also {verb(leaky, 'encode')} the class"
    elif sound and audit.class_excess.is_found:
        opening += f", but as a whole its {audit.read_by_head} also encode the class"
    elif sound:
        opening += ", with no leak found"
    rest = []
    if failed := audit.count(*FAILED):
        faint = int(audit.column("seen")[audit.concepts["verdict"].isin(FAILED)].sum())
        aside = f" ({faint} seen, but too often wrong)" if faint else ""
        rest.append(f"{failed} {verb(failed, 'fail')} the audit{aside}")
    if unsettled := audit.count(*UNSETTLED):
        rest.append(f"{unsettled} cannot be judged on this data")
    return f"{opening}. {', and '.join(rest)}." if rest else f"{opening}."
