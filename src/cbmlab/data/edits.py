"""Which rows were made by editing which."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cbmlab.data.cases import linked
from cbmlab.data.splits import codes_of

EDIT_OF = "edit_of"
FEWEST_ORIGINALS = 10  # with an edit of a concept, for the pairs to judge it


@dataclass(frozen=True, eq=False)
class Edits:
    """A family is an original with its edits, and their edits. It outlasts a missing original."""

    originals: np.ndarray  # (n,) the position of the row that each was edited from, or -1
    families: np.ndarray  # (n,) numbers that a family's rows share

    @classmethod
    def of(cls, originals: np.ndarray) -> "Edits":
        """From (n,) positions or -1. One of n or more stands for an original that is missing."""
        n = len(originals)
        rows = np.flatnonzero(originals >= 0)
        size = max(n, int(originals.max()) + 1)
        families = linked(size, rows, originals[rows])[:n]
        is_edit = (originals < n) & (originals != np.arange(n))
        return cls(np.where(is_edit, originals, -1), codes_of(families))

    @property
    def circular(self) -> np.ndarray:
        """A mask of the rows whose family has no first row, since its edits form a circle."""
        return ~np.isin(self.families, self.families[self.originals < 0])

    def take(self, rows: np.ndarray) -> "Edits":
        rows = np.arange(len(self.originals))[rows]
        new_place = np.full(len(self.originals) + 1, -1)  # the last answers for -1
        new_place[rows] = np.arange(len(rows))
        originals = new_place[self.originals[rows]]
        return Edits(originals, self.families[rows])

    def column(self, ids: Sequence[str]) -> np.ndarray:
        """The column `edit_of`. Rows that lost the original which they share get a name for it."""
        names = np.array([*ids, ""], dtype=object)[self.originals]
        firsts = np.flatnonzero(self.originals < 0)
        orphans = firsts[pd.Series(self.families[firsts]).duplicated(keep=False)]
        names[orphans] = [f"(missing {code + 1})" for code in codes_of(self.families[orphans])]
        return names


def families_of(edits: Edits | None) -> np.ndarray | None:
    return None if edits is None else edits.families
