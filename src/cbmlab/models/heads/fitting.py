"""Fitting a linear head's weights, for any kind of label, and beside any measured values."""

from typing import TYPE_CHECKING

import numpy as np

from cbmlab.metrics.associations import class_associations
from cbmlab.models.method import TrainingData
from cbmlab.solvers.linear import Linear
from cbmlab.solvers.regression import fit_regression

if TYPE_CHECKING:
    from cbmlab.models.sparse_head import SparseHead

_LEAST_SPREAD = 0.02  # of the label's own


def fit_weights(
    scores: np.ndarray,
    rows: np.ndarray,
    data: TrainingData,
    head: "SparseHead",
    has_signs: bool,
    scale: float = 1.0,
) -> Linear:
    """From `scores`, which are those of `rows`, and then the measured values, to the logits.

    `head` holds the penalties, which weigh on the inputs times `scale`.
    """
    inputs = scale * np.hstack([scores, data.measured[rows]])
    known = np.hstack([data.concepts, data.measured])
    if data.label_values is None:
        signs = np.sign(class_associations(known, data.classes)) if has_signs else None
        head.fit(inputs, data.classes[rows], signs=signs)
        return Linear(scale * head.coef_, head.intercept_)

    values = data.label_values
    deviations = np.nan_to_num(known - np.nanmean(known, axis=0))
    signs = np.sign(((values - values.mean()) @ deviations).round(9)) if has_signs else None
    line = fit_regression(inputs, values[rows], head.lam / head.alpha, signs)
    variance = max(
        np.mean((line(inputs)[:, 0] - values[rows]) ** 2), values.var() * _LEAST_SPREAD**2
    )
    centres = np.array(data.target.centres) - values.mean()
    slopes = centres / variance
    bias = slopes * (line.bias - values.mean() - centres / 2)
    return Linear(scale * slopes[:, None] * line.weight, bias)
