"""Making the scores of several folds' models comparable, for the tests that pool them."""

import numpy as np
import pandas as pd

from cbmlab.metrics.concept_tests.concept_leakage import residual_ranks


def standardised_within(scores: np.ndarray, folds: np.ndarray | None) -> np.ndarray:
    """(n, k), with mean 0 and standard deviation 1 in each fold."""
    if folds is None:
        return scores
    table = pd.DataFrame(scores)
    by_fold = table.groupby(folds)
    spreads = by_fold.transform("std").where(lambda spread: spread > 0, 1)
    return ((table - by_fold.transform("mean")) / spreads).to_numpy()


def residuals_within(scores: np.ndarray, truth: np.ndarray, folds: np.ndarray | None) -> np.ndarray:
    """As `residual_ranks` in each fold. With folds, `scores` and the result may be (n, k, d)."""
    if folds is None:
        return residual_ranks(scores, truth)
    columns = scores.reshape(len(scores), -1)
    truth = np.repeat(truth, columns.shape[1] // truth.shape[1], axis=1)
    ranks = np.empty(columns.shape)
    for fold in np.unique(folds):
        ranks[folds == fold] = residual_ranks(columns[folds == fold], truth[folds == fold])
    return ranks.reshape(scores.shape)
