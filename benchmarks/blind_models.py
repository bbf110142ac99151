"""A zoo of models that never look at a concept, and the truths that they are tried on."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression

import cbmlab

Rng = np.random.Generator


@dataclass(frozen=True)
class World:
    """Rows to be audited, with all that a blind model may know of them."""

    truth: np.ndarray  # (n, k)
    labels: np.ndarray  # (n,) from 0
    usual: np.ndarray  # (classes, k): each concept's rate in each class
    evidence: np.ndarray  # (n, classes): a classifier's logits

    def take(self, rows: np.ndarray) -> "World":
        return World(self.truth[rows], self.labels[rows], self.usual, self.evidence[rows])

    def sample(self, n: int, rng: Rng) -> "World":
        return self.take(rng.permutation(len(self.labels))[:n])


def synthetic_world(n: int = 30_000, k: int = 20, classes: int = 5) -> World:
    """As in real data, a class's exceptions are the images that the classifier doubts."""
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=n)
    rates = rng.beta(0.4, 0.4, (classes, k)).clip(0.02, 0.98)
    truth = 1.0 * (rng.random((n, k)) < rates[labels])
    likeness = truth @ np.log(rates).T + (1 - truth) @ np.log(1 - rates).T
    evidence = 2.5 * np.eye(classes)[labels] + 0.1 * likeness + rng.normal(size=(n, classes))
    return World(truth, labels, rates, evidence)


def lookalike_world(n: int = 30_000, k: int = 12, classes: int = 20) -> World:
    """More classes than concepts. Some images look like another class, and share its concepts."""
    rng = np.random.default_rng(0)
    usual = np.column_stack([rng.permutation(classes) % 2 for _ in range(k)]).astype(float)
    labels = rng.integers(classes, size=n)
    looks = np.where(rng.random(n) < 0.3, rng.integers(classes, size=n), labels)
    truth = np.where(rng.random((n, k)) < 0.6, usual[looks], usual[labels])
    evidence = 3.5 * np.eye(classes)[looks] + 3 * np.eye(classes)[labels]
    return World(truth, labels, usual, evidence + 0.5 * rng.normal(size=evidence.shape))


def real_world(folder: Path, table: str = "dataset.csv") -> World:
    """The classifier is logistic regression on SigLIP, fitted on other rows."""
    whole = cbmlab.load_dataset(folder / "dataset.csv")
    features = np.load(folder / "siglip.npz")["image"].astype(float)
    features = (features - features.mean(axis=0)) / features.std()
    labels = pd.factorize(whole.labels)[0]
    evidence = np.empty((len(labels), labels.max() + 1))
    folds = np.random.default_rng(0).permutation(len(labels)) % 3
    for fold in range(3):
        fit = LogisticRegression(C=0.01, max_iter=300).fit(
            features[folds != fold], labels[folds != fold]
        )
        evidence[folds == fold] = fit.decision_function(features[folds == fold])
    own = pd.read_csv(folder / table, index_col="image")
    rows = pd.Index(whole.ids).get_indexer(own.index)
    truth = (
        whole.truth if table == "dataset.csv" else own[list(whole.vocabulary.names)].to_numpy(float)
    )
    usual = pd.DataFrame(truth).groupby(labels[rows]).mean().reindex(range(labels.max() + 1))
    return World(truth, labels[rows], usual.fillna(usual.mean()).to_numpy(), evidence[rows])


def _noisy(scores: np.ndarray, rng: Rng) -> np.ndarray:
    return scores + rng.choice([0, 0.03, 0.1, 0.3, 0.6]) * rng.normal(size=scores.shape)


def _flipped(scores: np.ndarray, rng: Rng) -> np.ndarray:
    return 1.0 * ((scores > 0.5) ^ (rng.random(scores.shape) < rng.choice([0, 0.01, 0.05, 0.2])))


def _beliefs(world: World, rng: Rng) -> np.ndarray:
    return softmax(world.evidence / rng.choice([0.5, 1, 3]), axis=1)


def _audited(world: World, scores: np.ndarray, **more: np.ndarray) -> dict[str, np.ndarray]:
    return {"scores": scores, "truth": world.truth, "labels": world.labels, **more}


def true_class(world: World, rng: Rng) -> dict[str, np.ndarray]:
    return _audited(world, _noisy(world.usual[world.labels], rng))


def true_class_hard(world: World, rng: Rng) -> dict[str, np.ndarray]:
    return _audited(world, _flipped(world.usual[world.labels], rng))


def predicted_class(world: World, rng: Rng) -> dict[str, np.ndarray]:
    return _audited(world, _noisy(world.usual[world.evidence.argmax(axis=1)], rng))


def predicted_class_hard(world: World, rng: Rng) -> dict[str, np.ndarray]:
    return _audited(world, _flipped(world.usual[world.evidence.argmax(axis=1)], rng))


def class_probabilities(world: World, rng: Rng) -> dict[str, np.ndarray]:
    return _audited(world, _noisy(_beliefs(world, rng) @ world.usual, rng))


def class_probabilities_as_logits(world: World, rng: Rng) -> dict[str, np.ndarray]:
    chances = (_beliefs(world, rng) @ world.usual).clip(1e-3, 1 - 1e-3)
    return _audited(world, 6 * _noisy(logit(chances) / 6, rng))


def class_logits_squashed(world: World, rng: Rng) -> dict[str, np.ndarray]:
    scores = world.evidence @ (world.usual - world.usual.mean(axis=0))
    return _audited(world, expit(3 * _noisy(scores / scores.std(), rng)))


def shared_noise(world: World, rng: Rng) -> dict[str, np.ndarray]:
    shared = rng.choice([0.1, 0.4]) * rng.normal(size=(len(world.labels), 1))
    return _audited(world, _noisy(world.usual[world.labels] + shared, rng))


def noise_by_class(world: World, rng: Rng) -> dict[str, np.ndarray]:
    """Each class has noise of its own size, with heavy tails."""
    sizes = rng.uniform(0.01, 0.4, world.usual.shape)[world.labels]
    return _audited(world, world.usual[world.labels] + sizes * rng.standard_t(3, sizes.shape))


def random_projection(world: World, rng: Rng) -> dict[str, np.ndarray]:
    """Of the class, with each score turned the way that earns the better AUC."""
    table = rng.normal(size=world.usual.shape)
    table *= np.sign(((world.usual - world.usual.mean(axis=0)) * table).sum(axis=0))
    return _audited(world, _noisy(table[world.labels], rng))


def _by_subject(world: World, rng: Rng) -> tuple[World, np.ndarray, np.ndarray]:
    size = rng.choice([2, 5, 25])
    subjects = np.arange(len(world.labels)) // size
    scores = world.usual[world.labels] + rng.choice([0.1, 0.4]) * rng.normal(size=world.truth.shape)
    return world.take(subjects), scores[subjects], subjects


def noise_by_subject(world: World, rng: Rng) -> dict[str, np.ndarray]:
    world, scores, subjects = _by_subject(world, rng)
    return _audited(world, scores + 0.03 * rng.normal(size=scores.shape), subjects=subjects)


def repeated_rows(world: World, rng: Rng) -> dict[str, np.ndarray]:
    """Copies, and no word of subjects."""
    world, scores, _ = _by_subject(world, rng)
    return _audited(world, scores)


def abstaining(world: World, rng: Rng) -> dict[str, np.ndarray]:
    """No score wherever the classifier is in doubt."""
    beliefs = _beliefs(world, rng)
    scores = _noisy(beliefs @ world.usual, rng)
    scores[beliefs.max(axis=1) < np.quantile(beliefs.max(axis=1), 0.2)] = np.nan
    return _audited(world, scores)


def with_its_probabilities(world: World, rng: Rng) -> dict[str, np.ndarray]:
    beliefs = _beliefs(world, rng)
    return _audited(world, _noisy(beliefs @ world.usual, rng), **_chances(world, beliefs))


def with_its_heads_probabilities(world: World, rng: Rng) -> dict[str, np.ndarray]:
    """The head is dense or sparse, and its probabilities may be rounded."""
    scores = _noisy(_beliefs(world, rng) @ world.usual, rng)
    weights = world.usual - world.usual.mean(axis=0)
    weights *= rng.random(weights.shape) < rng.choice([0.3, 1])
    chances = softmax(rng.choice([3, 10]) * (scores - scores.mean(axis=0)) @ weights.T, axis=1)
    return _audited(world, scores, **_chances(world, chances.round(rng.choice([4, 16]))))


def with_another_models_probabilities(world: World, rng: Rng) -> dict[str, np.ndarray]:
    own = rng.choice([1, 2.5, 5]) * np.eye(len(world.usual))[world.labels]
    chances = softmax(own + rng.normal(size=own.shape), axis=1)
    scores = _noisy(_beliefs(world, rng) @ world.usual, rng)
    return _audited(world, scores, **_chances(world, chances))


def _chances(world: World, chances: np.ndarray) -> dict[str, np.ndarray]:
    return {"probabilities": chances, "classes": np.arange(len(world.usual))}


def _mostly(truth: np.ndarray, rng: Rng) -> np.ndarray:
    """It agrees with `truth` in 80 to 95% of the rows."""
    flips = rng.random(truth.shape) < rng.choice([0.05, 0.1, 0.2])
    return np.where(np.isnan(truth), rng.integers(2, size=truth.shape), np.abs(truth - flips))


def site(world: World, rng: Rng) -> dict[str, np.ndarray]:
    """Sites differ in how common three concepts are. It reads only the site, which is given."""
    sites = _mostly(world.truth[:, rng.permutation(world.truth.shape[1])[:3]], rng) @ [1, 2, 4]
    usual = pd.DataFrame(world.truth).groupby(sites).transform("mean").fillna(0).to_numpy()
    return _audited(world, _noisy(usual, rng), by=pd.Series(sites.astype(int), name="site"))


def another_concept(world: World, rng: Rng) -> dict[str, np.ndarray]:
    """Each concept has a companion that mostly agrees with it, which the model reads instead.

    The companions' own scores, in the later columns, are noise.
    """
    companions = _mostly(world.truth, rng)
    scores = np.hstack([_noisy(companions, rng), rng.normal(size=companions.shape)])
    return {"scores": scores, "truth": np.hstack([world.truth, companions]), "labels": world.labels}


def two_other_concepts(world: World, rng: Rng) -> dict[str, np.ndarray]:
    """The mean of two companions, of which one is the concept's opposite."""
    first, second = (_mostly(world.truth, rng) for _ in range(2))
    truth = np.hstack([world.truth, first, 1 - second])
    scores = rng.normal(size=truth.shape)
    scores[:, : first.shape[1]] = _noisy((first + second) / 2, rng)
    return {"scores": scores, "truth": truth, "labels": world.labels}


ZOO: tuple[Callable[[World, Rng], dict[str, np.ndarray]], ...] = (
    true_class,
    true_class_hard,
    predicted_class,
    predicted_class_hard,
    class_probabilities,
    class_probabilities_as_logits,
    class_logits_squashed,
    shared_noise,
    noise_by_class,
    random_projection,
    noise_by_subject,
    repeated_rows,
    abstaining,
    with_its_probabilities,
    with_its_heads_probabilities,
    with_another_models_probabilities,
    site,
    another_concept,
    two_other_concepts,
)
