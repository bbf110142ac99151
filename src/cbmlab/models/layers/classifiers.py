"""The concept classifier: logits for 0/1 labels, on a frozen or a fine-tuned backbone."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field, model_validator

from cbmlab.data.kinds import columns_by_kind
from cbmlab.encoders.fine_tuning import FineTuner
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.method import TrainingData
from cbmlab.models.training.backbones import BackboneOptions
from cbmlab.models.training.loop import OptimiserOptions, random_weights, train_loop
from cbmlab.solvers.linear import Linear

if TYPE_CHECKING:
    from torch import Tensor

_FINE_TUNING_EPOCHS = 20


class ClassifierOptions(OptimiserOptions, BackboneOptions):
    hidden: int = Field(default=0, ge=0, description="The width of one hidden layer; 0 for none.")
    balanced: bool = Field(default=True, description="Weigh each concept's yes and no equally.")
    unfreeze: Annotated[int, Field(ge=0)] | Literal["all"] = Field(
        default=0, description="How many of the backbone's last layers learn too, or 'all'."
    )
    weight_decay: float = Field(default=0.01, ge=0, description="AdamW's weight decay.")

    @property
    def trains_backbone(self) -> bool:
        return bool(self.unfreeze or self.pretrain)

    @model_validator(mode="before")
    @classmethod
    def _fewer_epochs_when_fine_tuning(cls, given: dict[str, Any]) -> dict[str, Any]:
        frozen = given.get("unfreeze", 0) in (0, "0")
        return given if frozen else {"epochs": _FINE_TUNING_EPOCHS} | given


@dataclass(frozen=True, eq=False)
class CropAugmentation:
    """More examples, one of which takes a train row's place with the given chance."""

    features: np.ndarray
    labels: np.ndarray
    chance: float


class ConceptClassifier:
    def __init__(
        self,
        data: TrainingData,
        hidden: tuple[int, ...],
        balanced: bool,
        tuner: FineTuner | None = None,
        crops: CropAugmentation | None = None,
    ) -> None:
        self.data, self.tuner, self.crops = data, tuner, crops
        self.rng = np.random.default_rng(data.seed)
        features, labels = data.features, data.concepts
        if crops is not None:
            features = np.vstack([features, crops.features])
            labels = np.vstack([labels, crops.labels])
        self._columns = columns_by_kind(data.vocabulary.kinds)
        costs = 1.0 * ~np.isnan(labels)
        if balanced:
            for kind, own in self._columns.items():
                costs[:, own] *= kind.balancing_weights(
                    labels[:, own], data.concepts[data.train][:, own]
                )
        self._targets = data.tensor(np.nan_to_num(labels))
        self._costs = data.tensor(costs)
        self._mean, self._spread = data.centre_and_size()
        self._features = data.tensor(features)
        self._centre = data.tensor(self._mean)
        self.parameters = [
            data.parameter(values)
            for before, after in pairwise((features.shape[1], *hidden, labels.shape[1]))
            for values in (random_weights(self.rng, after, before), np.zeros(after))
        ]

    @classmethod
    def configured(cls, data: TrainingData, options: ClassifierOptions) -> "ConceptClassifier":
        tuner = None
        if options.unfreeze:
            tuner = FineTuner(
                data.image_encoder, data.inputs, options.unfreeze, options.augment, data.seed
            )
        return cls(data, (options.hidden,) if options.hidden else (), options.balanced, tuner)

    def fit(self, settings: OptimiserOptions) -> tuple[TrainingData, Extractor]:
        def loss(rows: "Tensor") -> "Tensor":
            rows = self._with_crops(rows)
            return self.loss(self.logits(rows), rows)

        return self.trained(
            train_loop(self.parameters, loss, self.data, settings, tuner=self.tuner)
        )

    def logits(self, rows: "Tensor") -> "Tensor":
        from torch.nn.functional import linear

        features = self.tuner(rows) if self.tuner else self._features[rows]
        values = linear((features - self._centre) / self._spread, *self.parameters[:2])
        for weight, bias in zip(self.parameters[2::2], self.parameters[3::2], strict=True):
            values = linear(values.relu(), weight, bias)
        return values

    def loss(self, logits: "Tensor", rows: "Tensor") -> "Tensor":
        """The mean over rows and concepts, in which an unknown label costs nothing."""
        from torch.nn import functional

        total: Any = 0
        for kind, own in self._columns.items():
            labels = self._targets[rows][:, own]
            mean = kind.loss(functional, logits[:, own], labels, self._costs[rows][:, own])
            total += mean * (labels.shape[1] / logits.shape[1])
        return total

    def trained(self, best: list[np.ndarray]) -> tuple[TrainingData, Extractor]:
        """The data as the trained backbone sees it, and the extractor for those features."""
        first, *rest = map(Linear, best[::2], best[1::2])
        data = self.data.seen_by(self.tuner.kept_encoder()) if self.tuner else self.data
        return data, Extractor((first.after_standardising(self._mean, self._spread), *rest))

    def _with_crops(self, rows: "Tensor") -> "Tensor":
        import torch

        if self.crops is None or not torch.is_grad_enabled():
            return rows
        swapped = self.rng.random(len(rows)) < self.crops.chance
        others = len(self.data.features) + self.rng.integers(len(self.crops.labels), size=len(rows))
        return self.data.tensor(np.where(swapped, others, rows.cpu().numpy()))


def fit_concept_classifier(
    data: TrainingData, options: ClassifierOptions
) -> tuple[TrainingData, Extractor]:
    return ConceptClassifier.configured(data, options).fit(options)
