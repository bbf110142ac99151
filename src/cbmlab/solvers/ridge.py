"""Ridge regression that also predicts each row as if it, or its subject, had been left out.

scikit-learn's `RidgeCV` leaves out single rows only, and takes no unknown targets.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

PENALTIES = np.logspace(-2, 1.5, 8)  # in units of a centred row's mean squared length


@dataclass(frozen=True, eq=False)
class RidgeFit:
    weight: np.ndarray  # (k, width)
    bias: np.ndarray  # (k,)
    held_out: np.ndarray  # (n, k): no row's value depends on its subject's targets
    penalty: float


class Arrays(NamedTuple):
    """For inputs that another library holds, as on a GPU. The large products then stay there."""

    send: Callable[[np.ndarray], Any]  # floats get the inputs' type
    fetch: Callable[[Any], np.ndarray]
    eigh: Callable[[Any], tuple[Any, Any]]


def fit_ridge(
    inputs: Any,
    targets: np.ndarray,
    subjects: np.ndarray | None = None,
    penalties: np.ndarray = PENALTIES,
    arrays: Arrays | None = None,
) -> RidgeFit:
    """`inputs` is (n, width), and `targets` (n, k) with NaN for unknown.

    All targets share the penalty with the least held-out error: a few labels cannot choose one
    for each.
    """
    n, k = targets.shape
    arrays = arrays or _in_numpy(inputs.dtype)
    size = float(((inputs - inputs.mean(0)) ** 2).mean(0).sum()) or 1.0
    weights = np.zeros((len(penalties), k, inputs.shape[1]))
    biases = np.zeros((len(penalties), k))
    held_out = np.zeros((len(penalties), n, k))
    patterns, pattern_of = np.unique(~np.isnan(targets), axis=1, return_inverse=True)
    for pattern, known in enumerate(patterns.T):
        columns = np.flatnonzero(pattern_of.ravel() == pattern)
        problem = _Problem(inputs[known], targets[np.ix_(known, columns)], arrays)
        blocks = _shared_rows(None if subjects is None else subjects[known])
        unknown = inputs[~known]
        for step, penalty in enumerate(penalties * size):
            weight, bias = problem.solve(penalty)
            weights[step, columns] = weight
            biases[step, columns] = bias
            held_out[step][np.ix_(known, columns)] = problem.left_out(penalty, blocks)
            held_out[step][np.ix_(~known, columns)] = (
                arrays.fetch(unknown @ arrays.send(weight.T)) + bias
            )
    errors = np.nanmean((held_out - targets) ** 2, axis=1)
    best = (errors / np.nanvar(targets, axis=0).clip(min=1e-12)).sum(axis=1).argmin()
    return RidgeFit(weights[best], biases[best], held_out[best], float(penalties[best] * size))


class _Problem:
    """One decomposition, inputs = scores @ axes.T, serves every penalty."""

    def __init__(self, inputs: Any, targets: np.ndarray, arrays: Arrays) -> None:
        """It centres `inputs` in place."""
        self.send, self.fetch, eigh = arrays
        self.target_mean = targets.mean(axis=0)
        self.targets = targets - self.target_mean
        self.input_mean = np.zeros(inputs.shape[1])
        for _ in range(2):  # the second takes away what float32's rounding left
            mean = inputs.mean(0)
            inputs -= mean
            self.input_mean += self.fetch(mean)
        is_wide = len(inputs) < inputs.shape[1]
        values, vectors = eigh(inputs @ inputs.T if is_wide else inputs.T @ inputs)
        values = self.fetch(values)
        kept = values > 10 * np.finfo(values.dtype).eps * values.max()
        self.values = values[kept]
        vectors = vectors[:, kept]
        if is_wide:
            lengths = self.send(np.sqrt(self.values))
            self.scores = vectors * lengths
            self.axes = inputs.T @ (vectors / lengths)
        else:
            self.scores = inputs @ vectors
            self.axes = vectors
        self.squares = self.scores**2
        self.moments = self.scores.T @ self.send(self.targets)

    def solve(self, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        weight = self.fetch(self.axes @ (self._inverse(penalty)[:, None] * self.moments)).T
        return weight, self.target_mean - weight @ self.input_mean

    def left_out(self, penalty: float, blocks: list[np.ndarray]) -> np.ndarray:
        """A left-out block's errors are its residuals, divided by 1 less its part of the hat."""
        n = len(self.targets)
        if n == max((rows.shape[1] for rows in blocks), default=1):  # nothing is left to learn from
            return np.broadcast_to(self.target_mean, self.targets.shape)
        inverse = self._inverse(penalty)
        residuals = self.targets - self.fetch(self.scores @ (inverse[:, None] * self.moments))
        leverage = self.fetch(self.squares @ inverse) + 1 / n
        errors = residuals / (1 - leverage)[:, None]
        for rows in blocks:
            scores = self.scores[rows]
            hats = self.fetch((scores * inverse) @ scores.swapaxes(1, 2)) + 1 / n
            errors[rows] = np.linalg.solve(np.eye(rows.shape[1]) - hats, residuals[rows])
        return self.target_mean + self.targets - errors

    def _inverse(self, penalty: float) -> Any:
        return self.send(1 / (self.values + penalty))


def _in_numpy(dtype: np.dtype) -> Arrays:
    eigh = partial(scipy.linalg.eigh, driver="evd")
    return Arrays(partial(np.asarray, dtype=dtype), np.asarray, eigh)


def _shared_rows(subjects: np.ndarray | None) -> list[np.ndarray]:
    """(subjects, size), for each size: the rows of the subjects that have several."""
    if subjects is None:
        return []
    groups = sorted(pd.Series(subjects).groupby(subjects).indices.values(), key=len)
    return [np.array(list(alike)) for size, alike in groupby(groups, len) if size > 1]
