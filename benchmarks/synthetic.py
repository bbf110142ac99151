"""Scores, truth and labels with the shape and the structure of the paper's three data sets."""

from dataclasses import dataclass

import numpy as np

# Fit rows and test rows.
SIZES = {"shapes3d": (53_000, 30_000), "celeba": (30_000, 20_000), "cub": (6_000, 5_800)}


@dataclass(frozen=True)
class Problem:
    scores: np.ndarray
    truth: np.ndarray
    labels: np.ndarray
    train: np.ndarray

    @property
    def split(self) -> np.ndarray:
        return np.where(self.train, "train", "test")


def make_problem(name: str, scale: float = 1.0, seed: int = 0) -> Problem:
    """A middling model: each score mixes its concept, other concepts, the class and noise."""
    rng = np.random.default_rng(seed)
    n_fit, n_test = (round(scale * size) for size in SIZES[name])
    truth, labels = {"shapes3d": _shapes3d, "celeba": _celeba, "cub": _cub}[name](
        n_fit + n_test, rng
    )
    return Problem(
        _middling_scores(truth, labels, rng), truth, labels, np.arange(len(labels)) < n_fit
    )


def make_wide_problem(concepts: int, spare_scores: int = 0, seed: int = 0) -> Problem:
    """3,000 rows of 20 classes, on which the concepts lean more or less. 70% are fit rows."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(20, size=3000)
    leanings = rng.normal(size=(20, concepts)) * rng.uniform(0, 0.5, concepts)
    latent = leanings[labels] + rng.normal(size=(3000, concepts))
    truth = (latent > rng.uniform(0, 1.3, concepts)).astype(float)
    scores = _middling_scores(truth, labels, rng)
    spare = scores @ rng.normal(0, 0.5 / concepts**0.5, (concepts, spare_scores))
    scores = np.hstack([scores, spare + rng.normal(size=spare.shape)])
    return Problem(scores, truth, labels, np.arange(3000) < 2100)


def _middling_scores(truth: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    k = truth.shape[1]
    own = truth * rng.uniform(1, 4, k)
    others = truth @ (rng.normal(size=(k, k)) * (rng.random((k, k)) < 3 / k))
    leak = 0.4 * rng.normal(size=(labels.max() + 1, k))[labels]
    return own + others + leak + rng.normal(size=truth.shape)


def _shapes3d(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Five one-hot factors, and a rare label that two of them decide."""
    factors = [np.eye(size)[rng.integers(size, size=n)] for size in (10, 10, 10, 8, 4)]
    return np.hstack(factors), (factors[2][:, 0] * factors[4][:, 3]).astype(int)


def _celeba(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """39 correlated attributes, some rare, that lean on a two-class label."""
    labels = (rng.random(n) < 0.42).astype(int)
    latent = rng.normal(size=(n, 6)) @ rng.normal(0, 0.3, (6, 39)) + rng.normal(size=(n, 39))
    latent += labels[:, None] * rng.normal(0, 0.8, 39)
    cuts = [np.quantile(column, rng.uniform(0.45, 0.97)) for column in latent.T]
    return (latent > cuts).astype(float), labels


def _cub(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """112 attributes that 200 classes decide."""
    labels = rng.integers(200, size=n)
    latent = rng.normal(size=(200, 8)) @ rng.normal(0, 0.5, (8, 112)) + rng.normal(size=(200, 112))
    cuts = [np.quantile(column, rng.uniform(0.6, 0.95)) for column in latent.T]
    return (latent > cuts).astype(float)[labels], labels
