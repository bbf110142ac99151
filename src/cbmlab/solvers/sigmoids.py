"""Platt scaling that holds up with a handful of labels."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

# Before any label, a value of 1 means a chance of 95%.
_USUAL_SLOPE, _SLOPE_DOUBT, _LEAST_SLOPE, _OFFSET_DOUBT = 6.0, 3.0, 1.0, 1.5


def fit_sigmoids(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's slope and intercept, for values that run from about 0 to about 1.

    `labels` are 0, 1 or NaN. A slope is always positive, so a column's order is kept.
    """
    known = ~np.isnan(labels)
    k = labels.shape[1]
    centred = np.where(known, values - 0.5, 0)
    targets = np.nan_to_num(labels)
    usual = np.repeat([_USUAL_SLOPE, 0], k)
    doubt = np.repeat([_SLOPE_DOUBT, _OFFSET_DOUBT], k)

    def loss(both: np.ndarray) -> tuple[float, np.ndarray]:
        logits, away = centred * both[:k] + both[k:], (both - usual) / doubt
        errors = known * (expit(logits) - targets)
        value = (known * (np.logaddexp(0, logits) - targets * logits)).sum() + away @ away / 2
        return value, np.append((errors * centred).sum(axis=0), errors.sum(axis=0)) + away / doubt

    bounds = [(_LEAST_SLOPE, None)] * k + [(None, None)] * k
    slopes, offsets = np.split(minimize(loss, usual, jac=True, bounds=bounds).x, 2)
    return slopes, offsets - slopes / 2
