"""Temperature scaling (Guo et al., 2017), which calibrates classes and keeps their order."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

_SPREADS = (1e-2, 1e2)  # that the logits may have afterwards


def fit_temperature(logits: np.ndarray, classes: np.ndarray) -> float:
    """What to divide (n, classes) held-out logits by. `classes` are numbers from 0.

    As in Platt's scaling, n rows without a mistake only show that the next one's chance is about
    1 in n + 2. That share of each row's label goes to its best wrong class.
    """
    spread = float(logits.std(axis=1).mean())
    if not spread:
        return 1.0
    rows = np.arange(len(logits))
    wrong = logits.copy()
    wrong[rows, classes] = -np.inf
    rivals = wrong.argmax(axis=1)
    doubt = 1 / (len(logits) + 2)

    def log_loss(log_temperature: float) -> float:
        chances = log_softmax(logits / np.exp(log_temperature), axis=1)
        return -np.mean((1 - doubt) * chances[rows, classes] + doubt * chances[rows, rivals])

    bounds = np.log(spread / np.array(_SPREADS[::-1]))
    return float(np.exp(minimize_scalar(log_loss, bounds=bounds).x))
