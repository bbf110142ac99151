"""A regression tree of depth 3 on packed residuals, with the thresholds of an exact search.

A histogram only locates a split: the rows of the two bins around it are then walked in order,
because a threshold that is off by part of a bin would hand the leftover errors, and their
importance, to other features. Tied features share the credit, as they do on average in
scikit-learn.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uintp

from cbmlab.solvers.histograms import (
    BINS,
    CELLS,
    COUNT,
    LANES,
    Listed,
    Table,
    fill,
    new_histograms,
)
from cbmlab.solvers.lanes import (
    as_bits,
    convert,
    item,
    load,
    lowest_bit,
    store,
    view,
    where,
    zeros_like,
)
from cbmlab.solvers.runtime import aligned_zeros, kernel_part

SPLITS, NODES = 7, 15  # numbered as a heap: node i has children 2i + 1 and 2i + 2
RUN = 64  # rows whose nodes are compared at once; a table's rows are padded to whole runs
_WORTH_REFINING = 0.8  # share of the best binned gain
_TIE = 1e-12
_ALL_LEFT = np.iinfo(np.int32).max


class Tree(NamedTuple):
    """The last tree that was grown, and room for the next."""

    nodes: np.ndarray  # (all rows,) where each is
    sums: np.ndarray  # by node, packed
    promise: np.ndarray  # the bits of the most that each listed feature could gain at any node
    histograms: np.ndarray  # by node that splits
    located: np.ndarray  # by such node and listed feature: see `_locate`
    rows: np.ndarray  # of one node
    cells: np.ndarray  # for `fill`
    lefts: np.ndarray  # packed sums, up to each row of a bin
    tied: np.ndarray  # features


def new_tree(table: Table) -> Tree:
    k, n = table.order.shape
    histograms = new_histograms(table, SPLITS)
    return Tree(
        nodes=np.zeros(table.ranks.shape[1], np.int8),
        sums=np.zeros(NODES, np.int64),
        promise=np.zeros(k, np.int32),
        histograms=histograms,
        located=np.zeros((SPLITS, histograms.shape[1] * LANES), np.int32),
        rows=np.zeros(n + RUN, np.uint32),
        cells=aligned_zeros((CELLS,), np.int64),
        lefts=np.zeros(n + LANES, np.int64),
        tied=np.zeros(k, np.int64),
    )


@kernel_part
def grow(
    table: Table,
    listed: Listed,
    root: np.ndarray,
    packed: np.ndarray,
    unit: float,
    tree: Tree,
    gains: np.ndarray,
    splits: int,
) -> None:
    """Split so many nodes, and credit each to `gains`. `root` is the histogram of all rows."""
    nodes, sums = tree.nodes, tree.sums
    for row in range(len(nodes)):
        nodes[row] = 0
    for slot in range(len(tree.promise)):
        tree.promise[slot] = 0
    sums[0] = root[0, root.shape[1] - LANES]
    for group in range(len(listed.words)):
        _locate(root[group], sums[0], tree.located[0], group)

    for node in range(splits):
        whole, histogram = sums[node], tree.histograms[node] if node else root
        feature, threshold, left = _split(table, listed, histogram, packed, unit, tree, node, gains)
        _descend(nodes, node, table.ranks[feature], threshold)
        sums[2 * node + 1], sums[2 * node + 2] = left, whole - left
        if 2 * node + 1 < splits:
            small = 2 * node + 1 + (2 * (left & COUNT) > (whole & COUNT))
            large = 4 * node + 3 - small
            rows = tree.rows[: _find_rows(nodes, small, len(packed), tree.rows)]
            for group in range(len(listed.words)):  # all at once, while it is in the fastest cache
                part, rest = tree.histograms[small, group], tree.histograms[large, group]
                fill(part, listed.words[group], packed, rows, tree.cells)
                for cell in range(0, len(part), LANES):
                    both = load(histogram, (group, cell), LANES)
                    store(rest, cell, both - load(part, cell, LANES))
                _locate(part, sums[small], tree.located[small], group)
                _locate(rest, sums[large], tree.located[large], group)


@kernel_part
def _descend(nodes: np.ndarray, node: int, ranks: np.ndarray, threshold: int) -> None:
    for row in range(0, len(nodes), RUN):
        own = load(nodes, row, RUN)
        left = zeros_like(own) + (2 * node + 1)
        children = where(load(ranks, row, RUN) > threshold, left + 1, left)
        store(nodes, row, where(own == node, children, own))


@kernel_part
def _find_rows(nodes: np.ndarray, node: int, n: int, rows: np.ndarray) -> int:
    """List the node's rows among the first `n`, and count them."""
    found = 0
    for first in range(0, n, RUN):
        bits = as_bits(load(nodes, first, RUN) == node)
        while bits:
            rows[uintp(found)] = uintp(first) + lowest_bit(bits)
            bits &= bits - uintp(1)
            found += 1
    while found and rows[found - 1] >= n:
        found -= 1
    return found


@kernel_part
def _locate(histogram: np.ndarray, total: int, located: np.ndarray, group: int) -> None:
    """The best split between bins, for each feature of a group: its rough gain, whose last six
    bits give way to the bin, counted from the end.
    """
    best = zeros_like(load(located, 0, LANES))
    from_end = best + BINS
    node = _summary(total)
    for bin_ in range(len(histogram) // LANES - 1 if (total & COUNT) > 1 else 0):
        left = load(histogram, bin_ * LANES, LANES)
        from_end -= 1
        best = max(best, (_rough_gains(left, node) & -BINS) | from_end)
    store(located, group * LANES, best)


@kernel_part
def _summary(total: int) -> tuple[int, int, float]:
    """A node's size, and its mean residual as a whole number and a rest."""
    size = max(total & COUNT, 1)
    mean = (total >> 32) / size
    return size, int(mean), mean - int(mean)


@kernel_part
def _rough_gains(lefts: Any, node: tuple[int, int, float]) -> Any:
    """Lanes of `_gain` over the node's size, in single precision. They are given as bits, which
    sort as positive floats do.
    """
    size, mean, rest = node
    counts = convert(lefts, np.int32)
    sizes = convert(counts, np.float32)
    gaps = convert(convert(lefts >> 32, np.int32) - counts * mean, np.float32) - sizes * rest
    products = sizes * (zeros_like(sizes) + size - sizes)
    return view(gaps * gaps * products / (products * products + 1e-9), np.int32)


@kernel_part
def _split(
    table: Table,
    listed: Listed,
    histogram: np.ndarray,
    packed: np.ndarray,
    unit: float,
    tree: Tree,
    node: int,
    gains: np.ndarray,
) -> tuple[int, int, int]:
    """Credit the best split to `gains`; return its feature, top left rank and left sum."""
    total, located, features = tree.sums[node], tree.located[node], listed.features
    size = np.float32(total & COUNT)
    top = np.int32(0)
    for slot in range(len(features)):
        bits = np.int32(np.int32(located[slot]) & -BINS)
        top = max(top, bits)
        promised = np.float32(bits.view(np.float32) * size)
        tree.promise[slot] = max(tree.promise[slot], promised.view(np.int32))
    worth_refining = np.float32(_WORTH_REFINING * np.int32(top).view(np.float32))
    if worth_refining * size < 1:  # less than the rounding of the residuals
        return 0, _ALL_LEFT, total

    best, chosen, count = -1.0, (0, 0, 0), 0
    for slot in range(len(features)):
        if located[slot] >= worth_refining.view(np.int32):
            bins = histogram[slot // LANES, slot % LANES :]
            before = BINS - 1 - located[slot] % BINS
            feature = features[slot]
            gain, end, left = _refine(table, feature, bins, before, packed, tree, node)
            if gain > best * (1 + _TIE):
                best, chosen, count = gain, (feature, end, left), 0
            if gain >= best * (1 - _TIE):
                tree.tied[count] = feature
                count += 1
    for index in range(count):
        gains[tree.tied[index]] += best * unit * unit / count
    feature, end, left = chosen
    return feature, table.rising[feature, end - 1], left


@kernel_part
def _refine(
    table: Table,
    feature: int,
    bins: np.ndarray,
    before: int,
    packed: np.ndarray,
    tree: Tree,
    node: int,
) -> tuple[float, int, int]:
    """The best exact split in the bin `before` and the next that has rows: its gain, where its
    left side ends in `order`, and that side's sum. Every eighth of `bins` is this feature's.
    """
    order, rising, starts = table.order[feature], table.rising[feature], table.starts[feature]
    total, nodes, lefts = tree.sums[node], tree.nodes, tree.lefts
    between = bins[before * LANES]
    best, best_end, best_left = _gain(between, total), np.int64(starts[before + 1]), between
    after = before + 1
    while bins[after * LANES] == between and ((total - between) & COUNT) > 1:
        after += 1

    for bin_ in (before, after):
        left = bins[(bin_ - 1) * LANES] if bin_ else 0
        if ((bins[bin_ * LANES] - left) & COUNT) < 2:
            continue
        start, end = np.int64(starts[bin_]), np.int64(starts[bin_ + 1])
        if rising[start] == rising[end - 1]:
            continue
        rows = order[start:end]
        for place in range(len(rows)):
            left += packed[rows[place]] * (nodes[rows[place]] == np.int8(node))
            lefts[place] = left
        place = _best_cut(lefts, rising[start:], len(rows), total)
        if place >= 0 and _gain(lefts[place], total) > best * (1 + _TIE):
            best, best_end, best_left = _gain(lefts[place], total), start + place + 1, lefts[place]
    return best, int(best_end), best_left


@kernel_part
def _best_cut(lefts: np.ndarray, rising: np.ndarray, count: int, total: int) -> int:
    """Which of `count` rows, with these sums up to each, to cut after; or -1 if none gains."""
    node = _summary(total)
    store(lefts, count, zeros_like(load(lefts, 0, LANES)))
    best = zeros_like(load(rising, 0, LANES))
    firsts = best
    for first in range(0, count, LANES):
        is_tied = load(rising, first, LANES) == load(rising, first + 1, LANES)
        gains = where(is_tied, 0, _rough_gains(load(lefts, first, LANES), node))
        firsts = where(gains > best, first, firsts)
        best = max(best, gains)
    top, place = 0, -1
    for lane in range(LANES):
        gain, own = item(best, lane), item(firsts, lane) + lane
        if gain > top or (gain == top and own < place):
            top, place = gain, own
    return place


@kernel_part
def _gain(left: int, total: int) -> float:
    """The fall in squared error when the packed sum `total` loses `left`."""
    size, n_left = np.float64(np.int32(total)), np.float64(np.int32(left))
    gap = np.float64(np.int32(left >> 32)) * size - np.float64(np.int32(total >> 32)) * n_left
    return gap * gap / max(n_left * (size - n_left) * size, 1.0)
