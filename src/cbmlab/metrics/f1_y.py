"""How well the label is predicted."""

from dataclasses import dataclass

import numpy as np

from cbmlab.metrics.base import share


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """Each of shape (n_classes,)."""

    correct: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray

    @property
    def precision(self) -> np.ndarray:
        return share(self.correct, self.predicted)

    @property
    def recall(self) -> np.ndarray:
        return share(self.correct, self.actual)

    @property
    def macro_f1(self) -> float:
        """Over the classes that occur or are predicted, as in scikit-learn."""
        seen = self.actual + self.predicted
        return float(np.mean(2 * self.correct[seen > 0] / seen[seen > 0]))


def f1_influences(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """(n,) how far each row moves the macro F1. Their norm is its standard error."""
    counts = class_counts(labels, predictions)
    seen = counts.actual + counts.predicted
    f1 = 2 * counts.correct / seen.clip(min=1)
    weights = 1 / (seen.clip(min=1) * np.count_nonzero(seen))
    if_wrong = -f1 * weights
    if_right = 2 * (1 - f1) * weights
    is_right = labels == predictions
    return np.where(is_right, if_right[labels], if_wrong[labels] + if_wrong[predictions])


def class_counts(
    labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
) -> ClassCounts:
    """`labels` and `predictions` are class numbers from 0."""
    size = int(max(labels.max(), predictions.max())) + 1
    if size**2 < len(labels):  # one count, where there would be three
        pairs = labels.astype(np.intp, copy=False) * size + predictions
        confusion = np.bincount(pairs, weights, size**2).reshape(size, size)
        return ClassCounts(1.0 * confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0))
    hits = labels == predictions
    return ClassCounts(
        np.bincount(labels, hits if weights is None else hits * weights, size),
        np.bincount(labels, weights, size),
        np.bincount(predictions, weights, size),
    )
