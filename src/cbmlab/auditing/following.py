"""How far scores move, as a share of the distance between their present and absent levels.

The locality test's swaps and a data set's own edited pairs are both scored with this.
"""

from dataclasses import dataclass

import numpy as np

from cbmlab.auditing.ratios import Bootstrap, divided
from cbmlab.data.levels import sides_of

_FEWEST_ROWS = 4  # with a concept, without it, and edited


@dataclass(frozen=True, eq=False)
class Levels:
    """Of an amount, present and absent are its higher and its lower half."""

    bootstrap: Bootstrap
    gaps: np.ndarray  # (1 + resamples, k): the mean score where present, less that where absent
    steps: np.ndarray  # (k,) the same of the truth, which is 1 for a yes or no
    fewest: np.ndarray  # (k,) rows on the rarer side

    @classmethod
    def of(cls, scores: np.ndarray, truth: np.ndarray, bootstrap: Bootstrap) -> "Levels":
        """Both are (n, k), for the bootstrap's rows."""
        sides = sides_of(truth)

        def gaps(values: np.ndarray) -> np.ndarray:
            present = bootstrap.means(np.where(sides == 1, values, np.nan))
            return present - bootstrap.means(np.where(sides == 0, values, np.nan))

        fewest = np.minimum((sides == 1).sum(axis=0), (sides == 0).sum(axis=0))
        steps = np.nan_to_num(gaps(truth)[0], nan=1)
        return cls(bootstrap, np.nan_to_num(gaps(scores)), steps, fewest)

    def shares(self, moves: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """(1 + resamples, k + 1): each concept's share, then that of all together.

        Both are (n, k): each row's sum of moves, and how many gaps those would cover in full.
        """
        moved = self.bootstrap.sums(moves)
        distance = self.bootstrap.sums(counts) * self.gaps
        moved = np.column_stack([moved, moved.sum(axis=1)])
        distance = np.column_stack([distance, distance.sum(axis=1)])
        distance[distance == 0] = np.nan
        # A share of a distance that may be none would be any number at all.
        is_told_apart = self.bootstrap.interval(distance)[0] > 0
        # The bootstrap cannot see the doubt in a mean of one or two rows.
        fewest = np.minimum(self.fewest, (counts > 0).sum(axis=0))
        is_enough = np.append(fewest, counts.any(axis=1).sum()) >= _FEWEST_ROWS
        return np.where(is_told_apart & is_enough, divided(moved, distance), np.nan)
