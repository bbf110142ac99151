"""The locality test as a check. It needs the model itself, so it is run apart, and joins later."""

import numpy as np

from cbmlab.auditing.checks.base import Check
from cbmlab.auditing.findings import problem
from cbmlab.auditing.locality.records import (
    ABOUT_AS_MUCH,
    CLEARLY,
    FEWEST_IMAGES,
    NOT_LOCAL,
    LocalityResult,
)
from cbmlab.auditing.locality.wording import LOCALITY_READING, SENTENCES
from cbmlab.auditing.records import CheckResult, Column, ModelAudit
from cbmlab.metrics.base import Result

# The test's own columns, as the audit's concept table names them.
_COLUMNS = {
    "region": "region",
    "locality": "locality",
    "low": "locality_low",
    "high": "locality_high",
    "floor": "locality_floor",
    "images": "locality_images",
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


def as_check_result(test: LocalityResult, has_pairs: bool = False) -> CheckResult:
    """Edited pairs have a `follows` of their own, to which the swaps' yields its name."""
    yielded = {key: f"locality_{key}" for key in ("follows", "follows_control") if has_pairs}
    result = CheckResult(figures={"locality": _as_result(test)}, findings=test.findings)
    if test.concepts is not None:
        result.columns = test.concepts[list(_COLUMNS)].rename(columns=_COLUMNS | yielded)
        result.findings += [problem("reads_elsewhere", [name]) for name in test.having(NOT_LOCAL)]
    if not np.isnan(test.figure("low")):
        result.intervals["locality"] = test.figure("low"), test.figure("high")
    return result


def _as_result(result: LocalityResult) -> Result:
    if result.reason is not None:
        return Result(np.nan, 0, f"has no ratio. {result.reason.removesuffix('.')}")
    return Result(
        result.figure("locality"),
        int(result.figure("images")),
        details={name: result.figure(key) for key, name in _DETAILS.items()},
        resamples=result.resamples,
    )


def _method(audit: ModelAudit) -> str | None:
    if np.isnan(audit.row.value("locality")):
        return None
    return (
        "Locality was the mean change in the concepts' standardised scores when each one's region "
        "was filled with the image's mean colour, over that when an equal area elsewhere was. "
        f"Whatever its labels, a concept failed as 'not local' if, on {FEWEST_IMAGES} images or "
        f"more, its own ratio was under {ABOUT_AS_MUCH} with an interval under {CLEARLY:g}."
    )


CHECK = Check(
    None,
    SENTENCES | {"reads_elsewhere": "It is not read from its own region. {locality_reason}"},
    [Column("locality", "Locality", "higher", LOCALITY_READING)],
    method=_method,
)
