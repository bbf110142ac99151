"""Which rows are one case: a subject's rows, copies of each other, an original and its edits.

A case stays on one side of every split that cbmlab draws, and counts once as evidence. Where a
given split divides one, its test rows don't judge the model.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from cbmlab.data.splits import codes_of
from cbmlab.errors import InputError, counted


class Ties(NamedTuple):
    """Each is (n,) values that rows which belong together share, or None."""

    subjects: np.ndarray | None = None
    copies: np.ndarray | None = None
    families: np.ndarray | None = None  # of an original and its edits


def cases_of(*ties: np.ndarray | None) -> np.ndarray | None:
    """(n,) values that a case's rows share. None if every row is a case of its own."""
    given = [tie for tie in ties if tie is not None]
    return reduce(_joined, given) if given else None


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    n = len(first)
    of_first = codes_of(first)
    return codes_of(linked(2 * n, of_first, n + codes_of(second))[of_first])


def linked(n: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n,) numbers from 0, shared by the items that pairs link, directly or through others."""
    links = scipy.sparse.coo_array((np.ones(len(first)), (first, second)), shape=(n, n))
    return np.asarray(
        scipy.sparse.csgraph.connected_components(links, directed=False)[1], dtype=int
    )


def in_cases_of(rows: np.ndarray, cases: np.ndarray | None) -> np.ndarray:
    """A mask, widened to all the rows of the cases that it touches."""
    if cases is None:
        return rows
    codes = codes_of(cases)
    return np.isin(codes, codes[rows])


def apart(rows: np.ndarray, cases: np.ndarray | None) -> np.ndarray:
    """A mask, less its rows whose case has a row outside it."""
    return ~in_cases_of(~rows, cases)


def one_of_each(rows: np.ndarray, copies: np.ndarray | None) -> np.ndarray:
    """A mask, less each row that is a copy of an earlier one in it."""
    if copies is None:
        return rows
    return rows & ~pd.DataFrame({"row": rows, "copies": copies}).duplicated().to_numpy()


def count_cases(rows: np.ndarray, cases: np.ndarray | None) -> int:
    return int(rows.sum()) if cases is None else len(set(cases[rows].tolist()))


def describe_unjudged(test: np.ndarray, ties: Ties) -> str | None:
    """What to tell a reader, if the split divides a case. It names nobody."""
    divided = test & ~apart(test, cases_of(*ties))
    if not divided.any():
        return None
    named = zip(("a subject", "a copy", "an original or an edit"), ties, strict=True)
    shared = " or ".join(tie for tie, own in named if (test & ~apart(test, own)).any())
    return (
        f"Not judged: {divided.sum():,} of the {counted(int(test.sum()), 'test row')}, for having "
        f"{shared or 'a case'} among the rows that the model learns from."
    )


def check_some_judged(test: np.ndarray, ties: Ties) -> None:
    if test.any() and not apart(test, cases_of(*ties)).any():
        kin = "copies" if ties.families is None else "copies and edits"
        raise InputError(
            f"{describe_unjudged(test, ties)} Keep each subject, and each image's "
            f"{kin}, on one side of the split. Without a split column, `run` draws such a split."
        )


def check_folds_keep_cases(folds: np.ndarray, cases: np.ndarray | None) -> None:
    if cases is None:
        return
    if divided := int((pd.Series(folds).groupby(cases).nunique() > 1).sum()):
        raise InputError(
            f"The folds divide the rows of {counted(divided, 'subject')}, so each was scored by a "
            "model that had learned from it. Keep a subject's rows, copies and edits in one fold."
        )
