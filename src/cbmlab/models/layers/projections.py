"""Linear ways from frozen features to concept scores."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cbmlab.annotators.similarity import directions_behind
from cbmlab.encoders.encoder import unit_rows
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.method import TrainingData
from cbmlab.models.training.loop import OptimiserOptions, random_weights, train_loop
from cbmlab.solvers.linear import Linear

if TYPE_CHECKING:
    from torch import Tensor


def text_directions(data: TrainingData) -> np.ndarray | None:
    """(k, width), if the data's annotations are its own encoder's similarities."""
    if data.annotations is None:
        return None
    return directions_behind(data.annotations, data.image_encoder, data.features)


def fit_cubed_cosine_projection(
    data: TrainingData, *, learning_rate: float, steps: int
) -> Extractor:
    """LF-CBM's projection: each output should peak on the images where its concept's score does."""
    from torch.nn.functional import normalize

    mean, spread = data.centre_and_size()
    inputs = data.tensor((data.features - mean) / spread)
    targets = data.tensor(filled(data))
    shape = targets.shape[1], inputs.shape[1]
    weight = data.parameter(random_weights(np.random.default_rng(data.seed), *shape))

    def loss(rows: "Tensor") -> "Tensor":
        ours, theirs = (
            normalize(normalize(values - values.mean(dim=0), dim=0) ** 3, dim=0)
            for values in (inputs[rows] @ weight.T, targets[rows])
        )
        return -(ours * theirs).sum(dim=0).mean()

    batches = -(-int(data.train.sum()) // 50_000)
    epochs = max(1, steps // batches)
    settings = OptimiserOptions(lr=learning_rate, batch_size=50_000, epochs=epochs, patience=1)
    (best,) = train_loop([weight], loss, data, settings, validate_every=max(1, 50 // batches))
    return Extractor((Linear.without_bias(best / spread),))


def cubed_cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """LF-CBM's similarity, for each column."""
    ours, theirs = (unit_rows(unit_rows((v - v.mean(axis=0)).T) ** 3) for v in (first, second))
    return (ours * theirs).sum(axis=1)


def fit_linear_copy(data: TrainingData, unit_inputs: bool = True) -> Extractor:
    """Ridge regression onto the scores, which stands in for their annotator on new images."""
    from sklearn.linear_model import RidgeCV

    ridge = RidgeCV(np.logspace(-6, 1, 8), alpha_per_target=True)
    features = data.features[data.train].astype(np.float64)
    ridge.fit(unit_rows(features) if unit_inputs else features, filled(data)[data.train])
    layer = Linear(np.atleast_2d(ridge.coef_), np.atleast_1d(ridge.intercept_))
    return Extractor((layer,), unit_inputs)


def fit_activation_vectors(data: TrainingData, *, examples: int, c: float) -> Extractor:
    """The distance from an SVM's boundary between some images with a concept and some without."""
    from sklearn.svm import SVC

    rng = np.random.default_rng(data.seed)
    planes = []
    for labels in data.concepts.T:
        sides = (np.flatnonzero(data.train & (labels == value)) for value in (0, 1))
        rows = np.concatenate([rng.permutation(side)[:examples] for side in sides])
        svm = SVC(C=c, kernel="linear", class_weight="balanced")
        svm.fit(data.features[rows], labels[rows])
        planes.append(np.append(svm.coef_, svm.intercept_) / (np.linalg.norm(svm.coef_) or 1))
    return Extractor((Linear(np.array(planes)[:, :-1], np.array(planes)[:, -1]),))


def filled(data: TrainingData) -> np.ndarray:
    """The scores, with each concept's train mean where one is unknown."""
    scores = pd.DataFrame(data.concepts)
    return scores.fillna(scores[data.train].mean()).fillna(0).to_numpy()
