"""Per concept: what a score says beyond its own truth, about the class and about other concepts.

Both start from the score's ranks among rows with the same true value, which for an honest score
are noise.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import false_discovery_control

from cbmlab.data.splits import codes_of
from cbmlab.metrics.auc import relative_ranks
from cbmlab.metrics.base import share
from cbmlab.solvers.resampling import count_larger_spreads
from cbmlab.solvers.runtime import in_threads

LEAKY_SIZE, FALSE_DISCOVERY_RATE = 0.15, 0.05
_MOST_SHUFFLED_ROWS = 2000  # a leak of that size is plain long before
_ENOUGH_LARGER = 10
_CONFUSING = 0.2


@dataclass(frozen=True, eq=False)
class ClassLeaks:
    """Each of shape (k,). The numbers are NaN for a concept that was not tested."""

    size: np.ndarray  # the share of rank variance that the class explains, less chance's share
    q_value: np.ndarray  # the permutation test's p, adjusted by Benjamini and Hochberg

    @property
    def leaky(self) -> np.ndarray:
        return (self.size >= LEAKY_SIZE) & (self.q_value <= FALSE_DISCOVERY_RATE)


def residual_ranks(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(n, k) centred ranks among the rows with the same true value; NaN where either is unknown."""

    def column(concept: int) -> np.ndarray:
        score = scores[:, concept]
        ranks = np.full(len(scores), np.nan)
        for value in (0, 1):
            rows = (truth[:, concept] == value) & ~np.isnan(score)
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
) -> ClassLeaks:
    """`classes` are numbers from 0, and `tested` marks the concepts to test."""
    size, q_value = np.full((2, truth.shape[1]), np.nan)
    concepts = np.flatnonzero(tested)
    if not len(concepts):
        return ClassLeaks(size, q_value)
    size[concepts] = [_leak_size(residuals[:, j], truth[:, j], classes) for j in concepts]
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
    return ClassLeaks(size, q_value)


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


def _leak_size(residual: np.ndarray, truth: np.ndarray, classes: np.ndarray) -> float:
    explained = total = by_chance = 0.0
    for value in (0, 1):
        rows = (truth == value) & ~np.isnan(residual)
        if rows.sum() > 1:
            sizes = np.bincount(classes[rows])
            sums = np.bincount(classes[rows], residual[rows])
            variation = float(np.sum(residual[rows] ** 2))
            explained += float(np.sum(sums**2 / sizes.clip(min=1)))
            by_chance += variation * (np.count_nonzero(sizes) - 1) / (rows.sum() - 1)
            total += variation
    room = total - by_chance
    return max(0.0, (explained - by_chance) / room) if room > 1e-9 else 0.0
