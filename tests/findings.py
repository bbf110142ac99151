"""An audit's findings, for tests that check codes and values."""

from cbmlab.auditing.checks.registry import findings_of
from cbmlab.auditing.verdicts import decide


def findings(result):
    """By code, of an audit of one model. Of several with one code, the last."""
    (audits,) = result._result.models.values()
    return {found.code: found for found in findings_of(audits)}


def reasons(result):
    """By concept, the finding that decided its verdict. Takes an `Audit` or a `ModelAudit`."""
    audit = result._result.models["model"][0] if hasattr(result, "summary") else result
    return {concept: found for concept, (_, found) in decide(audit.findings).items()}
