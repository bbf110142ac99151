"""What the images say before any concept is labelled: their features, and their classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss

from cbmlab.encoders.encoder import unit_rows
from cbmlab.models.parts import Linear

_DISCRIMINANT_RIDGE = 0.25
_MOST_DISCRIMINANT_SHARE = 0.75
_WHITENING_FLOOR = 0.003
_CLASSIFIER_CS = (10, 100, 1000)


@dataclass(frozen=True)
class Kernel:
    """A belief about what makes two images share a concept."""

    class_share: float  # the weight of the class, against 1 for the features
    whitened: bool = False  # faint directions of the features count as much as strong ones


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    features: np.ndarray  # (n, width)
    classes: np.ndarray  # (n,) numbered from 0
    train: np.ndarray  # (n,) mask

    @cached_property
    def units(self) -> np.ndarray:
        return unit_rows(self.features.astype(np.float64))

    def design(self, rows: np.ndarray, kernel: Kernel) -> np.ndarray:
        """Columns whose products are the kernel: the features, the directions that tell classes
        apart, the classes themselves, and a constant.
        """
        classes = np.eye(self.classes.max() + 1)[self.classes[rows]] * np.sqrt(kernel.class_share)
        return np.hstack(
            [self._points(rows) @ self._axes(kernel), classes, np.ones((len(rows), 1))]
        )

    def unpack(self, weights: np.ndarray, kernel: Kernel) -> tuple[np.ndarray, float, np.ndarray]:
        """A design's weights, as a slope on `units`, an intercept and a term for each class."""
        axes = self._axes(kernel)
        (mean, size) = self._centre_and_size
        slope = axes @ weights[: axes.shape[1]] / size
        by_class = weights[axes.shape[1] : -1] * np.sqrt(kernel.class_share)
        return slope, float(weights[-1] - slope @ mean), by_class

    @cached_property
    def classifier(self) -> Linear:
        """On `units`, with the regularisation that suits the val rows."""
        points = self._points(slice(None))
        val = ~self.train
        fits = [
            LogisticRegression(C=c, max_iter=2000).fit(points[self.train], self.classes[self.train])
            for c in _CLASSIFIER_CS
        ]
        best = min(
            fits,
            key=lambda f: log_loss(
                self.classes[val], f.predict_proba(points[val]), labels=f.classes_
            ),
        )
        layer = Linear(best.coef_, best.intercept_)
        if len(best.classes_) == 2:
            layer = Linear(np.outer([0, 1], best.coef_), np.array([0, *best.intercept_]))
        return layer.after_standardising(*self._centre_and_size)

    @cached_property
    def _centre_and_size(self) -> tuple[np.ndarray, float]:
        return self.units.mean(axis=0), float(np.sqrt(self.units.var(axis=0).sum())) or 1.0

    @cached_property
    def _discriminants(self) -> np.ndarray:
        """(width, classes). Concepts tend to vary along these within a class too."""
        points = self._points(slice(None))
        ridge = Ridge(_DISCRIMINANT_RIDGE).fit(points, np.eye(self.classes.max() + 1)[self.classes])
        return ridge.coef_.T / (np.sqrt((points @ ridge.coef_.T).var(axis=0).sum()) or 1.0)

    @cached_property
    def _principal_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """Their variances, which sum to 1, and their directions."""
        points = self._points(slice(None))
        variances, directions = np.linalg.eigh(points.T @ points / len(points))
        return variances[variances > 1e-12], directions[:, variances > 1e-12]

    def _axes(self, kernel: Kernel) -> np.ndarray:
        variances, directions = self._principal_axes
        gains = 1 / (variances + _WHITENING_FLOOR) if kernel.whitened else np.ones(len(variances))
        along = np.sqrt(min(kernel.class_share, _MOST_DISCRIMINANT_SHARE))
        return np.hstack(
            [directions * np.sqrt(gains / (gains @ variances)), along * self._discriminants]
        )

    def _points(self, rows: np.ndarray | slice) -> np.ndarray:
        mean, size = self._centre_and_size
        return (self.units[rows] - mean) / size
