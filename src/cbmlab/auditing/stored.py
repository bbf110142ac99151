"""One model's audit as JSON, so that a study can resume without computing it again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from cbmlab.auditing.design import Design
from cbmlab.auditing.findings import Finding, caution
from cbmlab.auditing.records import ModelAudit, Row
from cbmlab.auditing.references import MEANINGS
from cbmlab.data.inputs import Shown
from cbmlab.metrics.base import Metric
from cbmlab.metrics.registry import choose_metrics
from cbmlab.metrics.stored_types import Frame
from cbmlab.report.content import Mistake


class _StoredAudit(BaseModel, hide_input_in_errors=True):
    row: Row
    references: dict[str, Row]
    metrics: list[str]
    frames: dict[str, Frame | None]
    mistakes: dict[str, list[Mistake]]
    provenance: Design
    findings: list[Finding] = []
    # Earlier versions kept the head's tables apart, and their cautions as sentences.
    head: dict[str, Frame | None] = {}
    cautions: list[str] = []


def audit_as_json(audit: ModelAudit) -> dict[str, Any]:
    keys = [metric.key for metric in audit.metrics]
    fields: dict[str, Any] = vars(audit) | {
        "metrics": keys,
        "frames": audit.tables,
        "provenance": audit.design,
    }
    # Resamples are large, and only models and black boxes are ever compared.
    unused: Any = {
        "references": {name: {"results": {"__all__": {"resamples"}}} for name in MEANINGS}
    }
    # The warnings would be of NumPy's integers, which the JSON writer takes.
    return _StoredAudit.model_construct(**fields).model_dump(exclude=unused, warnings=False)


def audit_from_json(
    saved: Mapping[str, Any],
    images: Mapping[str, Shown],
    metrics: Sequence[Metric] | None = None,
) -> ModelAudit:
    """`images`, by id, are those that the report may show. Plugins' `metrics` must be given."""
    found = _StoredAudit.model_validate(saved)
    tables = found.frames | found.head
    return ModelAudit(
        found.row,
        found.provenance,
        choose_metrics(found.metrics) if metrics is None else metrics,
        tables={name: table for name, table in tables.items() if table is not None},
        findings=[*found.findings, *(caution("warning", text=text) for text in found.cautions)],
        references={kind: replace(row, kind=kind) for kind, row in found.references.items()},
        mistakes=found.mistakes,
        images=images,
    )
