"""The figures that a saved model keeps of its audit."""

import math

from cbmlab.auditing.records import ModelAudit
from cbmlab.auditing.references import BLACK_BOX
from cbmlab.auditing.summary import summary_columns
from cbmlab.models.record import AuditFigure, AuditRecord


def audit_record(audit: ModelAudit) -> AuditRecord:
    """Undefined figures are left out."""
    black_box = audit.references.get(BLACK_BOX)
    figures = []
    for column in summary_columns({audit.row.name: [audit]}):
        value, low, high = map(float, audit.row.estimate(column.key))
        theirs = math.nan if black_box is None else float(black_box.value(column.key))
        if math.isfinite(value):
            figure = AuditFigure(
                label=column.label,
                reading=column.reading,
                value=value,
                interval=[low, high] if math.isfinite(low + high) else None,
                black_box=theirs if math.isfinite(theirs) else None,
            )
            figures.append(figure)
    design = audit.design
    return AuditRecord(
        test_rows=design.test_rows,
        folds=len(design.folds),
        positive=design.positive,
        figures=figures,
    )
