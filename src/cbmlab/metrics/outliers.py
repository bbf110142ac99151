"""Scores so far from the rest, such as a -9999 for missing, that they would blind a probe."""

from collections.abc import Sequence

import numpy as np

from cbmlab.errors import counted

# A wild score lies this many times further out than nearly all of its column's other values ...
_TIMES_FURTHER = 10
# ... and further than a rare concept's logits lie from its common ones.
_LEAST_DISTANCE = 20
_ALWAYS_SUSPECT, _SUSPECT_SHARE = 3, 0.01


def tame_outliers(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scores with each wild one moved to the edge of its column, and a mask of those.

    It stays just outside the others, so that ranks are kept.
    """
    columns = scores.reshape(len(scores), -1)
    wild = np.zeros(columns.shape, dtype=bool)
    tamed = columns
    spans = np.fmax.reduce(columns) - np.fmin.reduce(columns)
    for index in np.flatnonzero(spans > _LEAST_DISTANCE):
        column = columns[:, index]
        wild[:, index] = _wild(column)
        if wild[:, index].any():
            ordinary = column[~wild[:, index]]
            low = np.nanmin(ordinary)
            high = np.nanmax(ordinary)
            margin = 1e-6 * (high - low or 1)
            tamed = columns.copy() if tamed is columns else tamed
            tamed[:, index] = column.clip(low - margin, high + margin)
    return tamed.reshape(scores.shape), wild.reshape(scores.shape)


def describe_outliers(
    scores: np.ndarray, wild: np.ndarray, ids: Sequence[str] | None = None
) -> str:
    """The warning to give. `ids` name the rows, which are otherwise numbered from 0."""
    rows = np.flatnonzero(wild.reshape(len(wild), -1).any(axis=1))
    names = [f"row {row}" if ids is None else f"'{ids[row]}'" for row in rows[:3]]
    which = ", ".join(names) + (", ..." if len(rows) > 3 else "")
    return (
        f"Scores far from all others, such as {scores[wild][0]:g}, stand in "
        f"{counted(len(rows), 'row')} ({which}). They were moved to the edge of the other scores, "
        "since they would hide a leak. If they mean missing, leave them blank."
    )


def _wild(column: np.ndarray) -> np.ndarray:
    # Distinct values, so that a code for missing counts once however many rows have it.
    values = np.unique(column[~np.isnan(column)])
    if len(values) < 3:
        return np.zeros(len(column), dtype=bool)
    middle = values[len(values) // 2]
    distances = np.sort(np.abs(values - middle))
    suspects = min(max(_ALWAYS_SUSPECT, int(_SUSPECT_SHARE * len(values))), len(values) // 3)
    limit = max(_LEAST_DISTANCE, _TIMES_FURTHER * distances[-1 - suspects])
    return np.abs(column - middle) > limit
