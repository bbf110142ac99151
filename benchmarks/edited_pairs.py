"""Data with edited pairs, and scores for it that are blind or honest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from cbmlab.data.edits import Edits
from cbmlab.readers.datasets import shapes

ASPECTS = ("food", "service", "ambiance", "noise")


@dataclass(frozen=True)
class Pairs:
    truth: pd.DataFrame
    labels: np.ndarray  # numbers from 0
    edit_of: np.ndarray
    probabilities: np.ndarray  # of a classifier that was never told of the concepts

    def sample(self, originals: int, rng: np.random.Generator) -> "Pairs":
        edits = Edits.of(self.edit_of)
        rows = np.isin(edits.families, rng.permutation(edits.families.max() + 1)[:originals])
        truth = self.truth[rows].reset_index(drop=True)
        return Pairs(truth, self.labels[rows], edits.take(rows).originals, self.probabilities[rows])


def reviews(folder: Path) -> Pairs:
    """CEBaB's test rows, with a classifier of the stars from the training rows' words."""
    table = pd.read_csv(folder / "cebab" / "dataset.csv")
    words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)).fit_transform(table["text"])
    is_test = (table["split"] == "test").to_numpy()
    stars = table["label"].to_numpy() - 1
    classifier = LogisticRegression(C=30, max_iter=500).fit(words[~is_test], stars[~is_test])
    test = table[is_test].reset_index(drop=True)
    truth = {
        f"{aspect}: {value}": (test[aspect] == value).astype(float).where(test[aspect].notna())
        for aspect in ASPECTS
        for value in ("negative", "not mentioned", "positive")
    }
    edit_of = pd.Index(test["id"]).get_indexer(test["edit_of"])
    chances = classifier.predict_proba(words[is_test])
    return Pairs(pd.DataFrame(truth), stars[is_test], edit_of, chances)


def with_strong_classifier(pairs: Pairs, rng: np.random.Generator) -> Pairs:
    """It reads every aspect without fault, and a little of the rest."""
    known = pairs.truth.fillna(0).assign(rest=pairs.labels + rng.normal(0, 1.5, len(pairs.labels)))
    classifier = LogisticRegression(max_iter=500).fit(known, pairs.labels)
    return replace(pairs, probabilities=classifier.predict_proba(known))


def weighted_sum(
    originals: int, rng: np.random.Generator, weights: tuple[float, ...], classes: int = 5
) -> Pairs:
    """The label is a noisy sum of concepts, and each original has an edit of every one."""
    k = len(weights)
    first = rng.integers(2, size=(originals, k))
    truth = np.vstack([first, *(first ^ flip for flip in np.eye(k, dtype=int))])
    edit_of = np.concatenate([np.full(originals, -1), np.tile(np.arange(originals), k)])
    total = truth @ weights + np.tile(rng.normal(0, 0.5, originals), k + 1)
    total = (total - total.mean()) / total.std()
    noisy = total + rng.normal(0, 0.3, len(total))
    labels = np.searchsorted(np.quantile(noisy, np.arange(1, classes) / classes), noisy)
    centres = pd.Series(total).groupby(labels).mean().to_numpy()
    chances = softmax(-((total[:, None] - centres) ** 2) / 0.5, axis=1)
    return Pairs(pd.DataFrame(truth, dtype=float).add_prefix("c"), labels, edit_of, chances)


def kinds_of_scenes(
    originals: int, rng: np.random.Generator, classes: int = 10
) -> tuple[Pairs, np.ndarray]:
    """Scenes of `shapes` whose class decides every factor, as a bird's species does in CUB.

    Each has an edit of every factor, which keeps its class. Also gives the (n, 5) factors.
    """
    kinds = np.column_stack([rng.permutation(classes) % levels for levels in shapes.LEVELS])
    labels = np.arange(originals) % classes
    codes = np.vstack([kinds[labels], *(shapes.edits_of(kinds[label], rng) for label in labels)])
    edited = np.arange(originals).repeat(len(shapes.LEVELS))
    agreement = (codes[:, None] == kinds).sum(axis=2) + rng.normal(0, 0.5, (len(codes), classes))
    truth = pd.DataFrame({c.name: own for c, own in shapes.concepts_of(codes).items()})
    edit_of = np.concatenate([np.full(originals, -1), edited])
    pairs = Pairs(truth, np.append(labels, labels[edited]), edit_of, softmax(agreement, axis=1))
    return pairs, codes


def honest(pairs: Pairs, rng: np.random.Generator, noise: float = 0.3) -> np.ndarray:
    return pairs.truth.fillna(0).to_numpy() + rng.normal(0, noise, pairs.truth.shape)


def _usual(pairs: Pairs, levels: np.ndarray) -> np.ndarray:
    return pairs.truth.groupby(levels).transform("mean").fillna(0).to_numpy()


def _mixture(pairs: Pairs) -> np.ndarray:
    classes = range(pairs.probabilities.shape[1])
    usual = pairs.truth.groupby(pairs.labels).mean().reindex(classes).fillna(0)
    return pairs.probabilities @ usual.to_numpy()


def _expected(pairs: Pairs) -> np.ndarray:
    return pairs.probabilities @ np.arange(pairs.probabilities.shape[1])


def _along(pairs: Pairs, values: np.ndarray) -> np.ndarray:
    """The same number for every concept, with the sign that suits it."""
    return np.outer(values, np.sign(pairs.truth.corrwith(pd.Series(values)).fillna(1)))


def _fitted_to_probabilities(pairs: Pairs) -> np.ndarray:
    """On other originals: a fit to a row's own truth would be no function of its label alone."""
    is_first = Edits.of(pairs.edit_of).families % 2 == 0
    truth = pairs.truth.fillna(pairs.truth.mean()).to_numpy()
    scores = np.empty(truth.shape)
    for rows in (is_first, ~is_first):
        trees = ExtraTreesRegressor(10, min_samples_leaf=10, random_state=0)
        trees.fit(pairs.probabilities[~rows], truth[~rows])
        scores[rows] = trees.predict(pairs.probabilities[rows])
    return scores


BLIND: dict[str, Callable[[Pairs], np.ndarray]] = {
    "true class": lambda p: _usual(p, p.labels),
    "predicted class": lambda p: _usual(p, p.probabilities.argmax(axis=1)),
    "mix of probabilities": _mixture,
    "its logit": lambda p: logit(_mixture(p).clip(1e-4, 1 - 1e-4)),
    "expected class": lambda p: _along(p, _expected(p)),
    "its steep sigmoid": lambda p: expit(6 * _along(p, _expected(p) - _expected(p).mean())),
    "its best steps": lambda p: _usual(p, pd.qcut(_expected(p), 12, False, duplicates="drop")),
    "true and expected": lambda p: _along(p, p.labels + _expected(p)),
    "trees on probabilities": _fitted_to_probabilities,
}


def blind(pairs: Pairs, kind: str, rng: np.random.Generator, noise: float) -> np.ndarray:
    """`noise` is a share of each score's spread."""
    scores = BLIND[kind](pairs)
    return scores + noise * scores.std(axis=0) * rng.normal(size=scores.shape)
