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


def class_counts(
    labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
) -> ClassCounts:
    """`labels` and `predictions` are class numbers from 0."""
    size = int(max(labels.max(), predictions.max())) + 1
    hits = labels == predictions
    return ClassCounts(
        np.bincount(labels, hits if weights is None else hits * weights, size),
        np.bincount(labels, weights, size),
        np.bincount(predictions, weights, size),
    )
