"""Ways to learn the label from concept scores."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field
from scipy.special import softmax

from cbmlab.models.fitting import Lesson, descend
from cbmlab.models.parts import Linear
from cbmlab.models.sparse_head import SparseHead
from cbmlab.options import Options

if TYPE_CHECKING:
    from torch import Tensor


class SparseHeadOptions(Options):
    lam: float = Field(7e-4, ge=0)
    alpha: float = Field(0.99, gt=0, le=1)


def fit_sparse_head(scores: np.ndarray, lesson: Lesson, options: SparseHeadOptions) -> Linear:
    head = SparseHead(options.lam, options.alpha)
    head.fit(scores[lesson.train], lesson.classes[lesson.train])
    return Linear(head.coef_, head.intercept_)


def fit_softmax_head(
    scores: np.ndarray, lesson: Lesson, *, temperature: float, **schedule: float
) -> Linear:
    """LaBo's head: each class's logit is a weighted mean of the scores, with no bias."""
    from torch.nn.functional import cross_entropy

    inputs, classes = lesson.tensor(temperature * scores), lesson.tensor(lesson.classes)
    shape = int(lesson.classes.max()) + 1, scores.shape[1]
    start = np.random.default_rng(lesson.seed).normal(0, np.sqrt(2 / shape[1]), shape)
    affinity = lesson.parameter(start)

    def loss(rows: "Tensor") -> "Tensor":
        return cross_entropy(inputs[rows] @ affinity.softmax(dim=1).T, classes[rows])

    (best,) = descend([affinity], loss, lesson, **schedule)  # type: ignore[arg-type]
    return Linear(temperature * softmax(best, axis=1), np.zeros(len(best)))
