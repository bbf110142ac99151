"""What a model remembers of its training images: which they were, and what they were like."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import bdtrc

from cbmlab.data.dataset import content_hash
from cbmlab.data.inputs import Inputs
from cbmlab.data.score_tables import UNFAMILIAR
from cbmlab.data.splits import deal_folds
from cbmlab.errors import warn
from cbmlab.models.method import TrainingData

FALSE_ALARMS = 0.01  # of new images that are like the training images
_MOST_ROWS, _MOST_DIRECTIONS, _FOLDS = 2000, 16, 4


@dataclass(frozen=True, eq=False)
class OutlierDetector:
    """A Gaussian over the backbone's features, as in probabilistic PCA."""

    mean: np.ndarray  # (width,)
    directions: np.ndarray  # (r, width), in which the training images vary most
    variances: np.ndarray  # (r + 1,): along each, and then along any other
    limit: np.ndarray  # (1,) the distance past which an image is unfamiliar
    train: np.ndarray  # the fingerprints of the train images
    val: np.ndarray

    def is_unfamiliar(self, features: np.ndarray) -> np.ndarray:
        return _distances(features, self.mean, self.directions, self.variances) > self.limit

    def split_of(self, inputs: Inputs[Any]) -> np.ndarray:
        """An input that the model learned from stays in its split, and any other is "test"."""
        prints = _fingerprints(inputs)
        sides = [np.isin(prints, self.train), np.isin(prints, self.val)]
        return np.select(sides, ["train", "val"], "test").astype(object)


def fit_outlier_detector(data: TrainingData) -> OutlierDetector:
    """The limit comes from distances to Gaussians that didn't see the image, or its subject."""
    rows = np.random.default_rng(0).permutation(len(data.features))[:_MOST_ROWS]
    features = data.features[rows].astype(np.float64)
    subjects = None if data.subjects is None else data.subjects[rows]
    folds = deal_folds(data.classes[rows], _FOLDS, subjects, seed=0)
    limit = np.inf
    if folds.max():
        distances = [
            _distances(features[folds == fold], *_fit_gaussian(features[folds != fold]))
            for fold in np.unique(folds)
        ]
        limit = np.quantile(np.concatenate(distances), 1 - FALSE_ALARMS, method="weibull")
    prints = _fingerprints(data.inputs)
    return OutlierDetector(
        *_fit_gaussian(features), np.array([limit]), prints[data.train], prints[~data.train]
    )


def warn_of_unfamiliar(flags: np.ndarray, noun: str) -> None:
    """Among many images a few false alarms are expected, and pass in silence."""
    count = int(flags.sum())
    if count and bdtrc(count - 1, len(flags), 2 * FALSE_ALARMS) < 0.1:
        which = (
            f"The {noun} is" if len(flags) == 1 else f"{count:,} of the {len(flags):,} {noun}s are"
        )
        where = f" A table of predictions marks them in meta:{UNFAMILIAR}." * (len(flags) > 1)
        warn(f"{which} unlike the model's training {noun}s. Don't trust what it says there.{where}")


def _fit_gaussian(features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from sklearn.utils.extmath import randomized_svd

    n, width = features.shape
    mean = features.mean(axis=0)
    rank = max(1, min(_MOST_DIRECTIONS, n // 4, width // 2))
    _, sizes, directions = randomized_svd(features - mean, rank, n_iter=2, random_state=0)
    along = sizes**2 / n
    rest = (features.var(axis=0).sum() - along.sum()) / max(1, width - rank)
    return mean, directions, np.append(along, rest).clip(min=1e-12)


def _distances(
    features: np.ndarray, mean: np.ndarray, directions: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Mahalanobis's, squared."""
    centred = features - mean
    along = (centred @ directions.T) ** 2
    rest = (centred**2).sum(axis=1) - along.sum(axis=1)
    return np.column_stack([along, rest]) @ (1 / variances)


def _fingerprints(inputs: Inputs[Any]) -> np.ndarray:
    return np.array([int(content_hash(digest)[:15], 16) for digest in inputs.digests()], np.int64)
