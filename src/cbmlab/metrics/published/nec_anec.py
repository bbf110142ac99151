"""NEC and ANEC (Srivastava et al., 2024): how few concepts a head uses, and how few it needs."""

from collections.abc import Iterator

import numpy as np

from cbmlab.solvers.elastic_net import ElasticNetFit, fit_elastic_net

TARGETS = (5, 10, 15, 20, 25, 30)
_NON_ZERO = 1e-5
_PATH = 0.1 * 2.0 ** -np.arange(0, 15.1, 1 / 3)
_RIDGE_SHARE, _TOLERANCE_SHARE, _MOST_STEPS = 0.01 / 0.99, 0.1, 100


def nec(weights: np.ndarray) -> float:
    """The number of effective concepts: non-zero weights for each class, on average."""
    return float((np.abs(weights) > _NON_ZERO).sum() / len(weights))


def anec(
    scores: np.ndarray, classes: np.ndarray, train: np.ndarray, test: np.ndarray
) -> dict[int, float]:
    """The test accuracy of a new sparse head at each NEC in `TARGETS` that the scores allow.

    A target gets the first head along the path that reaches it, else the last, less the smallest
    weights of the whole matrix. `train` and `test` are row masks.
    """
    known, codes = np.unique(classes[train], return_inverse=True)
    spread = scores[train].std(axis=0)
    scores = (scores - scores[train].mean(axis=0)) / np.where(spread > 1e-12, spread, np.inf)
    path = _sparsity_path(scores[train], codes)
    accuracies = {}
    fit = next(path)
    for target in (target for target in TARGETS if target <= scores.shape[1]):
        while nec(fit.weights) < target and (following := next(path, None)):
            fit = following
        weights = fit.weights.copy()
        smallest = np.argsort(np.abs(weights), axis=None, kind="stable")[: -target * len(weights)]
        weights.flat[smallest] = 0
        predicted = known[(scores[test] @ weights.T + fit.bias).argmax(axis=1)]
        accuracies[target] = float(np.mean(predicted == classes[test]))
    return accuracies


def _sparsity_path(scores: np.ndarray, codes: np.ndarray) -> Iterator[ElasticNetFit]:
    fit = None
    for lam in _PATH:
        ridge, tolerance = _RIDGE_SHARE * lam, _TOLERANCE_SHARE * lam
        yield (fit := fit_elastic_net(scores, codes, lam, ridge, tolerance, _MOST_STEPS, fit))
