"""Per concept: what a score says beyond its own truth, about the class and about other concepts.

Among rows with the same true value, an honest score is noise. The tests look at its ranks there,
and a leak's size at its means.
"""

from functools import partial

import numpy as np
from scipy.stats import false_discovery_control

from cbmlab.data.levels import levels_of, sides_of
from cbmlab.data.splits import codes_of
from cbmlab.metrics.auc import relative_ranks
from cbmlab.metrics.base import share
from cbmlab.solvers.resampling import count_larger_spreads
from cbmlab.solvers.runtime import in_threads

FALSE_DISCOVERY_RATE = 0.05
_MOST_SHUFFLED_ROWS = 2000  # a leak that matters is plain long before
_ENOUGH_LARGER = 10
_CONFUSING = 0.2


def residual_ranks(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(n, k) centred ranks among the rows with the same true value; NaN where either is unknown."""

    def column(concept: int) -> np.ndarray:
        score = scores[:, concept].copy()
        ranks = np.full(len(scores), np.nan)
        for rows in _by_true_value(score, truth[:, concept]):
            ranks[rows] = relative_ranks(score[rows]) - 0.5
        return ranks

    return np.array(list(in_threads(column, range(truth.shape[1])))).T


def class_leaks(
    residuals: np.ndarray,
    truth: np.ndarray,
    classes: np.ndarray,
    tested: np.ndarray,
    subjects: np.ndarray | None,
    seed: int,
) -> np.ndarray:
    """(k,) a permutation test's p, adjusted by Benjamini and Hochberg; NaN unless `tested`."""
    q_value = np.full(truth.shape[1], np.nan)
    concepts = np.flatnonzero(tested)
    if not len(concepts):
        return q_value
    truth = sides_of(truth)
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    units = None if subjects is None else codes_of(subjects)

    def p_value(shuffles: int, concept: int) -> float:
        rows = shuffled[~np.isnan(residuals[shuffled, concept])]
        if units is not None:  # a subject's rows are not exchangeable, so one stands for them
            rows = rows[np.sort(np.unique(units[rows], return_index=True)[1])]
        rows = rows[:_MOST_SHUFFLED_ROWS]
        rows = rows[np.argsort(truth[rows, concept], kind="stable")]
        present = truth[rows, concept].astype(int)
        larger, done = count_larger_spreads(
            residuals[rows, concept],
            2 * classes[rows] + present,
            int((present == 0).sum()),
            _ENOUGH_LARGER,
            shuffles,
            np.random.default_rng(seed),
        )
        # Besag and Clifford's sequential p-value.
        return larger / done if larger == _ENOUGH_LARGER else (larger + 1) / (done + 1)

    # A p-value cannot be under 1 / shuffles. The fewer concepts are that extreme, the smaller it
    # must be to pass the correction, so those few are shuffled for longer.
    p_values = np.ones(len(tested))
    undecided = concepts
    shuffles = 0
    while len(undecided):
        needed = max(199, int(3 * len(concepts) / (FALSE_DISCOVERY_RATE * len(undecided))))
        if needed <= shuffles:
            break
        shuffles = max(needed, 2 * shuffles)
        p_values[undecided] = list(in_threads(partial(p_value, shuffles), undecided))
        undecided = undecided[p_values[undecided] < _ENOUGH_LARGER / shuffles]
    q_value[concepts] = false_discovery_control(p_values[concepts])
    return q_value


def class_shifts(scores: np.ndarray, truth: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(n, k): the mean score of a row's class and true value, less that of its true value alone."""
    shifts = np.zeros(scores.shape)
    for concept in range(scores.shape[1]):
        for rows in _by_true_value(scores[:, concept], truth[:, concept]):
            own = scores[rows, concept] - scores[rows, concept].mean()
            means = np.bincount(classes[rows], own) / np.bincount(classes[rows]).clip(min=1)
            shifts[rows, concept] = means[classes[rows]]
    return shifts


def leak_sizes(scores: np.ndarray, truth: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(k,) the root mean square of the class's shift, less chance's, over the concept's gap.

    An amount's gap is between the mean scores of its higher and its lower values.
    """

    def size(score: np.ndarray, true: np.ndarray) -> float:
        strata = _by_true_value(score, true)
        if len(strata) < 2:
            return np.nan
        sides = sides_of(np.where(np.isnan(score), np.nan, true)[:, None])[:, 0]
        gap = abs(score[sides == 1].mean() - score[sides == 0].mean())
        explained, _ = _beyond_chance(score, strata, classes)
        return float(share(np.sqrt(explained / sum(map(len, strata))), gap))

    return np.array(list(map(size, scores.T, truth.T)))


def rank_shares(residuals: np.ndarray, truth: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(k,) the share of each column of `residual_ranks` that the class explains, beyond chance."""
    pairs = zip(residuals.T, truth.T, strict=True)
    sums = [_beyond_chance(own, _by_true_value(own, true), classes) for own, true in pairs]
    return np.nan_to_num(share(*np.transpose(sums)))


def confusions(residuals: np.ndarray, truth: np.ndarray, most: int = 2) -> list[list[int]]:
    """For each score, the other concepts that raise it most, with its own truth held equal."""
    ranks = np.nan_to_num(residuals)
    known = ~np.isnan(residuals)
    others = np.nan_to_num(truth - share(np.nansum(truth, axis=0), (~np.isnan(truth)).sum(axis=0)))
    ranks, others = (np.nan_to_num(share(v, np.linalg.norm(v, axis=0))) for v in (ranks, others))
    # Four standard errors, since each score is tried against every concept.
    floors = np.maximum(_CONFUSING, 4 / np.sqrt(known.sum(axis=0).clip(min=1)))
    blocks = (ranks[:, start : start + 256].T @ others for start in range(0, len(floors), 256))
    found = []
    for row, floor in zip((row for block in blocks for row in block.round(9)), floors, strict=True):
        raising = np.flatnonzero(row >= floor)
        found.append(raising[np.argsort(-row[raising], kind="stable")[:most]].tolist())
    return found


def _by_true_value(score: np.ndarray, truth: np.ndarray) -> list[np.ndarray]:
    """From the lowest value to the highest. Amounts that are very near count as one."""
    levels = np.where(np.isnan(score), np.nan, levels_of(truth[:, None])[:, 0])
    return [np.flatnonzero(levels == level) for level in np.unique(levels[~np.isnan(levels)])]


def _beyond_chance(
    score: np.ndarray, strata: list[np.ndarray], classes: np.ndarray
) -> tuple[float, float]:
    """The sum of squares between classes within `strata`, less chance's; and the whole sum."""
    explained = 0.0
    total = 0.0
    for rows in strata:
        own = score[rows] - score[rows].mean()
        sizes = np.bincount(classes[rows])
        between = np.sum(np.bincount(classes[rows], own) ** 2 / sizes.clip(min=1))
        count = np.count_nonzero(sizes)
        if len(rows) > count:
            explained += between - (own @ own - between) * (count - 1) / (len(rows) - count)
            total += own @ own
    return max(0.0, explained), total
