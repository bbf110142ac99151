"""Platt scaling, under Gaussian priors so that it holds up with a handful of labels.

Values and labels are (n, k), and a label is NaN, or from 0 to 1.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy
from scipy.special import expit, logit, logsumexp, softmax

# From (n, k) logits to the negative log likelihood, and its gradient in them.
Likelihood = Callable[[np.ndarray], tuple[float, np.ndarray]]

# For values that run from about 0 to about 1. Before any label, a 1 means a chance of 95%.
_SLOPE, _SLOPE_SD, _LEAST_SLOPE, _OFFSET_SD = 6.0, 3.0, 1.0, 1.5
# For standardised values, whose slopes scatter around one that they share.
_SHARED_SLOPE, _SHARED_SLOPE_SD, _OWN_SLOPE_SD, _OWN_OFFSET_SD = 1.0, 4.0, 0.7, 2.0
# For log odds: of the log slope that all share, of each one's own, and of each offset.
_RESCALING_SDS = (0.5, 0.2, 0.4)


def fit_sigmoids(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's slope and intercept. A slope is positive, so a column's order is kept."""
    return _fit(np.where(np.isnan(labels), 0.5, values), partial(_bernoulli, labels))


def fit_softmax_scaling(
    values: np.ndarray, labels: np.ndarray, may_be_none: bool
) -> tuple[np.ndarray, np.ndarray]:
    """As `fit_sigmoids`, for exclusive answers. `may_be_none` adds one more, with a logit of 0.

    A row's likelihood is that of all the answers that its labels leave open.
    """
    k = labels.shape[1]
    is_open = open_answers(labels, may_be_none)
    is_soft, shares = soft_answers(labels, may_be_none)

    def likelihood(logits: np.ndarray) -> tuple[float, np.ndarray]:
        of_all = _with_none(logits, may_be_none)
        of_open = np.where(is_open, of_all, -np.inf)
        of_labels = np.where(is_soft, (shares * of_all).sum(axis=1), logsumexp(of_open, axis=1))
        wanted = np.where(is_soft[:, None], shares, softmax(of_open, axis=1))
        value = np.sum(logsumexp(of_all, axis=1) - of_labels)
        return value, (softmax(of_all, axis=1) - wanted)[:, :k]

    return _fit(values, likelihood)


def open_answers(labels: np.ndarray, may_be_none: bool) -> np.ndarray:
    """A mask of the exclusive answers that each row's labels allow. Any "none" comes last."""
    has_yes = (labels == 1).any(axis=1, keepdims=True)
    is_open = np.where(has_yes, labels == 1, labels != 0)
    return np.hstack([is_open, ~has_yes]) if may_be_none else is_open


def soft_answers(labels: np.ndarray, may_be_none: bool) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the rows with a label between 0 and 1, and every answer's share in each row."""
    shares = np.nan_to_num(labels)
    is_soft = (shares % 1 > 0).any(axis=1) & ~np.isnan(labels).any(axis=1)
    none = (1 - shares.sum(axis=1, keepdims=True)).clip(min=0)
    return is_soft, np.hstack([shares, none]) if may_be_none else shares


def fit_pooled_slopes(values: np.ndarray, labels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """A column with few labels borrows the slope that all share. `offsets` are the prior's means.

    No slope is negative: a column that runs backwards says nothing.
    """
    k = labels.shape[1]

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        shared, slopes, own_offsets = np.split(parameters, [1, 1 + k])
        value, errors = _bernoulli(labels, values * slopes + own_offsets)
        of_shared = (shared - _SHARED_SLOPE) / _SHARED_SLOPE_SD
        of_slopes = (slopes - shared) / _OWN_SLOPE_SD
        of_offsets = (own_offsets - offsets) / _OWN_OFFSET_SD
        z_scores = np.concatenate([of_shared, of_slopes, of_offsets])
        gradients = [
            of_shared / _SHARED_SLOPE_SD - of_slopes.sum() / _OWN_SLOPE_SD,
            (errors * values).sum(axis=0) + of_slopes / _OWN_SLOPE_SD,
            errors.sum(axis=0) + of_offsets / _OWN_OFFSET_SD,
        ]
        return value + z_scores @ z_scores / 2, np.concatenate(gradients)

    start = np.append(np.full(1 + k, _SHARED_SLOPE), offsets)
    bounds = [(0, None)] * (1 + k) + [(None, None)] * k
    return scipy.optimize.minimize(loss, start, jac=True, bounds=bounds).x[1 : 1 + k]


def fit_rescaling(log_odds: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `fit_sigmoids`, for values that are log odds already, which few labels hardly change."""
    k = labels.shape[1]
    centres = logit(expit(log_odds).mean(axis=0).clip(1e-6, 1 - 1e-6))
    centred = log_odds - centres
    deviations = np.repeat(_RESCALING_SDS, [1, k, k])

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        shared, own, offsets = np.split(parameters, [1, 1 + k])
        scaled = centred * np.exp(shared + own)
        value, errors = _bernoulli(labels, scaled + centres + offsets)
        of_slopes = (errors * scaled).sum(axis=0)
        gradient = np.concatenate([[of_slopes.sum()], of_slopes, errors.sum(axis=0)])
        z_scores = parameters / deviations
        return value + z_scores @ z_scores / 2, gradient + z_scores / deviations

    found = scipy.optimize.minimize(loss, np.zeros(1 + 2 * k), jac=True, method="L-BFGS-B").x
    slopes = np.exp(found[0] + found[1 : 1 + k])
    return slopes, found[1 + k :] + centres * (1 - slopes)


def log_odds_within(logits: np.ndarray, choices: np.ndarray, may_be_none: np.ndarray) -> np.ndarray:
    """(n, k). `choices` numbers each column's softmax, and `may_be_none` has a value for each."""
    odds = np.empty_like(logits)
    for choice, has_none in enumerate(may_be_none):
        odds[:, choices == choice] = softmax_log_odds(logits[:, choices == choice], has_none)
    return odds


def softmax_log_odds(logits: np.ndarray, may_be_none: bool) -> np.ndarray:
    """(n, k): each answer against all the others."""
    every = _with_none(logits, may_be_none)
    others = [logsumexp(np.delete(every, j, axis=1), axis=1) for j in range(logits.shape[1])]
    return logits - np.column_stack(others)


def _with_none(logits: np.ndarray, may_be_none: bool) -> np.ndarray:
    return np.pad(logits, ((0, 0), (0, int(may_be_none))))


def _fit(values: np.ndarray, likelihood: Likelihood) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest slopes and intercepts, for values that run from about 0 to about 1."""
    k = values.shape[1]
    centred = values - 0.5
    means = np.repeat([_SLOPE, 0], k)
    deviations = np.repeat([_SLOPE_SD, _OFFSET_SD], k)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        value, errors = likelihood(centred * parameters[:k] + parameters[k:])
        z_scores = (parameters - means) / deviations
        gradient = np.append((errors * centred).sum(axis=0), errors.sum(axis=0))
        return value + z_scores @ z_scores / 2, gradient + z_scores / deviations

    bounds = [(_LEAST_SLOPE, None)] * k + [(None, None)] * k
    slopes, offsets = np.split(scipy.optimize.minimize(loss, means, jac=True, bounds=bounds).x, 2)
    return slopes, offsets - slopes / 2


def _bernoulli(labels: np.ndarray, logits: np.ndarray) -> tuple[float, np.ndarray]:
    known = ~np.isnan(labels)
    targets = np.where(known, labels, 0)
    value = (known * (np.logaddexp(0, logits) - targets * logits)).sum()
    return value, known * (expit(logits) - targets)
