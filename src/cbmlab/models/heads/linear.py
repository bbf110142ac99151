"""The linear head, and ways to learn it from concept scores."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field
from scipy.special import softmax

from cbmlab.metrics.associations import class_associations
from cbmlab.models.heads.fitting import fit_weights
from cbmlab.models.method import TrainingData
from cbmlab.models.parts import LabelHead, SideChannel, Terms
from cbmlab.models.training.loop import OptimiserOptions, train_loop
from cbmlab.options import Options
from cbmlab.solvers.linear import Linear

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class LinearHead(Linear, LabelHead):
    kind = "linear"

    def logits(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return self(scores)

    @property
    def linear(self) -> Linear:
        return self

    def terms(
        self, features: np.ndarray, scores: np.ndarray, label: int, intervention_values: np.ndarray
    ) -> Terms:
        return Terms(self.weight[label], self.weight[label] * scores, self.bias[label], 0.0)


class SignOptions(Options):
    signs: bool = Field(
        default=False,
        description="Let a concept count only for the classes that it goes with in its labels.",
    )


class SparseHeadOptions(SignOptions):
    lam: float = Field(
        default=7e-4,
        ge=0,
        description="The head's l1 penalty; more gives fewer concepts for each class.",
    )
    alpha: float = Field(
        default=0.99, gt=0, le=1, description="The l1 share of the head's penalty."
    )


def fit_sparse_head(
    scores: np.ndarray, data: TrainingData, options: SparseHeadOptions
) -> LinearHead:
    from cbmlab.models.sparse_head import SparseHead

    rows = np.flatnonzero(data.train)
    head = SparseHead(options.lam, options.alpha)
    found = fit_weights(scores[rows], rows, data, head, options.signs)
    return LinearHead(found.weight, found.bias)


def allowed_signs(data: TrainingData, options: SignOptions) -> np.ndarray | None:
    """(classes, k): 1 where a class has more of a concept than the others, and -1 where less."""
    return np.sign(class_associations(data.concepts, data.classes)) if options.signs else None


def fit_svm_head(scores: np.ndarray, data: TrainingData, c: float) -> LinearHead:
    """One class against the rest. Two classes get half of the one margin each."""
    from sklearn.svm import LinearSVC

    svm = LinearSVC(C=c, class_weight="balanced", dual=False, max_iter=10_000)
    svm.fit(scores[data.train], data.classes[data.train])
    if len(svm.classes_) > 2:
        return LinearHead(svm.coef_, svm.intercept_)
    halves = np.array([-0.5, 0.5])
    return LinearHead(halves[:, None] * svm.coef_, halves * svm.intercept_)


def fit_softmax_head(
    scores: np.ndarray,
    data: TrainingData,
    start: np.ndarray,
    temperature: float,
    settings: OptimiserOptions,
) -> LinearHead:
    """LaBo's head: each class's logit is a weighted mean of the scores, with no bias."""
    from torch.nn import functional

    inputs = data.tensor(temperature * scores)
    classes = data.tensor(data.classes)
    affinity = data.parameter(start)

    def loss(rows: "Tensor") -> "Tensor":
        logits = inputs[rows] @ affinity.softmax(dim=1).T
        return data.target.loss(functional, logits, classes[rows])

    (best,) = train_loop([affinity], loss, data, settings)
    return LinearHead.without_bias(temperature * softmax(best, axis=1))


def fit_residual(logits: np.ndarray, data: TrainingData) -> SideChannel:
    """PH-CBM's correction to a finished head's logits, read from the features themselves."""
    from torch.nn import functional

    mean, spread = data.centre_and_size()
    inputs = data.tensor((data.features - mean) / spread)
    given = data.tensor(logits)
    classes = data.tensor(data.classes)
    weight = data.parameter(np.zeros((logits.shape[1], len(mean))))
    bias = data.parameter(np.zeros(logits.shape[1]))

    def loss(rows: "Tensor") -> "Tensor":
        corrected = given[rows] + functional.linear(inputs[rows], weight, bias)
        return (
            data.target.loss(functional, corrected, classes[rows]) + 1e-3 * weight.square().mean()
        )

    best = train_loop([weight, bias], loss, data, OptimiserOptions(lr=1e-3, epochs=100))
    return SideChannel(*best).after_standardising(mean, spread)
