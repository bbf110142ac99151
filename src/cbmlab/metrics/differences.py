"""Paired differences between two methods, with intervals for both test rows and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from cbmlab.metrics.base import Result


@dataclass(frozen=True)
class Difference:
    value: float
    low: float  # of a 95% interval; NaN with one seed and no resamples
    high: float


def paired_difference(pairs: Sequence[tuple[Result, Result]]) -> Difference:
    """The first less the second, averaged over the seeds that `pairs` stand for.

    The margin joins, as independent errors, Student's over the seeds and, where the figure was
    bootstrapped, that over the resamples of test rows, which both methods share.
    """
    pairs = [(a, b) for a, b in pairs if not np.isnan(a.value - b.value)]
    if not pairs:
        return Difference(np.nan, np.nan, np.nan)
    gaps = np.array([a.value - b.value for a, b in pairs])
    margins = []
    if len(gaps) > 1:
        margins.append(stats.t.ppf(0.975, len(gaps) - 1) * gaps.std(ddof=1) / np.sqrt(len(gaps)))
    resampled = [
        a.resamples - b.resamples
        for a, b in pairs
        if a.resamples is not None
        and b.resamples is not None
        and a.resamples.shape == b.resamples.shape
    ]
    if resampled:
        margins.append(stats.norm.ppf(0.975) * np.nanstd(np.mean(resampled, axis=0)))
    mean = float(gaps.mean())
    margin = float(np.linalg.norm(margins)) if margins else np.nan
    return Difference(mean, mean - margin, mean + margin)
