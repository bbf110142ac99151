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
_CLASSIFIER_CS = (10, 100, 1000)


@dataclass(frozen=True, eq=False)
class Geometry:
    features: np.ndarray  # (n, width)
    classes: np.ndarray  # (n,) numbered from 0
    train: np.ndarray  # (n,) mask

    @cached_property
    def units(self) -> np.ndarray:
        return unit_rows(self.features.astype(np.float64))

    def design(self, rows: np.ndarray, class_share: float) -> np.ndarray:
        """Columns whose products are a kernel: the features, the directions that tell classes
        apart, the classes themselves, and a constant. `class_share` weighs the middle two.
        """
        points, (along, own) = self._points(rows), _gains(class_share)
        classes = np.eye(self._discriminants.shape[1])[self.classes[rows]]
        parts = points, along * points @ self._discriminants, own * classes
        return np.hstack([*parts, np.ones((len(points), 1))])

    def unpack(
        self, weights: np.ndarray, class_share: float
    ) -> tuple[np.ndarray, float, np.ndarray]:
        """A design's weights, as a slope on `units`, an intercept and a term for each class."""
        (width, m), (along, own) = self._discriminants.shape, _gains(class_share)
        plain, discriminating, by_class, constant = np.split(weights, np.cumsum([width, m, m]))
        mean, size = self._centre_and_size
        slope = (plain + along * self._discriminants @ discriminating) / size
        return slope, float(constant[0] - slope @ mean), own * by_class

    @cached_property
    def classifier(self) -> Linear:
        """On `units`, with the regularisation that suits the val rows."""
        points, val = self._points(slice(None)), ~self.train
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

    def _points(self, rows: np.ndarray | slice) -> np.ndarray:
        mean, size = self._centre_and_size
        return (self.units[rows] - mean) / size


def _gains(class_share: float) -> tuple[float, float]:
    return np.sqrt(min(class_share, _MOST_DISCRIMINANT_SHARE)), np.sqrt(class_share)
