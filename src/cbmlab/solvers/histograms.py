"""A table's features in bins, and cumulative histograms of the rows' residuals over those.

A residual is a fixed-point integer, packed above its row's count in one word. One addition then
updates a histogram, subtracting a sibling is exact, and features that split equally well tie
exactly. A histogram is (groups of features, bins * LANES), with a bin's features side by side.
"""

from typing import NamedTuple

import numpy as np
from numba import uintp

from cbmlab.solvers.lanes import load, store, zeros_like
from cbmlab.solvers.runtime import aligned_zeros, kernel_part

BINS = 64
LANES = 8  # features in a group, and targets in a batch
COUNT = 2**32 - 1  # the mask for a packed word's count
CELLS = BINS * LANES  # of a group
_HALF = LANES // 2
_FIRST_BINS = 0x0302010003020100  # as a word of `Listed`


class Table(NamedTuple):
    ranks: np.ndarray  # (k, all rows), of which the first n are fitted on
    order: np.ndarray  # (k, n) rows by rising rank
    rising: np.ndarray  # their ranks, and padding
    starts: np.ndarray  # (k, bins + 1) where each bin begins in `order`


class Listed(NamedTuple):
    """The features that a tree may split on."""

    features: np.ndarray
    words: np.ndarray  # (groups, n), with a byte for each feature: see `_cell`


def binned(ranks: np.ndarray, n: int) -> tuple[Table, Listed]:
    """By the first `n` rows."""
    k = len(ranks)
    # Tied rows may come in any order: no split falls between them.
    order = np.argsort(ranks[:, :n], axis=1).astype(np.uint32)
    rising = np.take_along_axis(ranks, order, axis=1)
    # Bins are narrow in the tails, where rare targets and late trees split.
    cuts = (n * np.sin(np.linspace(0, np.pi / 2, BINS + 1)[1:-1]) ** 2).astype(int)
    starts = np.full((k, BINS + 1), n, dtype=np.uint32)
    starts[:, 0] = 0
    words = np.full((-(-k // LANES), n), _FIRST_BINS, dtype=np.uint64)
    for feature, own in enumerate(rising):
        ends = np.flatnonzero(np.diff(own)) + 1
        if len(ends) >= BINS:
            ends = np.unique(np.searchsorted(own, own[cuts], side="right"))
        starts[feature, 1 : len(ends) + 1] = ends
        codes = (_HALF * np.arange(BINS)).astype(np.uint64) << np.uint64(8 * (feature % LANES))
        words[feature // LANES, order[feature]] |= np.repeat(codes, np.diff(starts[feature]))
    bins = (starts < n).sum(axis=1).max()
    table = Table(ranks, order, np.pad(rising, ((0, 0), (0, LANES))), starts[:, : bins + 1].copy())
    return table, Listed(np.arange(k), words)


def new_histograms(table: Table, count: int) -> np.ndarray:
    k, edges = table.starts.shape
    return aligned_zeros((count, -(-k // LANES), (edges - 1) * LANES), np.int64)


@kernel_part
def copy_feature(every: Listed, feature: int, shortlist: Listed, slot: int) -> None:
    shortlist.features[slot] = feature
    source, copy = every.words[feature // LANES], shortlist.words[slot // LANES]
    down, up = uintp(8 * (feature % LANES)), uintp(8 * (slot % LANES))
    others = ~(uintp(255) << up)
    for row in range(len(source)):
        code = ((source[row] >> down) & uintp(256 - _HALF)) | uintp(slot % _HALF)
        copy[row] = (copy[row] & others) | (code << up)


@kernel_part
def _cell(word: np.uintp, place: int) -> np.uintp:
    """A byte is 4 * bin + place % 4, so that it indexes half a group's cells as it stands."""
    return ((word >> uintp(8 * place)) & uintp(255)) + uintp(place // _HALF * BINS * _HALF)


@kernel_part
def fill(
    histogram: np.ndarray,
    words: np.ndarray,
    packed: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
) -> None:
    """One group's part of a histogram. `cells` is all 0, before and after."""
    for index in range(len(rows)):
        row = rows[index]
        value, word = packed[row], words[row]
        for place in range(LANES):
            cells[_cell(word, place)] += value
    zeros = first = second = zeros_like(load(cells, 0, _HALF))
    for bin_ in range(len(histogram) // LANES):
        first += load(cells, bin_ * _HALF, _HALF)
        second += load(cells, (BINS + bin_) * _HALF, _HALF)
        store(histogram, bin_ * LANES, first)
        store(histogram, bin_ * LANES + _HALF, second)
        store(cells, bin_ * _HALF, zeros)
        store(cells, (BINS + bin_) * _HALF, zeros)


@kernel_part
def fill_roots(
    roots: np.ndarray, words: np.ndarray, halves: np.ndarray, shift: int, cells: np.ndarray
) -> None:
    """Several targets' histograms of all rows, with one vector addition for a row and a feature.

    `halves`, (n, LANES), holds the half of each target's packed word that begins at the bit
    `shift`. The counts must be filled in first. `cells` is all 0, before and after.
    """
    for group in range(len(words)):
        own = words[group]
        for row in range(len(halves)):
            values, word = load(halves, (row, 0), LANES), own[row]
            for place in range(LANES):
                at = _cell(word, place) * uintp(LANES)
                store(cells, at, load(cells, at, LANES) + values)
        for place in range(LANES):
            totals = zeros_like(load(cells, 0, LANES))
            for bin_ in range(roots.shape[2] // LANES):
                at = _cell(uintp(_FIRST_BINS), place) + uintp(bin_ * _HALF)
                totals += load(cells, at * uintp(LANES), LANES)
                store(cells, at * uintp(LANES), totals)
        for target in range(len(roots)):
            root = roots[target, group]
            for bin_ in range(len(root) // LANES):
                for place in range(LANES):
                    at = _cell(uintp(_FIRST_BINS), place) + uintp(bin_ * _HALF)
                    total = np.int64(cells[at * uintp(LANES) + uintp(target)])
                    at = uintp(bin_ * LANES + place)
                    root[at] = (root[at] & COUNT) + (total << shift)
        for index in range(len(cells)):
            cells[index] = 0
