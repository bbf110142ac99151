"""Calibration error: whether a concept given 80% is there 80% of the time."""

import numpy as np

from cbmlab.metrics import base
from cbmlab.metrics.base import Metric, Result

_BINS = 10


def ece(scores: np.ndarray, truth: np.ndarray, scale: str) -> Result:
    """Expected calibration error in ten equal bins, averaged over concepts."""
    if scale not in ("probabilities", "hard"):
        return base.undefined(f"needs probabilities, and the scores are {scale}")
    known = ~np.isnan(scores + truth)
    errors = []
    for column in np.flatnonzero(base.varies(truth) & (known.sum(axis=0) >= base.LEAST_FIT_ROWS)):
        chance, actual = scores[known[:, column], column], truth[known[:, column], column]
        bins = (chance * _BINS).astype(int).clip(max=_BINS - 1)
        errors.append(np.abs(np.bincount(bins, chance - actual)).sum() / len(chance))
    if not errors:
        return base.undefined(
            f"needs a concept with both values on {base.LEAST_FIT_ROWS} test rows"
        )
    return Result(float(np.mean(errors)), int(known.any(axis=1).sum()))


METRIC = Metric(
    "ece",
    ece,
    "lower",
    label="ECE",
    reading="The mean gap between a concept's stated probability and how often it is really there.",
    takes_amounts=False,
)
