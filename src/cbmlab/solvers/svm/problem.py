"""`LinearSVC(C=1, class_weight="balanced")` as one problem for each class, with equal rows merged.

Each class minimises  |w|^2 / 2 + sum_i cost_i * max(0, 1 - sign_i * w.x_i)^2.  As in liblinear,
the intercept is a penalised column of ones, and with more than two classes only a class's own rows
are reweighted.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cbmlab.solvers.rows import merge_equal_rows
from cbmlab.solvers.runtime import in_threads
from cbmlab.solvers.tiles import TALL

TIE = 1e-7  # classes that the columns cannot tell apart go to the first, not to rounding
_BLOCK = 16  # classes that share each pass over the table

# From some classes' numbers: for each width and held-out row, the top decision value and its place.
Solver = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class SvmProblem:
    classes: np.ndarray
    table: np.ndarray  # (distinct rows, 1 + k), with the intercept first
    codes: np.ndarray
    counts: np.ndarray
    balanced: np.ndarray  # the counts, weighted so that classes count alike
    held_columns: np.ndarray  # (1 + k, distinct held-out rows)
    held_merged: np.ndarray

    @classmethod
    def of(cls, fit: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> "SvmProblem":
        classes, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        firsts, merged = merge_equal_rows(fit, codes)
        codes, counts = codes[firsts], np.bincount(merged)
        balanced = counts * (len(labels) / (len(classes) * sizes))[codes]
        held_firsts, held_merged = merge_equal_rows(held_out)
        table = _with_intercept(fit[firsts])
        held_columns = _with_intercept(held_out[held_firsts]).T.copy()
        return cls(classes, table, codes, counts, balanced, held_columns, held_merged)

    def signs_and_costs(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = self.codes == block[:, None]
        costs = np.where(own | (len(self.classes) == 2), self.balanced, self.counts)
        return np.where(own, np.float32(1), np.float32(-1)), costs.astype(np.float32)

    def predictions(self, solve: Solver) -> np.ndarray:
        """(widths, n_held_out) labels."""
        count = len(self.classes)
        if count == 2:
            ((top, _),) = in_threads(solve, [np.array([1])])
            return self.classes[(top > TIE).astype(int)][:, self.held_merged]
        blocks = _blocks(count)
        best, winners = np.array(-np.inf), np.array(0, np.int32)
        for block, (top, place) in zip(blocks, in_threads(solve, blocks), strict=True):
            is_better = top > best + TIE
            best = np.where(is_better, top, best)
            winners = np.where(is_better, block[place], winners)
        return self.classes[winners][:, self.held_merged]


def _blocks(count: int) -> list[np.ndarray]:
    """Of the classes' numbers, in whole tiles. An even number of blocks suits more processors."""
    tiles = np.array_split(np.arange(0, count, TALL), 2 * (1 + count // (2 * _BLOCK)))
    return np.split(np.arange(count, dtype=np.int32), [own[0] for own in tiles[1:] if len(own)])


def _with_intercept(table: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.pad(table, ((0, 0), (1, 0)), constant_values=1))
