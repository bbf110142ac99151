"""Means of rows over seeds or folds, and paired differences between rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from cbmlab.auditing.records import NOT_ASKED_FOR, ModelAudit, Row
from cbmlab.auditing.references import BLACK_BOX
from cbmlab.metrics.base import Result
from cbmlab.metrics.differences import Difference, paired_difference


def references_of(audits: Sequence[ModelAudit]) -> dict[str, Row]:
    kinds = [kind for kind in audits[0].references if all(kind in a.references for a in audits)]
    return {kind: over_seeds([audit.references[kind] for audit in audits]) for kind in kinds}


def against_black_box(audits: Iterable[ModelAudit]) -> list[tuple[Row, Row]]:
    """Seed by seed. Empty for a user's own model, whose features are unknown."""
    return [(a.row, a.references[BLACK_BOX]) for a in audits if BLACK_BOX in a.references]


def difference(pairs: Iterable[tuple[Row, Row]], key: str) -> Difference:
    return paired_difference([(a.result(key), b.result(key)) for a, b in pairs])


def over_seeds(rows: Sequence[Row]) -> Row:
    """Means. The spread over seeds takes the place of the intervals."""
    if len(rows) == 1:
        return rows[0]
    keys = dict.fromkeys(key for row in rows for key in row.results)
    per_seed = {key: [row.value(key) for row in rows] for key in keys}
    results = {key: mean_result(rows, key, "seeds") for key in keys}
    return replace(rows[0], results=results, intervals={}, per_seed=per_seed)


def mean_result(rows: Sequence[Row], key: str, what: str) -> Result:
    """Over the rows that define it, which are of `what`: seeds or folds."""
    found = [row.results[key] for row in rows if key in row.results]
    defined = [result for result in found if not np.isnan(result.value)]
    if not defined:
        return found[0] if found[0] is NOT_ASKED_FOR else Result(np.nan, 0, found[0].note)
    details = {
        name: float(np.mean([result.details.get(name, np.nan) for result in defined]))
        for name in defined[0].details
    }
    partly = f"is defined for {len(defined)} of {len(rows)} {what}"
    return Result(
        float(np.mean([result.value for result in defined])),
        min(result.n for result in defined),
        partly if len(defined) < len(rows) else None,
        details=details,
    )
