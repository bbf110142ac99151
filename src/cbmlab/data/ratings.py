"""Several readers' labels for each row, as an array of (n, readers, k) with NaN for unknown."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cbmlab.data.kinds import ConceptKind


def by_reader(values: np.ndarray, rows: np.ndarray, raters: np.ndarray, n: int) -> np.ndarray:
    """From (ratings, k). A row's readers come first, so a place is not always the same person."""
    order = np.lexsort((pd.factorize(raters, sort=True)[0], rows))
    places = pd.Series(rows[order]).groupby(rows[order]).cumcount().to_numpy()
    ratings = np.full((n, places.max(initial=0) + 1, values.shape[1]), np.nan)
    ratings[rows[order], places] = values[order]
    return ratings


def mean_rating(ratings: np.ndarray) -> np.ndarray:
    """(n, k). Learning from it is learning from every reader's label."""
    counts = (~np.isnan(ratings)).sum(axis=1)
    return np.asarray(np.nansum(ratings, axis=1) / np.where(counts > 0, counts, np.nan)).round(12)


def consensus(ratings: np.ndarray, kinds: Sequence[ConceptKind]) -> np.ndarray:
    """(n, k): the mean of an amount, and the majority's yes or no. A tie is unknown."""
    return as_consensus(mean_rating(ratings), kinds)


def as_consensus(means: np.ndarray, kinds: Sequence[ConceptKind]) -> np.ndarray:
    votes = np.where(np.isnan(means) | (means == 0.5), np.nan, means > 0.5)
    return np.where([kind.is_ordered for kind in kinds], means, votes)


def of_the_others(ratings: np.ndarray) -> np.ndarray:
    """(n, readers, k): the mean of a row's other readers; NaN where this one gave no label."""
    others = (~np.isnan(ratings)).sum(axis=1, keepdims=True) - 1
    totals = np.nansum(ratings, axis=1, keepdims=True) - ratings
    return np.asarray(totals / np.where(others > 0, others, np.nan)).round(12)
