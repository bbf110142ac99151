"""Whether a concept's truth is missing more often at some scores than at others."""

import numpy as np
from scipy.stats import chi2

from cbmlab.metrics.auc import relative_ranks

_BINS, _LEVEL, _LEAST_OF_EACH = 5, 0.01, 10


def missing_by_score(
    scores: np.ndarray, truth: np.ndarray, classes: np.ndarray, rows_per_subject: float = 1.0
) -> np.ndarray:
    """(k,) mask. Labelling some classes more than others is no sign of it."""
    missing = np.isnan(truth) & ~np.isnan(scores)
    known = ~np.isnan(truth + scores)
    tested = np.minimum(missing.sum(axis=0), known.sum(axis=0)) >= _LEAST_OF_EACH
    p_values = np.ones(truth.shape[1])
    for column in np.flatnonzero(tested):
        rows = missing[:, column] | known[:, column]
        bins = (relative_ranks(scores[rows, column]) * _BINS).astype(int)
        gaps, own = missing[rows, column], classes[rows]
        expected = (np.bincount(own, gaps) / np.bincount(own).clip(min=1))[own]
        surplus = np.bincount(bins, gaps - expected)
        variance = np.bincount(bins, expected * (1 - expected)).clip(min=1)
        p_values[column] = chi2.sf(np.sum(surplus**2 / variance) / rows_per_subject, _BINS - 1)
    return p_values * max(1, tested.sum()) <= _LEVEL
