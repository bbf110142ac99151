"""Platt's scaling for a set of exclusive answers, from labels that may be partial."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

# Priors for values that run from about 0 to about 1.
_USUAL_SLOPE, _SLOPE_DOUBT, _LEAST_SLOPE, _OFFSET_DOUBT = 6.0, 3.0, 1.0, 1.5


@dataclass(frozen=True, eq=False)
class SoftmaxScaling:
    slopes: np.ndarray  # (k,), positive
    intercepts: np.ndarray  # (k,)
    may_be_none: bool  # then "none of them" is one more answer, with a logit of 0


def fit_softmax_scaling(values: np.ndarray, labels: np.ndarray) -> SoftmaxScaling:
    """Both are (n, k); `labels` are 0, 1 or NaN. With k = 1 this is logistic regression.

    A row's likelihood is that of all the answers that its labels leave open.
    """
    k = labels.shape[1]
    has_yes = (labels == 1).any(axis=1, keepdims=True)
    may_be_none = k == 1 or bool((labels == 0).all(axis=1).any())
    is_open = np.where(has_yes, labels == 1, labels != 0)
    if may_be_none:
        is_open = np.hstack([is_open, ~has_yes])
    centred = values - 0.5
    usual = np.repeat([_USUAL_SLOPE, 0], k)
    doubt = np.repeat([_SLOPE_DOUBT, _OFFSET_DOUBT], k)

    def loss(both: np.ndarray) -> tuple[float, np.ndarray]:
        logits = _with_none(centred * both[:k] + both[k:], may_be_none)
        of_open = np.where(is_open, logits, -np.inf)
        away = (both - usual) / doubt
        value = np.sum(logsumexp(logits, axis=1) - logsumexp(of_open, axis=1)) + away @ away / 2
        errors = (softmax(logits, axis=1) - softmax(of_open, axis=1))[:, :k]
        return value, np.append((errors * centred).sum(axis=0), errors.sum(axis=0)) + away / doubt

    bounds = [(_LEAST_SLOPE, None)] * k + [(None, None)] * k
    slopes, offsets = np.split(minimize(loss, usual, jac=True, bounds=bounds).x, 2)
    return SoftmaxScaling(slopes, offsets - slopes / 2, may_be_none)


def softmax_log_odds(logits: np.ndarray, may_be_none: bool) -> np.ndarray:
    """(n, k): each answer against all the others."""
    every = _with_none(logits, may_be_none)
    others = [logsumexp(np.delete(every, j, axis=1), axis=1) for j in range(logits.shape[1])]
    return logits - np.column_stack(others)


def _with_none(logits: np.ndarray, may_be_none: bool) -> np.ndarray:
    return np.pad(logits, ((0, 0), (0, int(may_be_none))))
