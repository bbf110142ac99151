"""What the images say before any concept is labelled: their features, and their classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.linear_model import Ridge

from cbmlab.encoders.encoder import unit_rows
from cbmlab.solvers.linear import Linear
from cbmlab.solvers.linear_probe import fit_class_probe

_DISCRIMINANT_RIDGE = 0.25
_MOST_DISCRIMINANT_SHARE = 0.75
_WHITENING_FLOOR = 0.003
_CLASS_SHARES = (0.5, 0.03, 8.0)
_SHARE_OF_THE_REST = 0.1  # beside the part that a kernel attends to


@dataclass(frozen=True)
class Kernel:
    """A belief about what makes two images share a concept."""

    class_share: float  # the weight of the class, against 1 for the features
    whitened: bool = False  # faint directions of the features count as much as strong ones
    focus: range | None = None  # the features that matter most; None for all alike
    is_confined: bool = False  # and no others matter at all


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    features: np.ndarray  # (n, width)
    classes: np.ndarray  # (n,) numbered from 0
    train: np.ndarray  # (n,) mask
    # As `PartReadout.columns`, if the features are an embedding and then sites; else None.
    sites: np.ndarray | None = None

    @property
    def unit_inputs(self) -> bool:
        """Scaling a whole row would let each site's features depend on all the others."""
        return self.sites is None

    @cached_property
    def inputs(self) -> np.ndarray:
        """The features, as an extractor's layer gets them."""
        return unit_rows(self.features.astype(np.float64)) if self.unit_inputs else self.features

    def kernels(self, site: int | None, with_class: bool, by_part: bool) -> list[Kernel]:
        """Those that a concept may choose from, the most general first; or those of one site."""
        if self.sites is None:
            return [Kernel(share, white) for share in _CLASS_SHARES for white in (False, True)]
        if site is not None:
            shares = _CLASS_SHARES if with_class else (0.0,)
            foci = _foci(self.sites[site])
            return [Kernel(s, focus=focus, is_confined=True) for s in shares for focus in foci]
        general = [None, range(self._embedding.stop)]
        of_sites = [focus for columns in self.sites for focus in _foci(columns) if by_part]
        return [Kernel(share, focus=focus) for share in _CLASS_SHARES for focus in general] + [
            Kernel(share, focus=focus) for share in _CLASS_SHARES[:2] for focus in of_sites
        ]

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        """The features, the directions that tell classes apart, the classes, and a constant."""
        points = self._points(rows)
        turned = points if self.sites is not None else points @ self._principal_axes[1]
        classes = np.eye(self.classes.max() + 1)[self.classes[rows]]
        along = points[:, self._embedding] @ self._discriminants
        return np.hstack([turned, along, classes, np.ones((len(rows), 1))])

    def gains(self, kernel: Kernel) -> np.ndarray:
        """The prior variance of each coordinate's weight."""
        count = self.classes.max() + 1
        along = 0 if kernel.is_confined else min(kernel.class_share, _MOST_DISCRIMINANT_SHARE)
        of_class = np.repeat([along, kernel.class_share], count)
        return np.concatenate([self._feature_gains(kernel), of_class, [1]])

    def unpack(self, weights: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        """Coordinates' weights, as a slope on `inputs`, an intercept and a term for each class."""
        count = self.classes.max() + 1
        turned, along, by_class, constant = np.split(weights, [-2 * count - 1, -count - 1, -1])
        slope = turned.copy() if self.sites is not None else self._principal_axes[1] @ turned
        slope[self._embedding] += self._discriminants @ along
        mean, size = self._centre_and_size
        return slope / size, float(constant[0] - slope @ mean / size), by_class

    @cached_property
    def classifier(self) -> Linear:
        """On `inputs`."""
        choices = [self._embedding] if self.sites is None else [self._embedding, slice(None)]
        return fit_class_probe(self.inputs, self.classes, self.train, choices)

    def _feature_gains(self, kernel: Kernel) -> np.ndarray:
        """Under which the features' part of the kernel is 1 on average."""
        if self.sites is None:
            variances = self._principal_axes[0]
            gains = 1 / (variances + _WHITENING_FLOOR) ** kernel.whitened
            return gains / (gains @ variances)
        if kernel.focus is None:
            return np.ones(len(self._variances))
        rest = 0.0 if kernel.is_confined else _SHARE_OF_THE_REST
        gains = np.full(len(self._variances), rest)
        gains[kernel.focus] += (1 - rest) / max(self._variances[kernel.focus].sum(), 1e-9)
        return gains

    @property
    def _embedding(self) -> slice:
        return slice(self.features.shape[1] if self.sites is None else int(self.sites.min()))

    @cached_property
    def _centre_and_size(self) -> tuple[np.ndarray, float]:
        size = float(np.sqrt(self.inputs.var(axis=0).sum())) or 1.0
        return self.inputs.mean(axis=0, dtype=np.float64), size

    @cached_property
    def _variances(self) -> np.ndarray:
        return self.inputs.var(axis=0) / self._centre_and_size[1] ** 2

    @cached_property
    def _discriminants(self) -> np.ndarray:
        """(the embedding's width, classes). Concepts tend to vary along these in a class too."""
        points = self.inputs[:, self._embedding] - self._centre_and_size[0][self._embedding]
        points /= self._centre_and_size[1]
        penalty = _DISCRIMINANT_RIDGE * (points.var(axis=0).sum() or 1.0)
        ridge = Ridge(penalty).fit(points, np.eye(self.classes.max() + 1)[self.classes])
        directions = ridge.coef_.reshape(-1, points.shape[1]).T
        return directions / (np.sqrt((points @ directions).var(axis=0).sum()) or 1.0)

    @cached_property
    def _principal_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """Their variances, which sum to 1, and their directions."""
        points = self._points(slice(None))
        variances, directions = np.linalg.eigh(points.T @ points / len(points))
        return variances[variances > 1e-12], directions[:, variances > 1e-12]

    def _points(self, rows: np.ndarray | slice) -> np.ndarray:
        mean, size = self._centre_and_size
        return (self.inputs[rows] - mean) / size


def _foci(site: np.ndarray) -> list[range]:
    """All of a site's (layers, directions) columns, its early layers, and its late ones."""
    halves = np.array_split(site, 2) if len(site) > 1 else []
    return [range(columns.min(), columns.max() + 1) for columns in (site, *halves)]
