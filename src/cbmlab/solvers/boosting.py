"""scikit-learn's default `GradientBoostingClassifier`, for many yes/no targets on one table.

Trees grow from histograms. A histogram only locates a split: the rows of the two bins around it
are then walked in order, because a threshold that is off by part of a bin would hand the
leftover errors, and their importance, to other features.

Residuals are fixed-point integers, packed with the row's count into one word. One addition then
updates a histogram, subtracting a sibling is exact, and features that split equally well tie
exactly. Tied features share the credit, as they do on average in scikit-learn.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import uintp

from cbmlab.solvers.rows import dense_ranks, merge_equal_rows
from cbmlab.solvers.runtime import in_threads, kernel

_TREES, _LEARNING_RATE = 100, 0.1
_SPLITS, _LEAVES = 7, 8  # depth 3, numbered as a heap: node i has children 2i + 1 and 2i + 2
_BINS = 64
_WORTH_REFINING = 0.8  # share of the best binned gain
_LARGEST_STEP = 30.0  # in log odds; keeps the odds finite
_ALL_LEFT = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Boosted:
    importance: np.ndarray  # (n_features, n_targets); a column sums to 1, or is 0 with no split
    predictions: np.ndarray  # (n_held_out, n_targets) bool


class _Features(NamedTuple):
    ranks: np.ndarray  # (k, n)
    order: np.ndarray  # (k, n) rows by rising rank
    starts: np.ndarray  # (k, _BINS + 1) where each bin begins in `order`
    bins: np.ndarray  # (n, k)


def boost(features: np.ndarray, targets: np.ndarray, train: np.ndarray) -> Boosted:
    """Fit each column of `targets` (0, 1, or NaN to skip a row) on the `train` rows."""
    ranks = np.array([dense_ranks(column) for column in features.T], dtype=np.int32)
    fit_ranks = ranks[:, train]
    firsts, merged = merge_equal_rows(fit_ranks.T)
    table = _binned(np.ascontiguousarray(fit_ranks[:, firsts]))
    held_ranks = ranks[:, ~train]
    held_firsts, held_merged = merge_equal_rows(held_ranks.T)
    held_out = np.ascontiguousarray(held_ranks[:, held_firsts])

    def fit(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts = np.bincount(merged, ~np.isnan(target))
        gains, log_odds = _boost(*table, counts, np.bincount(merged, target == 1), held_out)
        return gains / (gains.sum() or 1), log_odds[held_merged] >= 0

    importance, predictions = zip(*in_threads(fit, targets[train].T), strict=True)
    return Boosted(np.column_stack(importance), np.column_stack(predictions))


def _binned(ranks: np.ndarray) -> _Features:
    k, n = ranks.shape
    order = np.argsort(ranks, axis=1, kind="stable").astype(np.uint32)
    # Bins are narrow in the tails, where rare targets and late trees split.
    cuts = (n * np.sin(np.linspace(0, np.pi / 2, _BINS + 1)[1:-1]) ** 2).astype(int)
    starts = np.empty((k, _BINS + 1), dtype=np.int64)
    bins = np.empty((n, k), dtype=np.uint8)
    for feature, rising in enumerate(np.take_along_axis(ranks, order, axis=1)):
        tops = np.unique(rising)[:-1]
        if len(tops) >= _BINS:
            tops = np.unique(rising[cuts])
        bins[:, feature] = np.searchsorted(tops, ranks[feature])
        starts[feature] = np.searchsorted(bins[order[feature], feature], np.arange(_BINS + 1))
    return _Features(ranks, order, starts, bins)


@kernel
def _boost(
    ranks: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    bins: np.ndarray,
    counts: np.ndarray,
    positives: np.ndarray,
    held_out: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's squared-error gain, and the held-out rows' log odds."""
    n, k = bins.shape
    total, total_positive = counts.sum(), positives.sum()
    count_bits = int(np.log2(total)) + 1
    one = 2.0 ** min(62 - 2 * count_bits, 30)
    gains = np.zeros(k)
    prior = total_positive / (total - total_positive)
    odds, held_log_odds = np.full(n, prior), np.full(held_out.shape[1], np.log(prior))

    whole_counts = counts.astype(np.int64)
    full_marks = ((positives * one).astype(np.int64) << count_bits) + whole_counts
    packed, curvature = np.empty(n, np.int64), np.empty(n)
    nodes, held_nodes = np.empty(n, np.uint8), np.empty(held_out.shape[1], np.uint8)
    rows = np.empty(n + 1, np.uint32)
    histograms = np.empty((_SPLITS, k * _BINS), np.int64)
    sums = np.empty(_SPLITS + _LEAVES, np.int64)
    steps = np.empty(_SPLITS + _LEAVES)

    for _ in range(_TREES):
        for row in range(n):
            no = 1 / (1 + odds[row])
            yes = odds[row] * no
            curvature[row] = counts[row] * yes * no
            expected = np.int64(np.int32(yes * one + 0.5)) * whole_counts[row]
            packed[row] = full_marks[row] - (expected << count_bits)
        nodes[:], held_nodes[:] = 0, 0
        sums[0] = packed.sum()
        _fill(histograms[0], bins, packed, rows[: _rows_of(0, nodes, whole_counts, rows)])

        for node in range(_SPLITS):
            feature, threshold, left = _split(
                histograms[node], sums[node], count_bits, node, nodes, packed, ranks, order, starts, gains
            )  # fmt: skip
            _descend(nodes, node, ranks[feature], threshold)
            _descend(held_nodes, node, held_out[feature], threshold)
            sums[2 * node + 1], sums[2 * node + 2] = left, sums[node] - left
            if 2 * node + 1 < _SPLITS:
                mask = (1 << count_bits) - 1
                small = 2 * node + 1 + (2 * (left & mask) > (sums[node] & mask))
                found = _rows_of(small, nodes, whole_counts, rows)
                _fill(histograms[small], bins, packed, rows[:found])
                np.subtract(histograms[node], histograms[small], histograms[4 * node + 3 - small])

        for leaf in range(_SPLITS, _SPLITS + _LEAVES):
            residual = (sums[leaf] >> count_bits) / one
            step = _LEARNING_RATE * residual / _sum_in(leaf, nodes, curvature) if residual else 0
            steps[leaf] = min(max(step, -_LARGEST_STEP), _LARGEST_STEP)
        for row in range(len(held_nodes)):
            held_log_odds[row] += steps[held_nodes[row]]
        factors = np.exp(steps[_SPLITS:])
        for row in range(n):
            odds[row] = min(max(odds[row] * factors[uintp(nodes[row] - _SPLITS)], 1e-100), 1e100)
    return gains, held_log_odds


@kernel
def _fill(histogram: np.ndarray, bins: np.ndarray, packed: np.ndarray, rows: np.ndarray) -> None:
    histogram[:] = 0
    for row in rows:
        value, row_bins = packed[row], bins[row]
        for feature in range(len(row_bins)):
            histogram[uintp(feature * _BINS + row_bins[feature])] += value


@kernel
def _rows_of(node: int, nodes: np.ndarray, counts: np.ndarray, rows: np.ndarray) -> int:
    found = 0
    for row in range(len(nodes)):  # branch-free: a row that isn't wanted is overwritten
        rows[uintp(found)] = row
        found += (nodes[row] == node) & (counts[row] > 0)
    return found


@kernel
def _descend(nodes: np.ndarray, node: int, ranks: np.ndarray, threshold: int) -> None:
    parent, left, limit = np.uint8(node), np.uint8(2 * node + 1), np.int32(threshold)
    for row in range(len(nodes)):
        child = np.uint8(left + (ranks[row] > limit))
        nodes[row] = child if nodes[row] == parent else nodes[row]


@kernel
def _sum_in(node: int, nodes: np.ndarray, values: np.ndarray) -> float:
    total = 0.0
    for row in range(len(nodes)):
        total += values[row] * (nodes[row] == node)
    return total


@kernel
def _gain(left: int, total: int, count_bits: int) -> float:
    """The fall in squared error when the packed sum `total` loses `left`."""
    mask, right = (1 << count_bits) - 1, total - left
    n_left, n_right = float(left & mask), float(right & mask)
    gap = float(left >> count_bits) * n_right - float(right >> count_bits) * n_left
    return gap * gap / max(n_left * n_right * (n_left + n_right), 1.0)


@kernel
def _split(
    histogram: np.ndarray,
    total: int,
    count_bits: int,
    node: int,
    nodes: np.ndarray,
    packed: np.ndarray,
    ranks: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    gains: np.ndarray,
) -> tuple[int, int, int]:
    """Credit the best split to `gains`; return its feature, top left rank and left sum."""
    k, n = ranks.shape
    found, best_bins = np.zeros(k), np.zeros(k, np.int64)
    if total & ((1 << count_bits) - 1) > 1:
        for feature in range(k):
            left, best, best_bin = 0, 0.0, 0
            for bin_ in range(_BINS - 1):
                if starts[feature, bin_ + 1] == n:
                    break
                left += histogram[uintp(feature * _BINS + bin_)]
                gain = _gain(left, total, count_bits)
                best_bin = bin_ if gain > best else best_bin
                best = max(best, gain)
            found[feature], best_bins[feature] = best, best_bin
    worth_refining = _WORTH_REFINING * found.max()
    if worth_refining < 1:  # less than the rounding of the residuals
        return 0, _ALL_LEFT, total

    best, chosen = 0.0, (0, _ALL_LEFT, total)
    for feature in range(k):
        if found[feature] >= worth_refining:
            found[feature], threshold, left = _refine(
                histogram[feature * _BINS : (feature + 1) * _BINS], best_bins[feature], total,
                count_bits, node, nodes, packed, ranks[feature], order[feature], starts[feature],
            )  # fmt: skip
            if found[feature] > best * (1 + 1e-12):
                best, chosen = found[feature], (feature, threshold, left)
    tied = found >= best * (1 - 1e-12)
    gains += tied * (best / tied.sum())
    return chosen


@kernel
def _refine(
    histogram: np.ndarray,
    bin_: int,
    total: int,
    count_bits: int,
    node: int,
    nodes: np.ndarray,
    packed: np.ndarray,
    ranks: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
) -> tuple[float, int, int]:
    """The best exact threshold in the bins on either side of the split after `bin_`."""
    following = bin_ + 1
    while histogram[following] == 0:
        following += 1
    best_left = histogram[: bin_ + 1].sum()
    best, threshold = _gain(best_left, total, count_bits), ranks[order[starts[bin_ + 1] - 1]]
    for side in (bin_, following):
        rows = order[starts[side] : starts[side + 1]]
        if ranks[rows[0]] == ranks[rows[-1]]:
            continue
        left, previous = histogram[:side].sum(), ranks[rows[0]]
        for row in rows:
            if nodes[row] == node:
                gain = _gain(left, total, count_bits)
                if gain > best and ranks[row] != previous:
                    best, threshold, best_left = gain, previous, left
                left += packed[row]
                previous = ranks[row]
    return best, threshold, best_left
