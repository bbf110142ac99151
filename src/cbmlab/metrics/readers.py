"""How well several readers agree, and how well a score agrees with them."""

import numpy as np
from scipy.stats import rankdata


def krippendorff_alpha(ratings: np.ndarray) -> float:
    """Of (n, readers) values with NaN for unknown, on an interval scale. 0 is chance, and 1 all."""
    counts = (~np.isnan(ratings)).sum(axis=1)
    paired = ratings[counts > 1]
    counts = counts[counts > 1]
    if not len(paired) or not np.nanvar(paired):
        return np.nan
    within = np.nanvar(paired, axis=1, ddof=1) @ counts / counts.sum()
    return float(1 - within / np.nanvar(paired, ddof=1))


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Spearman's, over the places where both are known. A constant has none, and gets 0."""
    known = ~np.isnan(first + second)
    if known.sum() < 3:
        return np.nan
    ranks = [rankdata(values[known]) - (known.sum() + 1) / 2 for values in (first, second)]
    return float(ranks[0] @ ranks[1] / (np.linalg.norm(ranks, axis=1).prod() or 1))
