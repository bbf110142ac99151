"""Ways to learn concept scores from frozen features."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cbmlab.encoders.encoder import unit_rows
from cbmlab.models.fitting import Lesson, descend
from cbmlab.models.parts import Extractor, Linear

if TYPE_CHECKING:
    from torch import Tensor


def fit_concept_classifier(
    lesson: Lesson, *, hidden: tuple[int, ...], balanced: bool, **schedule: float
) -> Extractor:
    """Logits, by cross-entropy on the known 0/1 labels."""
    from torch.nn.functional import binary_cross_entropy_with_logits, linear

    labels, mean, spread = lesson.concepts, *_centre_and_size(lesson)
    yes, no = ((labels[lesson.train] == value).sum(axis=0).clip(min=1) for value in (1, 0))
    cost = np.where(labels == 1, 1 / yes, 1 / no) * (yes + no) / 2 if balanced else 1.0
    inputs = lesson.tensor((lesson.features - mean) / spread)
    targets, costs = lesson.tensor(np.nan_to_num(labels)), lesson.tensor(cost * ~np.isnan(labels))

    rng, parameters = np.random.default_rng(lesson.seed), []
    for before, after in pairwise((inputs.shape[1], *hidden, labels.shape[1])):
        parameters += [_random_weights(rng, after, before), np.zeros(after)]
    tensors = [lesson.parameter(values) for values in parameters]

    def loss(rows: "Tensor") -> "Tensor":
        values = linear(inputs[rows], *tensors[:2])
        for weight, bias in zip(tensors[2::2], tensors[3::2], strict=True):
            values = linear(values.relu(), weight, bias)
        return binary_cross_entropy_with_logits(values, targets[rows], costs[rows])

    best = descend(tensors, loss, lesson, **schedule)  # type: ignore[arg-type]
    first, *rest = map(Linear, best[::2], best[1::2])
    return Extractor((first.after_standardising(mean, spread), *rest))


def fit_cubed_cosine_projection(lesson: Lesson, *, learning_rate: float, steps: int) -> Extractor:
    """LF-CBM's projection: each output should peak on the images where its concept's score does."""
    from torch.nn.functional import normalize

    # Neither the mean nor the size of the features changes the loss, but both slow its descent.
    mean, spread = _centre_and_size(lesson)
    inputs, targets = (
        lesson.tensor((lesson.features - mean) / spread),
        lesson.tensor(filled(lesson)),
    )
    shape = targets.shape[1], inputs.shape[1]
    weight = lesson.parameter(_random_weights(np.random.default_rng(lesson.seed), *shape))

    def loss(rows: "Tensor") -> "Tensor":
        ours, theirs = (
            normalize(normalize(values - values.mean(dim=0), dim=0) ** 3, dim=0)
            for values in (inputs[rows] @ weight.T, targets[rows])
        )
        return -(ours * theirs).sum(dim=0).mean()

    batches = -(-int(lesson.train.sum()) // 50_000)
    (best,) = descend(
        [weight],
        loss,
        lesson,
        learning_rate=learning_rate,
        batch_size=50_000,
        epochs=max(1, steps // batches),
        validate_every=max(1, 50 // batches),
        patience=1,
    )
    return Extractor((Linear(best / spread, np.zeros(len(best))),))


def cubed_cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """LF-CBM's similarity, for each column."""
    ours, theirs = (unit_rows(unit_rows((v - v.mean(axis=0)).T) ** 3) for v in (first, second))
    return (ours * theirs).sum(axis=1)


def fit_linear_copy(lesson: Lesson) -> Extractor:
    """Ridge regression onto the scores, which stands in for their annotator on new images."""
    from sklearn.linear_model import RidgeCV

    ridge = RidgeCV(np.logspace(-6, 1, 8), alpha_per_target=True)
    features = unit_rows(lesson.features[lesson.train].astype(np.float64))
    ridge.fit(features, filled(lesson)[lesson.train])
    layer = Linear(np.atleast_2d(ridge.coef_), np.atleast_1d(ridge.intercept_))
    return Extractor((layer,), unit_inputs=True)


def filled(lesson: Lesson) -> np.ndarray:
    """The scores, with each concept's train mean where one is unknown."""
    scores = pd.DataFrame(lesson.concepts)
    return scores.fillna(scores[lesson.train].mean()).fillna(0).to_numpy()


def _centre_and_size(lesson: Lesson) -> tuple[np.ndarray, float]:
    features = lesson.features[lesson.train].astype(np.float64)
    return features.mean(axis=0), float(np.sqrt(features.var(axis=0).mean())) or 1.0


def _random_weights(rng: np.random.Generator, outputs: int, inputs: int) -> np.ndarray:
    """As torch initialises a linear layer, but from a generator of our own."""
    return rng.uniform(-1, 1, (outputs, inputs)) / np.sqrt(inputs)
