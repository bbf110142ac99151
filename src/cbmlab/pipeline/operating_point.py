"""Choosing, without a test row, the threshold at which a model has a wanted sensitivity."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from cbmlab.data.dataset import Dataset
from cbmlab.errors import collecting_warnings
from cbmlab.models.calibration.thresholds import Threshold, cut_for
from cbmlab.models.training.data import learning_rows
from cbmlab.pipeline.evaluation import deal, holding_out

LogOdds = Callable[[Dataset], np.ndarray]  # of the positive class, by one model
_ENOUGH_POSITIVES, _INNER_FOLDS = 50, 4


def choose_threshold(
    model: LogOdds,
    train_another: Callable[[Dataset], LogOdds],
    data: Dataset,
    positive: str,
    sensitivity: float,
) -> Threshold:
    """On the val rows. Where those hold few positives, by cross-validation in the training rows."""
    rows, is_train = learning_rows(data)
    is_positive = rows.labels == positive
    if not count_inner_fits(data, positive):
        cut = cut_for(model(rows.take(is_positive & ~is_train)), sensitivity)
        return Threshold(positive, float(expit(cut)), sensitivity)
    held_out = []
    for inner in holding_out(rows, deal(rows, _INNER_FOLDS, seed=0)).values():
        if (judged := is_positive & (inner.split == "test")).any():
            with collecting_warnings():  # about models that the user never gets
                other = train_another(inner)
            held_out.append(other(rows.take(judged)) / _size(other, inner))
    cut = cut_for(np.concatenate(held_out), sensitivity) * _size(model, data)
    return Threshold(positive, float(expit(cut)), sensitivity)


def count_inner_fits(data: Dataset, positive: str) -> int:
    """How many further models it takes to choose a threshold."""
    rows, is_train = learning_rows(data)
    is_enough = ((rows.labels == positive) & ~is_train).sum() >= _ENOUGH_POSITIVES
    return 0 if is_enough else _INNER_FOLDS


def _size(model: LogOdds, data: Dataset) -> float:
    """Of its log odds on its val rows. A few rows set its temperature, which this takes out."""
    rows, is_train = learning_rows(data)
    return float(np.sqrt(np.mean(model(rows.take(~is_train)) ** 2))) or 1.0
