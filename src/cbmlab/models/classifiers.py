"""The concept classifier: logits for 0/1 labels, on a frozen or a fine-tuned backbone."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field, model_validator

from cbmlab.encoders.fine_tuning import Tail
from cbmlab.models.backbones import BackboneOptions
from cbmlab.models.method import Lesson
from cbmlab.models.parts import Extractor, Linear
from cbmlab.models.train_loop import Schedule, descend, random_weights

if TYPE_CHECKING:
    from torch import Tensor

_FINE_TUNING_EPOCHS = 20


class ClassifierOptions(Schedule, BackboneOptions):
    hidden: int = Field(default=0, ge=0)  # the width of one hidden layer
    balanced: bool = True
    unfreeze: Annotated[int, Field(ge=0)] | Literal["all"] = 0
    weight_decay: float = Field(default=0.01, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _fewer_epochs_when_fine_tuning(cls, given: dict[str, Any]) -> dict[str, Any]:
        frozen = given.get("unfreeze", 0) in (0, "0")
        return given if frozen else {"epochs": _FINE_TUNING_EPOCHS} | given


@dataclass(frozen=True, eq=False)
class Extras:
    """More examples, one of which takes a train row's place with the given chance."""

    features: np.ndarray
    labels: np.ndarray
    chance: float


class ConceptClassifier:
    def __init__(
        self,
        lesson: Lesson,
        hidden: tuple[int, ...],
        balanced: bool,
        tail: Tail | None = None,
        extras: Extras | None = None,
    ) -> None:
        self.lesson, self.tail, self.extras = lesson, tail, extras
        self.rng = np.random.default_rng(lesson.seed)
        features, labels = lesson.features, lesson.concepts
        yes, no = ((labels[lesson.train] == value).sum(axis=0).clip(min=1) for value in (1, 0))
        if extras is not None:
            features = np.vstack([features, extras.features])
            labels = np.vstack([labels, extras.labels])
        cost = np.where(labels == 1, 1 / yes, 1 / no) * (yes + no) / 2 if balanced else 1.0
        self._targets = lesson.tensor(np.nan_to_num(labels))
        self._costs = lesson.tensor(cost * ~np.isnan(labels))
        self._mean, self._spread = lesson.centre_and_size()
        self._features, self._centre = lesson.tensor(features), lesson.tensor(self._mean)
        self.parameters = [
            lesson.parameter(values)
            for before, after in pairwise((features.shape[1], *hidden, labels.shape[1]))
            for values in (random_weights(self.rng, after, before), np.zeros(after))
        ]

    @classmethod
    def configured(cls, lesson: Lesson, options: ClassifierOptions) -> "ConceptClassifier":
        tail = None
        if options.unfreeze:
            tail = Tail(
                lesson.encoder, lesson.images, options.unfreeze, options.augment, lesson.seed
            )
        return cls(lesson, (options.hidden,) if options.hidden else (), options.balanced, tail)

    def fit(self, schedule: Schedule) -> tuple[Lesson, Extractor]:
        def loss(rows: "Tensor") -> "Tensor":
            rows = self._with_extras(rows)
            return self.loss(self.logits(rows), rows)

        return self.trained(descend(self.parameters, loss, self.lesson, schedule, tail=self.tail))

    def logits(self, rows: "Tensor") -> "Tensor":
        from torch.nn.functional import linear

        features = self.tail(rows) if self.tail else self._features[rows]
        values = linear((features - self._centre) / self._spread, *self.parameters[:2])
        for weight, bias in zip(self.parameters[2::2], self.parameters[3::2], strict=True):
            values = linear(values.relu(), weight, bias)
        return values

    def loss(self, logits: "Tensor", rows: "Tensor") -> "Tensor":
        """The mean cross-entropy, in which an unknown label costs nothing."""
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(logits, self._targets[rows], self._costs[rows])

    def trained(self, best: list[np.ndarray]) -> tuple[Lesson, Extractor]:
        """The lesson as the trained backbone sees it, and the extractor for those features."""
        first, *rest = map(Linear, best[::2], best[1::2])
        lesson = self.lesson.seen_by(self.tail.kept_encoder()) if self.tail else self.lesson
        return lesson, Extractor((first.after_standardising(self._mean, self._spread), *rest))

    def _with_extras(self, rows: "Tensor") -> "Tensor":
        import torch

        if self.extras is None or not torch.is_grad_enabled():
            return rows
        swapped = self.rng.random(len(rows)) < self.extras.chance
        others = len(self.lesson.features) + self.rng.integers(
            len(self.extras.labels), size=len(rows)
        )
        return self.lesson.tensor(np.where(swapped, others, rows.cpu().numpy()))


def fit_concept_classifier(lesson: Lesson, options: ClassifierOptions) -> tuple[Lesson, Extractor]:
    return ConceptClassifier.configured(lesson, options).fit(options)
