"""A linear classifier on an extractor's inputs, for the class term."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from cbmlab.solvers.linear import Linear

_CS = (10, 100, 1000)


def fit_class_probe(
    inputs: np.ndarray,
    classes: np.ndarray,
    train: np.ndarray,
    choices: Sequence[slice] = (slice(None),),
) -> Linear:
    """With the regularisation, and the choice of columns, that suit the val rows."""
    fits = []
    for columns in choices:
        mean = inputs[:, columns].mean(axis=0)
        size = float(np.sqrt(inputs[:, columns].var(axis=0).sum())) or 1.0
        points = ((inputs[:, columns] - mean) / size).astype(np.float32)
        probe = LogisticRegression(max_iter=2000, warm_start=True)
        for c in _CS:
            probe.set_params(C=c).fit(points[train], classes[train])
            chances = probe.predict_proba(points[~train])
            loss = log_loss(classes[~train], chances, labels=probe.classes_)
            fits.append((loss, columns, _as_layer(probe).after_standardising(mean, size)))
    _, columns, best = min(fits, key=lambda fit: fit[0])
    weight = np.zeros((len(best.bias), inputs.shape[1]))
    weight[:, columns] = best.weight
    return Linear(weight, best.bias)


def _as_layer(probe: LogisticRegression) -> Linear:
    weight = probe.coef_.astype(np.float64)
    bias = probe.intercept_.astype(np.float64)
    if len(probe.classes_) == 2:
        return Linear(np.outer([0, 1], weight), np.append(0, bias))
    return Linear(weight, bias)
