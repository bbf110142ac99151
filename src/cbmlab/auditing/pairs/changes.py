"""What each edit changed, in the truth and in the scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbmlab.data.levels import is_yes_no


@dataclass(frozen=True, eq=False)
class Changes:
    """Of the n rows that judge, p are edits of another among them."""

    scores: np.ndarray  # (n, k)
    truth: np.ndarray  # (n, k)
    originals: np.ndarray  # (n,) positions, or -1
    cases: np.ndarray  # (n,) numbers from 0
    groups: np.ndarray  # (k,) numbers that an exclusive group's concepts share

    @cached_property
    def rows(self) -> np.ndarray:
        """(p,) the edits' positions."""
        return np.flatnonzero(self.originals >= 0)

    def of(self, values: np.ndarray) -> np.ndarray:
        """(p, ...) each edit's value less its original's, from (n, ...)."""
        return np.asarray(values[self.rows] - values[self.originals[self.rows]])

    @cached_property
    def moves(self) -> np.ndarray:
        return self.of(self.scores)

    @cached_property
    def directions(self) -> np.ndarray:
        """(p, k): 1 where the truth rose, -1 where it fell, and 0 where it stayed or is unknown."""
        return np.asarray(np.sign(np.nan_to_num(self.of(self.truth))))

    @cached_property
    def alternatives(self) -> np.ndarray:
        """(k, k): itself, its group, and what edits put in its place and no row has beside it."""
        present = (self.truth == 1).astype(float)
        are_apart = (present.T @ present == 0) & np.outer(*[is_yes_no(self.truth)] * 2)
        are_swapped = (self.directions > 0).T.astype(float) @ (self.directions < 0) > 0
        are_grouped = self.groups[:, None] == self.groups
        return np.asarray(are_grouped | (are_apart & (are_swapped | are_swapped.T)))

    @cached_property
    def own(self) -> np.ndarray:
        """(p, k) mask: the edit changed this concept."""
        return np.asarray((self.directions != 0) & ~np.isnan(self.moves))

    @cached_property
    def spared(self) -> np.ndarray:
        """(p, k) mask: the edit is known to have left this concept, and its alternatives, alone."""
        is_touched = np.abs(self.directions) @ self.alternatives > 0
        return np.asarray((self.of(self.truth) == 0) & ~is_touched & ~np.isnan(self.moves))

    @cached_property
    def foreign(self) -> np.ndarray:
        """(p, k) mask: it spared this concept, and changed another."""
        return np.asarray(self.spared & self.directions.any(axis=1, keepdims=True))

    def count(self, edits: np.ndarray) -> int:
        """How many originals a (p,) mask of edits has. Those of one case count once."""
        return len(np.unique(self.cases[self.rows[edits]]))

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """(n, k) from (p, k), with 0 for the rows that are no edits."""
        spread = np.zeros(self.truth.shape)
        spread[self.rows] = values
        return spread
