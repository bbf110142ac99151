"""One model's audit as JSON, so that a study can resume without computing it again."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.auditing.heads import HeadAudit
from cbmlab.auditing.records import Mistake, ModelAudit, Row
from cbmlab.auditing.references import BLACK_BOX
from cbmlab.data.images import ImageRef
from cbmlab.metrics.base import Metric, Result
from cbmlab.metrics.registry import choose_metrics

_FRAMES = ("concepts", "classes", "gaps", "importance", "subgroups", "roc", "reliability")
_HEAD_FRAMES = ("top_weights", "sparsity", "interventions")


def audit_as_json(audit: ModelAudit) -> dict[str, Any]:
    return {
        "row": _row_as_json(audit.row),
        "references": {name: _row_as_json(row) for name, row in audit.references.items()},
        "metrics": [metric.key for metric in audit.metrics],
        "frames": {name: _frame_as_json(getattr(audit, name)) for name in _FRAMES},
        "head": {name: _frame_as_json(getattr(audit.head, name)) for name in _HEAD_FRAMES},
        "mistakes": {
            concept: [(m.id, m.truth, m.score, m.label, m.is_exception) for m in mistakes]
            for concept, mistakes in audit.mistakes.items()
        },
        "cautions": audit.cautions,
        "provenance": audit.provenance,
    }


def audit_from_json(
    saved: Mapping[str, Any],
    images: Mapping[str, ImageRef],
    metrics: Sequence[Metric] | None = None,
) -> ModelAudit:
    """`images`, by id, are those that the report may show. Plugins' `metrics` must be given."""
    frames = {name: _frame(saved["frames"].get(name)) for name in _FRAMES}
    if "seen" not in frames["concepts"]:
        frames["concepts"] = _without_evidence(frames["concepts"])
    return ModelAudit(
        row=_row(saved["row"]),
        references={name: _row(row) for name, row in saved["references"].items()},
        metrics=tuple(choose_metrics(saved["metrics"]) if metrics is None else metrics),
        head=HeadAudit(**{name: _frame(saved["head"][name]) for name in _HEAD_FRAMES}),
        mistakes={
            concept: [Mistake(images[found[0]], *found) for found in each if found[0] in images]
            for concept, each in saved["mistakes"].items()
        },
        cautions=tuple(saved["cautions"]),
        provenance=saved["provenance"],
        **frames,
    )


def _without_evidence(concepts: pd.DataFrame) -> pd.DataFrame:
    """Under the first definitions, a concept could pass without being tested for being seen."""
    unknown = ("within_class_low", "within_class_high", "exceptions", "influence")
    concepts = concepts.assign(**dict.fromkeys(unknown, np.nan))
    concepts["seen"] = pd.array([None] * len(concepts), dtype="boolean")
    passed = concepts["verdict"].isin(("keep", "leaky"))
    concepts.loc[passed, "reason"] += " It was not tested for being seen: run the study again."
    concepts.loc[passed, "verdict"] = "unproven"
    return concepts


def _row_as_json(row: Row) -> dict[str, Any]:
    is_compared = row.kind == "model" or row.name == BLACK_BOX
    kept = [f.name for f in fields(Result) if f.name != "resamples" or is_compared]
    results = {key: {name: getattr(r, name) for name in kept} for key, r in row.results.items()}
    return vars(row) | {"results": results}


def _row(saved: Mapping[str, Any]) -> Row:
    results = {
        key: Result(
            _number(result["value"]),
            result["n"],
            result["note"],
            details={name: _number(value) for name, value in result["details"].items()},
            resamples=result.get("resamples") and np.array(result["resamples"], dtype=float),
        )
        for key, result in saved["results"].items()
    }
    intervals = {key: tuple(map(_number, ends)) for key, ends in saved["intervals"].items()}
    per_fold = {
        key: list(map(_number, values)) for key, values in saved.get("per_fold", {}).items()
    }
    return Row(**{**saved, "results": results, "intervals": intervals, "per_fold": per_fold})


def _number(value: float | None) -> float:
    return np.nan if value is None else value


def _frame_as_json(frame: pd.DataFrame | None) -> dict[str, Any] | None:
    if frame is None:
        return None
    columns = {
        name: {"type": str(values.dtype), "values": values.to_numpy(object, na_value=None)}
        for name, values in frame.items()
    }
    return {"index_name": frame.index.name, "index": frame.index.tolist(), "columns": columns}


def _frame(saved: Mapping[str, Any] | None) -> Any:
    if saved is None:
        return None
    index = pd.Index(saved["index"], name=saved["index_name"])
    return pd.DataFrame(
        {name: pd.Series(c["values"], index, c["type"]) for name, c in saved["columns"].items()}
    )
