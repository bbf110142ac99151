"""scikit-learn's default `GradientBoostingClassifier`, for many yes/no targets on one table.

Trees grow from histograms. A histogram only locates a split: the rows of the two bins around it
are then walked in order, because a threshold that is off by part of a bin would hand the
leftover errors, and their importance, to other features.

Residuals are fixed-point integers, packed with the row's count into one word. One addition then
updates a histogram, subtracting a sibling is exact, and features that split equally well tie
exactly. Tied features share the credit, as they do on average in scikit-learn.

On a wide table only some trees look at every feature. Each of those shortlists the features that
came nearest to a split, for the trees that follow it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import uintp

from cbmlab.solvers.rows import dense_ranks, merge_equal_rows
from cbmlab.solvers.runtime import in_threads, interrupt_flag, kernel

_TREES, _LEARNING_RATE = 100, 0.1
_SPLITS, _NODES = 7, 15  # depth 3, numbered as a heap: node i has children 2i + 1 and 2i + 2
_BINS = 64
MOST_EXACT_FEATURES, _SHORTLIST, _TREES_A_SHORTLIST = 256, 128, 5
_WORTH_REFINING = 0.8  # share of the best binned gain
_LARGEST_STEP = 30.0  # in log odds; keeps the odds finite
_TIE = 1e-12
_ALL_LEFT = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Boosted:
    importance: np.ndarray  # (n_features, n_targets); a column sums to 1, or is 0 with no split
    predictions: np.ndarray  # (n_held_out, n_targets) bool


class _Features(NamedTuple):
    ranks: np.ndarray  # (k, n)
    order: np.ndarray  # (k, n) rows by rising rank
    listed: np.ndarray  # (m,) the features that a tree may split on
    starts: np.ndarray  # (m, _BINS + 1) where each bin begins in `order`
    words: np.ndarray  # (m / 8, n) the bins of eight features in each word, a byte for each


def boost(features: np.ndarray, targets: np.ndarray, train: np.ndarray) -> Boosted:
    """Fit each column of `targets` (0, 1, or NaN to skip a row) on the `train` rows."""
    ranks = np.array(list(in_threads(dense_ranks, features.T)), dtype=np.int32)
    fit_ranks, held_ranks = ranks[:, train], ranks[:, ~train]
    firsts, merged = merge_equal_rows(fit_ranks.T)
    table = _binned(np.ascontiguousarray(fit_ranks[:, firsts]))
    held_firsts, held_merged = merge_equal_rows(held_ranks.T)
    held_out = np.ascontiguousarray(held_ranks[:, held_firsts])
    is_wide = features.shape[1] > MOST_EXACT_FEATURES

    def fit(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts = np.bincount(merged, ~np.isnan(target))
        positives = np.bincount(merged, target == 1)
        gains, log_odds = _boost(table, counts, positives, held_out, is_wide, interrupt_flag())
        return gains / (gains.sum() or 1), log_odds[held_merged] >= 0

    importance, predictions = zip(*in_threads(fit, targets[train].T), strict=True)
    return Boosted(np.column_stack(importance), np.column_stack(predictions))


def _binned(ranks: np.ndarray) -> _Features:
    k, n = ranks.shape
    # Tied rows may come in any order: no split falls between them.
    order = np.argsort(ranks, axis=1).astype(np.uint32)
    # Bins are narrow in the tails, where rare targets and late trees split.
    cuts = (n * np.sin(np.linspace(0, np.pi / 2, _BINS + 1)[1:-1]) ** 2).astype(int)
    starts = np.full((k, _BINS + 1), n)
    words = np.zeros((-(-k // 8), n), dtype=np.uint64)
    for feature, rising in enumerate(np.take_along_axis(ranks, order, axis=1)):
        ends = np.flatnonzero(np.diff(rising)) + 1
        if len(ends) >= _BINS:
            ends = np.unique(np.searchsorted(rising, rising[cuts], side="right"))
        starts[feature, : len(ends) + 1] = 0, *ends
        bins = np.repeat(np.arange(_BINS, dtype=np.uint64), np.diff(starts[feature]))
        words[feature // 8, order[feature]] |= bins << np.uint64(8 * (feature % 8))
    return _Features(ranks, order, np.arange(k), starts, words)


@kernel
def _boost(
    whole_table: _Features,
    counts: np.ndarray,
    positives: np.ndarray,
    held_out: np.ndarray,
    is_wide: bool,
    interrupted: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's squared-error gain, and the held-out rows' log odds."""
    (k, n), n_held = whole_table.ranks.shape, held_out.shape[1]
    table = whole_table
    promise = np.zeros(k)
    total, total_positive = _sum(counts), _sum(positives)
    count_bits = int(np.log2(total)) + 1
    one, mask = 2.0 ** min(62 - 2 * count_bits, 30), (1 << count_bits) - 1
    prior = total_positive / (total - total_positive)
    gains, odds, held_log_odds = np.zeros(k), np.full(n, prior), np.full(n_held, np.log(prior))

    packed, full_marks, weights = (
        np.empty(n, np.int64),
        np.empty(n, np.int64),
        np.empty(n, np.int32),
    )
    every_row, rows = np.empty(n, np.uint32), np.empty(n + 1, np.uint32)
    for row in range(n):
        weights[row], every_row[row] = counts[row], row
        full_marks[row] = (np.int64(positives[row] * one) << count_bits) + weights[row]
    nodes, held_nodes = np.empty(n, np.uint8), np.empty(n_held, np.uint8)
    histograms = np.empty((_SPLITS, len(table.words) * 8 * _BINS), np.int64)
    sums, curvature = np.empty(_NODES, np.int64), np.empty(n)
    steps, factors = np.empty(_NODES), np.empty(_NODES)

    for tree in range(_TREES):
        if interrupted[0]:
            break
        if is_wide and tree % _TREES_A_SHORTLIST == 0:
            table = whole_table
            promise[:] = 0
        elif is_wide and tree % _TREES_A_SHORTLIST == 1:
            table = _shortlisted(whole_table, promise)
        used = len(table.words) * 8 * _BINS
        for row in range(n):
            no = 1 / (1 + odds[row])
            yes = odds[row] * no
            curvature[row] = counts[row] * yes * no
            expected = np.int64(np.int32(yes * one + 0.5)) * weights[row]
            packed[row] = full_marks[row] - (expected << count_bits)
        nodes[:], held_nodes[:] = 0, 0
        _fill(histograms[0, :used], table.words, packed, every_row)
        sums[0] = _sum(histograms[0, :_BINS])

        for node in range(_SPLITS):
            whole = sums[node]
            feature, threshold, left = _split(
                table, histograms[node], whole, count_bits, node, nodes, packed, gains, promise
            )
            _descend(nodes, node, table.ranks[feature], threshold)
            _descend(held_nodes, node, held_out[feature], threshold)
            sums[2 * node + 1], sums[2 * node + 2] = left, whole - left
            if tree == node == 0 and _separates(
                nodes, counts, positives, held_nodes, held_log_odds
            ):
                return gains, held_log_odds
            if 2 * node + 1 < _SPLITS:
                small = 2 * node + 1 + (2 * (left & mask) > (whole & mask))
                _fill(histograms[small, :used], table.words, packed, _rows_of(small, nodes, rows))
                _subtract(
                    histograms[node, :used], histograms[small], histograms[4 * node + 3 - small]
                )

        curvatures = _sum_by_node(nodes, curvature)
        for leaf in range(_SPLITS, _NODES):
            residual = (sums[leaf] >> count_bits) / one
            step = _LEARNING_RATE * residual / max(curvatures[leaf], 1e-150)
            steps[leaf] = min(max(step, -_LARGEST_STEP), _LARGEST_STEP)
            factors[leaf] = np.exp(steps[leaf])
        for row in range(n_held):
            held_log_odds[row] += steps[held_nodes[row]]
        for row in range(n):
            odds[row] = min(max(odds[row] * factors[nodes[row]], 1e-100), 1e100)
    return gains, held_log_odds


@kernel
def _shortlisted(table: _Features, promise: np.ndarray) -> _Features:
    listed = np.sort(np.argsort(-promise, kind="mergesort")[:_SHORTLIST])
    words = np.zeros((_SHORTLIST // 8, table.words.shape[1]), np.uint64)
    for slot, feature in enumerate(listed):
        source, target = table.words[feature // 8], words[slot // 8]
        down, up = np.uint64(8 * (feature % 8)), np.uint64(8 * (slot % 8))
        for row in range(len(source)):
            target[row] |= ((source[row] >> down) & np.uint64(255)) << up
    return _Features(table.ranks, table.order, listed, table.starts[listed], words)


@kernel
def _separates(
    nodes: np.ndarray,
    counts: np.ndarray,
    positives: np.ndarray,
    held_nodes: np.ndarray,
    held_log_odds: np.ndarray,
) -> bool:
    """Whether the first split is perfect. All trees would repeat it, so it sets the log odds."""
    sizes, yes = _sum_by_node(nodes, counts), _sum_by_node(nodes, positives)
    for side in (1, 2):
        if yes[side] == sizes[side] and yes[3 - side] == 0:
            for row in range(len(held_nodes)):
                held_log_odds[row] = 1 if held_nodes[row] == side else -1
            return True
    return False


@kernel
def _fill(histogram: np.ndarray, words: np.ndarray, packed: np.ndarray, rows: np.ndarray) -> None:
    """Eight features at a time, so that their bins stay in the fastest cache."""
    histogram[:] = 0
    for group in range(len(words)):
        part, column = histogram[group * 8 * _BINS :], words[group]
        for row in rows:
            value, word = packed[row], column[row]
            for byte in range(8):
                part[uintp(byte * _BINS) + ((word >> uintp(8 * byte)) & uintp(255))] += value


@kernel
def _subtract(whole: np.ndarray, part: np.ndarray, rest: np.ndarray) -> None:
    for index in range(len(whole)):
        rest[index] = whole[index] - part[index]


@kernel
def _rows_of(node: int, nodes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    found = uintp(0)
    for row in range(len(nodes)):  # branch-free: a row that isn't wanted is overwritten
        rows[found] = row
        found += uintp(nodes[row] == node)
    return rows[:found]


@kernel
def _descend(nodes: np.ndarray, node: int, ranks: np.ndarray, threshold: int) -> None:
    parent, limit = np.uint8(node), np.int32(threshold)
    for row in range(len(nodes)):  # arithmetic, which vectorises where a choice doesn't
        nodes[row] += np.uint8(nodes[row] == parent) * np.uint8(parent + 1 + (ranks[row] > limit))


@kernel
def _sum(values: np.ndarray) -> float:
    total = 0
    for index in range(len(values)):
        total += values[index]
    return total


@kernel
def _sum_by_node(nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
    totals = np.zeros(4 * _NODES)  # four sets, so that neighbouring rows don't wait for each other
    for row in range(len(nodes)):
        totals[uintp((row & 3) * _NODES + nodes[row])] += values[row]
    for index in range(_NODES, 4 * _NODES):
        totals[index % _NODES] += totals[index]
    return totals


@kernel
def _gain(left: int, total: int, count_bits: int) -> float:
    """The fall in squared error when the packed sum `total` loses `left`."""
    mask, right = (1 << count_bits) - 1, total - left
    n_left, n_right = float(left & mask), float(right & mask)
    gap = float(left >> count_bits) * n_right - float(right >> count_bits) * n_left
    return gap * gap / max(n_left * n_right * (n_left + n_right), 1.0)


@kernel
def _binned_gains(
    starts: np.ndarray, histogram: np.ndarray, total: int, count_bits: int
) -> np.ndarray:
    """Each feature's best `_gain` between bins, roughly: single precision only shortlists."""
    mask, n = (1 << count_bits) - 1, starts[0, _BINS]
    size, found = total & mask, np.zeros(len(starts))
    if size < 2:
        return found
    centre = (total >> count_bits) // size
    gaps, sizes = np.empty(_BINS, np.float32), np.empty(_BINS, np.float32)
    whole, drift = np.float32(size), np.float32((total >> count_bits) / size - centre)
    for feature in range(len(starts)):
        bins, left = 2 if starts[feature, 2] == n else _BINS, 0
        for bin_ in range(bins):
            left += histogram[uintp(feature * _BINS + bin_)]
            gaps[bin_], sizes[bin_] = (left >> count_bits) - centre * (left & mask), left & mask
        best = np.int32(0)
        for bin_ in range(bins):
            gap, product = gaps[bin_] - drift * sizes[bin_], sizes[bin_] * (whole - sizes[bin_])
            gain = np.float32(gap * gap / (product + np.float32(1e-9)) * np.float32(product > 0))
            best = max(best, gain.view(np.int32))  # the bits of positive floats sort as they do
        found[feature] = np.int32(best).view(np.float32) * whole
    return found


@kernel
def _split(
    table: _Features,
    histogram: np.ndarray,
    total: int,
    count_bits: int,
    node: int,
    nodes: np.ndarray,
    packed: np.ndarray,
    gains: np.ndarray,
    promise: np.ndarray,
) -> tuple[int, int, int]:
    """Credit the best split to `gains`; return its feature, top left rank and left sum.

    `promise` keeps the most that each feature could have gained at any node.
    """
    found, worth_refining = _binned_gains(table.starts, histogram, total, count_bits), 0.0
    for slot, gain in enumerate(found):
        promise[table.listed[slot]] = max(promise[table.listed[slot]], gain)
        worth_refining = max(worth_refining, _WORTH_REFINING * gain)
    best, chosen = 0.0, (0, _ALL_LEFT, total)
    if worth_refining < 1:  # less than the rounding of the residuals
        return chosen
    for slot in range(len(found)):
        if found[slot] >= worth_refining:
            own = histogram[slot * _BINS : (slot + 1) * _BINS]
            found[slot], threshold, left = _refine(
                table, slot, own, total, count_bits, node, nodes, packed
            )
            if found[slot] > best * (1 + _TIE):
                best, chosen = found[slot], (table.listed[slot], threshold, left)
    ties = 0
    for gain in found:
        ties += gain >= best * (1 - _TIE)
    for slot in range(len(found)):
        gains[table.listed[slot]] += (found[slot] >= best * (1 - _TIE)) * best / ties
    return chosen


@kernel
def _refine(
    table: _Features,
    slot: int,
    histogram: np.ndarray,
    total: int,
    count_bits: int,
    node: int,
    nodes: np.ndarray,
    packed: np.ndarray,
) -> tuple[float, int, int]:
    """The best exact threshold in the bins on either side of the best split between bins."""
    feature = table.listed[slot]
    ranks, order, starts = table.ranks[feature], table.order[feature], table.starts[slot]
    best, best_left, before, left = 0.0, 0, 0, 0
    for bin_ in range(_BINS):
        left += histogram[bin_]
        gain = _gain(left, total, count_bits)
        if gain > best:
            best, best_left, before = gain, left, bin_
    after, threshold = before + 1, ranks[order[starts[before + 1] - 1]]
    while histogram[after] == 0:
        after += 1

    for bin_, left in ((before, best_left - histogram[before]), (after, best_left)):
        rows = order[starts[bin_] : starts[bin_ + 1]]
        previous = ranks[rows[0]]
        if previous == ranks[rows[-1]]:
            continue
        for row in rows:
            if nodes[row] == node:
                gain = _gain(left, total, count_bits)
                if gain > best and ranks[row] != previous:
                    best, threshold, best_left = gain, previous, left
                left += packed[row]
                previous = ranks[row]
    return best, threshold, best_left
