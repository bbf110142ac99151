"""Distances between the rows that lie near each other, without comparing all with all."""

from collections.abc import Iterator

import numpy as np

_LEAF_ROWS = 384  # at most
_ALL_PAIRS_UP_TO = 3000  # rows


def neighbourhoods(vectors: np.ndarray, trees: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Sets of m rows, each with its (m, m) squared distances, which are infinite on the diagonal.

    They are the leaves of random projection trees, so near rows meet in some of them. A small
    table is one set.
    """
    n = len(vectors)
    rng = np.random.default_rng(0)
    depth = 0 if n <= _ALL_PAIRS_UP_TO else int(np.ceil(np.log2(n / _LEAF_ROWS)))
    for _ in range(trees if depth else 1):
        ends = vectors[rng.integers(n, size=(2, depth))]
        directions = ends[0].astype(np.float32) - ends[1]
        blocks = np.array_split(vectors, max(1, n // _ALL_PAIRS_UP_TO))
        heights = np.hstack([directions @ block.T for block in blocks])
        for rows in _leaves(np.arange(n), heights):
            yield rows, _squared_distances(vectors[rows].astype(np.float32, copy=False))


def _leaves(rows: np.ndarray, heights: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the rows at the median of each of `heights` in turn."""
    if not len(heights):
        yield rows
        return
    half = len(rows) // 2
    order = rows[np.argpartition(heights[0, rows], half)]
    yield from _leaves(order[:half], heights[1:])
    yield from _leaves(order[half:], heights[1:])


def _squared_distances(vectors: np.ndarray) -> np.ndarray:
    distances = vectors @ vectors.T
    lengths = distances.diagonal().copy()
    distances *= -2
    distances += lengths
    distances += lengths[:, None]
    np.fill_diagonal(distances, np.inf)
    return distances
