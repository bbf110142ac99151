"""Ridge regression that also predicts each row as if it, or its subject, had been left out.

scikit-learn's `RidgeCV` leaves out single rows only, and takes no unknown targets.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import eigh

PENALTIES = np.logspace(-2, 1.5, 8)  # in units of a centred row's mean squared length


@dataclass(frozen=True, eq=False)
class RidgeFit:
    weight: np.ndarray  # (k, width)
    bias: np.ndarray  # (k,)
    held_out: np.ndarray  # (n, k): no row's value depends on its subject's targets
    penalty: float


def fit_ridge(
    inputs: np.ndarray,
    targets: np.ndarray,
    subjects: np.ndarray | None = None,
    penalties: np.ndarray = PENALTIES,
) -> RidgeFit:
    """`inputs` is (n, width), and `targets` (n, k) with NaN for unknown.

    All targets share the penalty with the least held-out error: a few labels cannot choose one
    for each.
    """
    n, k = targets.shape
    size = float(inputs.var(axis=0).sum()) or 1.0
    weights = np.zeros((len(penalties), k, inputs.shape[1]))
    biases = np.zeros((len(penalties), k))
    held_out = np.zeros((len(penalties), n, k))
    patterns, pattern_of = np.unique(~np.isnan(targets), axis=1, return_inverse=True)
    for pattern, known in enumerate(patterns.T):
        columns = np.flatnonzero(pattern_of.ravel() == pattern)
        problem = _Problem(inputs[known], targets[np.ix_(known, columns)])
        blocks = _shared_rows(None if subjects is None else subjects[known])
        unknown = inputs[~known]
        for step, penalty in enumerate(penalties * size):
            weight, bias = problem.solve(penalty)
            weights[step, columns] = weight
            biases[step, columns] = bias
            held_out[step][np.ix_(known, columns)] = problem.left_out(penalty, blocks)
            held_out[step][np.ix_(~known, columns)] = unknown @ weight.T + bias
    errors = np.nanmean((held_out - targets) ** 2, axis=1)
    best = (errors / np.nanvar(targets, axis=0).clip(min=1e-12)).sum(axis=1).argmin()
    return RidgeFit(weights[best], biases[best], held_out[best], float(penalties[best] * size))


class _Problem:
    """One decomposition, inputs = scores @ axes.T, serves every penalty."""

    def __init__(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        """It centres `inputs` in place."""
        self.input_mean = inputs.mean(axis=0, dtype=np.float64)
        self.target_mean = targets.mean(axis=0)
        self.targets = targets - self.target_mean
        inputs -= self.input_mean.astype(inputs.dtype)
        is_wide = len(inputs) < inputs.shape[1]
        gram = inputs @ inputs.T if is_wide else inputs.T @ inputs
        values, vectors = eigh(gram, driver="evd")
        kept = values > 10 * np.finfo(inputs.dtype).eps * values.max()
        self.values = values[kept]
        vectors = vectors[:, kept]
        if is_wide:
            self.scores = vectors * np.sqrt(self.values)
            self.axes = inputs.T @ (vectors / np.sqrt(self.values))
        else:
            self.scores = inputs @ vectors
            self.axes = vectors
        self.moments = self.scores.T @ self.targets.astype(inputs.dtype)

    def solve(self, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        weight = (self.axes @ (self._inverse(penalty)[:, None] * self.moments)).T
        return weight, self.target_mean - weight @ self.input_mean

    def left_out(self, penalty: float, blocks: list[np.ndarray]) -> np.ndarray:
        """A left-out block's errors are its residuals, divided by 1 less its part of the hat."""
        n = len(self.targets)
        if n == max(map(len, blocks), default=1):  # nothing would be left to learn from
            return np.broadcast_to(self.target_mean, self.targets.shape)
        inverse = self._inverse(penalty)
        residuals = self.targets - self.scores @ (inverse[:, None] * self.moments)
        leverage = np.einsum("nd,d,nd->n", self.scores, inverse, self.scores) + 1 / n
        errors = residuals / (1 - leverage)[:, None]
        for rows in blocks:
            hat = (self.scores[rows] * inverse) @ self.scores[rows].T + 1 / n
            errors[rows] = np.linalg.solve(np.eye(len(rows)) - hat, residuals[rows])
        return self.target_mean + self.targets - errors

    def _inverse(self, penalty: float) -> np.ndarray:
        return (1 / (self.values + penalty)).astype(self.values.dtype)


def _shared_rows(subjects: np.ndarray | None) -> list[np.ndarray]:
    """The rows of each subject that has several."""
    if subjects is None:
        return []
    groups = pd.Series(subjects).groupby(subjects).indices
    return [rows for rows in groups.values() if len(rows) > 1]
