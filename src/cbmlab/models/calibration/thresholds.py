"""The probability from which a model names the positive class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit, logsumexp


@dataclass(frozen=True)
class Threshold:
    positive: str
    probability: float
    sensitivity: float  # that it was chosen for


def decide(logits: np.ndarray, classes: tuple[str, ...], threshold: Threshold | None) -> np.ndarray:
    """(n,) class numbers. Under the threshold, the likeliest of the other classes."""
    if threshold is None:
        return logits.argmax(axis=1)
    column = classes.index(threshold.positive)
    is_positive = log_odds(logits, column) >= logit(threshold.probability)
    decisive = logits.copy()
    decisive[:, column] = np.where(is_positive, np.inf, -np.inf)
    return decisive.argmax(axis=1)


def log_odds(logits: np.ndarray, column: int) -> np.ndarray:
    """(n,) of one class against all the others."""
    return logits[:, column] - logsumexp(np.delete(logits, column, axis=1), axis=1)


def cut_for(positives: np.ndarray, sensitivity: float) -> float:
    """The score that this share of new positives is expected to reach, given held-out ones'."""
    return float(np.quantile(positives, 1 - sensitivity, method="weibull"))
