"""Matrix products with few rows, a tile at a time in registers.

BLAS copies the large matrix into its own layout at every call, which for a dozen rows takes longer
than the arithmetic. Here it is laid out once, as panels.
"""

from typing import Any

import numpy as np

from cbmlab.solvers.lanes import item, load, load_line, store, zeros_like
from cbmlab.solvers.runtime import aligned_zeros, kernel, kernel_part

TALL, DOUBLES, SINGLES = 4, 8, 16  # a tile's rows, and its columns in each precision


def as_panels(matrix: np.ndarray, dtype: type) -> np.ndarray:
    """(panels, rows, a tile's columns), padded with zeros. A tile then reads memory in order."""
    size = SINGLES if dtype is np.float32 else DOUBLES
    rows, columns = matrix.shape
    whole, rest = divmod(columns, size)
    panels = aligned_zeros((whole + (rest > 0), rows, size), dtype)
    panels[:whole] = matrix[:, : whole * size].reshape(rows, whole, size).swapaxes(0, 1)
    panels[whole:, :, :rest] = matrix[:, whole * size :]
    return panels


def product(left: np.ndarray, panels: np.ndarray, columns: int) -> np.ndarray:
    """`left` times the corner of the panels' matrix that has so many columns."""
    count, depth = left.shape
    size = panels.shape[2]
    transposed = np.zeros((depth, count + -count % TALL), panels.dtype)
    transposed[:, :count] = left.T
    found = np.empty((transposed.shape[1], columns + -columns % size), panels.dtype)
    _multiply(transposed, panels, found)
    return np.ascontiguousarray(found[:count, :columns])


@kernel
def _multiply(transposed: np.ndarray, panels: np.ndarray, found: np.ndarray) -> None:
    fill_product(transposed, len(found), panels, found)


@kernel_part
def fill_product(transposed: np.ndarray, count: int, panels: np.ndarray, found: np.ndarray) -> None:
    """The first `count` rows of `found`, and the rest of their last tile."""
    size = panels.shape[2]
    for panel in range(found.shape[1] // size):
        for first in range(0, count, TALL):
            rows = tile(transposed, first, panels[panel], 0, len(transposed))
            for place in range(TALL):
                store(found, (first + place, panel * size), rows[place])


@kernel_part
def tile(left: np.ndarray, i: int, right: np.ndarray, j: int, depth: int) -> Any:
    """The tile at (i, j) of `left[:depth].T @ right[:depth]`, as four rows of lanes."""
    a = b = c = d = zeros_like(load_line(right, (0, 0)))
    for t in range(depth):
        values, factors = load_line(right, (t, j)), load(left, (t, i), TALL)
        a += values * item(factors, 0)
        b += values * item(factors, 1)
        c += values * item(factors, 2)
        d += values * item(factors, 3)
    return a, b, c, d
