"""The figures that a saved model keeps of its audit."""

import math
from collections.abc import Iterator

from cbmlab.auditing.checks.registry import briefly, findings_of
from cbmlab.auditing.records import ModelAudit
from cbmlab.auditing.references import BLACK_BOX, MEASURED_ONLY
from cbmlab.auditing.summary import summary_columns
from cbmlab.auditing.wording.presentation import public_names
from cbmlab.auditing.wording.retelling import retelling
from cbmlab.auditing.wording.worst import worst_of
from cbmlab.models.record import AuditFigure, AuditRecord
from cbmlab.report.privacy import PrivateParts

_BASELINES = (BLACK_BOX, "perfect", "leak-free", "class-only", MEASURED_ONLY)


def audit_record(audit: ModelAudit) -> AuditRecord:
    """Undefined figures are left out."""
    baselines = {name: row for name, row in audit.references.items() if name in _BASELINES}
    figures = []
    for column in summary_columns({audit.row.name: [audit]}):
        value, low, high = map(float, audit.row.estimate(column.key))
        theirs = {name: float(row.value(column.key)) for name, row in baselines.items()}
        if math.isfinite(value):
            figure = AuditFigure(
                label=column.label,
                reading=column.reading,
                value=value,
                interval=[low, high] if math.isfinite(low + high) else None,
                references={name: own for name, own in theirs.items() if math.isfinite(own)},
            )
            figures.append(figure)
    design = audit.design
    return AuditRecord(
        test_rows=design.test_rows,
        folds=len(design.folds),
        positive=design.positive,
        figures=figures,
        faults=list(_faults(audit)),
    )


def _faults(audit: ModelAudit) -> Iterator[str]:
    """A model is handed on, so they name no subject and no row."""
    names = public_names(audit)
    retell = retelling(audit.design.noun, names)
    for found in worst_of(findings_of([audit])):
        yield PrivateParts(names).without_names(retell(briefly(found)))
