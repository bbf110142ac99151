"""95% intervals for F1, AUC and proportions, over rows or subjects."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from cbmlab.data.splits import codes_of
from cbmlab.metrics.auc import Ranking

Interval = tuple[float, float]
_TAILS, _Z = (0.025, 0.975), 1.959964
_FEW_ERRORS = 10
# Folds share training rows, so a pooled figure varies more than its rows suggest: this many times
# the variance, and up to twice where nothing was learned. benchmarks/folds.py checks the coverage.
FOLD_INFLATION, NULL_FOLD_INFLATION = 1.5, 2.0


def bootstrap_draws(
    n_rows: int, subjects: np.ndarray | None, seed: int, inflation: float = 1.0
) -> np.ndarray:
    """How often each resample draws each row: (n_rows, resamples). A subject is drawn whole.

    Smaller resamples have `inflation` times the variance.
    """
    units = np.arange(n_rows) if subjects is None else codes_of(subjects)
    count = units.max(initial=0) + 1
    rng = np.random.default_rng(seed)
    # With many rows the intervals are so narrow that their own noise doesn't show.
    draws = np.empty((1000 if n_rows <= 4000 else 256, count), dtype=np.uint8)
    size = math.ceil(count / inflation)
    for resample in draws:
        resample[:] = np.bincount(rng.integers(count, size=size), minlength=count)
    return np.ascontiguousarray(draws.T)[units]


def bootstrap_interval(estimate: float, resampled: np.ndarray, highest: float = 1.0) -> Interval:
    """Percentiles, moved by the bootstrap's own bias, which macro F1 over many classes has."""
    resampled = resampled[~np.isnan(resampled)]
    low, high = np.quantile(resampled, _TAILS) - (resampled.mean() - estimate)
    return float(np.clip(low, 0, estimate)), float(np.clip(high, estimate, highest))


def proportion_interval(
    hits: np.ndarray, subjects: np.ndarray | None, inflation: float = 1.0
) -> Interval:
    """Wilson's, for a mask over rows, with as many rows as the subjects are worth."""
    if not len(hits):
        return np.nan, np.nan
    rate = float(hits.mean())
    size = float(len(hits))
    if subjects is not None:
        sums = np.bincount(codes_of(subjects), hits - rate)
        variance = np.sum(sums**2) / size**2
        size = min(size, rate * (1 - rate) / variance) if variance > 1e-12 else len(sums)
    return newcombe_interval(rate, lambda true: inflation * true * (1 - true) / size)


def gap_p_value(first: tuple[float, Interval], second: tuple[float, Interval]) -> float:
    """Two-sided, of two independent figures, from the sides of their intervals that face."""
    (lower, (_, lower_end)), (upper, (upper_end, _)) = sorted([first, second])
    margin = np.hypot(lower_end - lower, upper - upper_end)
    return float(2 * ndtr(-_Z * (upper - lower) / margin)) if margin else 1.0


def auc_interval(ranking: Ranking, positives: float, negatives: float) -> Interval:
    """One concept's interval, given how many subjects have it and how many don't.

    A bootstrap cannot imagine mistakes that it has not seen, so where there are few, the interval
    also spans Newcombe's score interval.
    """
    if ranking.resampled is None:
        return np.nan, np.nan
    auc = ranking.auc
    low, high = bootstrap_interval(auc, ranking.resampled)
    if min(positives, negatives) * min(auc, 1 - auc) >= _FEW_ERRORS:
        return low, high

    def variance(true: float) -> float:
        others = max(0, (positives + negatives) / 2 - 1)
        spread = 1 + others * ((1 - true) / (2 - true) + true / (1 + true))
        return true * (1 - true) * spread / (positives * negatives)

    wide_low, wide_high = newcombe_interval(auc, variance)
    return min(low, wide_low), max(high, wide_high)


def newcombe_interval(auc: float, variance: Callable[[float], float]) -> Interval:
    """The true AUCs from which `auc` is no surprise, given the variance that each would have."""

    def outside(true: float) -> float:
        return abs(auc - true) - _Z * np.sqrt(variance(true))

    inner = float(np.clip(auc, 1e-12, 1 - 1e-12))
    low = brentq(outside, 0, inner) if auc > 0 else 0.0
    high = brentq(outside, inner, 1) if auc < 1 else 1.0
    return low, high
