"""Scores with known properties."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import norm


@dataclass
class Simulated:
    scores: np.ndarray
    truth: np.ndarray
    labels: np.ndarray
    train: np.ndarray
    predictions: np.ndarray

    @property
    def arrays(self):
        return self.scores, self.truth, self.labels

    @property
    def split(self):
        return np.where(self.train, "train", "test")

    @property
    def names(self):
        return [f"c{index}" for index in range(self.truth.shape[1])]

    def table(self):
        """As an audit table."""
        columns = {"id": [f"{row:05}" for row in range(len(self.labels))], "label": self.labels}
        columns |= {"split": self.split, "prediction": self.predictions}
        columns |= {
            f"score:{n}": s.round(4) for n, s in zip(self.names, self.scores.T, strict=True)
        }
        columns |= {
            f"true:{n}": t.astype(int) for n, t in zip(self.names, self.truth.T, strict=True)
        }
        return pd.DataFrame(columns)


def simulate(n=1200, k=6, classes=3, signal=2.0, leak=0.0, seed=0):
    """Concepts lean on the class. `leak` is the class's share of a score's variance given truth."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=n)
    truth = (rng.random((n, k)) < rng.uniform(0.25, 0.6, (classes, k))[labels]).astype(float)
    effects = rng.normal(size=(classes, k))
    effects = (effects - effects.mean(axis=0)) / effects.std(axis=0)
    noise = np.sqrt(leak) * effects[labels] + np.sqrt(1 - leak) * rng.normal(size=(n, k))
    predictions = np.where(rng.random(n) < 0.7, labels, rng.integers(classes, size=n))
    return Simulated(signal * truth + noise, truth, labels, np.arange(n) < 0.6 * n, predictions)


def with_exceptions(n, k, classes, exceptions, auc, seed=0):
    """The class decides each concept but for so many rows. The scores are honest, with this AUC."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % classes
    usual = np.array([rng.permutation(classes) % 2 for _ in range(k)]).T
    flips = np.array([rng.permutation(n) < exceptions for _ in range(k)]).T
    truth = 1.0 * (usual[labels] ^ flips)
    scores = 2**0.5 * norm.ppf(auc) * truth + rng.normal(size=(n, k))
    return {"scores": scores, "truth": truth, "labels": labels}
