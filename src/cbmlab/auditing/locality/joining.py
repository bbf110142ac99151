"""A model's locality test as a part of its audit: in its summary row and its concept table."""

from dataclasses import replace

import numpy as np

from cbmlab.auditing.locality.records import LocalityResult
from cbmlab.auditing.records import ModelAudit
from cbmlab.metrics.base import Result

# The test's own columns, as the audit's concept table names them.
_COLUMNS = {
    "region": "region",
    "locality": "locality",
    "low": "locality_low",
    "high": "locality_high",
    "follows": "follows",
    "follows_control": "follows_control",
    "verdict": "locality_verdict",
    "reason": "locality_reason",
}
_DETAILS = {
    "floor": "locality_floor",
    "bystanders": "locality_bystanders",
    "follows": "follows",
    "follows_control": "follows_control",
}


def with_locality(
    audit: ModelAudit, result: LocalityResult | None, with_images: bool
) -> ModelAudit:
    if result is None:
        return audit
    intervals = dict(audit.row.intervals)
    if not np.isnan(result.figure("low")):
        intervals["locality"] = result.figure("low"), result.figure("high")
    results = {**audit.row.results, "locality": _as_result(result)}
    concepts = audit.concepts
    if result.concepts is not None:
        concepts = concepts.join(result.concepts[list(_COLUMNS)].rename(columns=_COLUMNS))
    return replace(
        audit,
        row=replace(audit.row, results=results, intervals=intervals),
        concepts=concepts,
        provenance={**audit.provenance, "locality": result.provenance},
        locality=result if with_images else replace(result, examples=()),
    )


def _as_result(result: LocalityResult) -> Result:
    if result.reason is not None:
        return Result(np.nan, 0, f"has no ratio. {result.reason.removesuffix('.')}")
    return Result(
        result.figure("locality"),
        int(result.figure("images")),
        details={name: result.figure(key) for key, name in _DETAILS.items()},
        resamples=result.resamples,
    )
