"""What a method's recipe is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cbmlab.data.annotations import Annotations
from cbmlab.data.images import ImageRef
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.encoders.encoder import Encoder
from cbmlab.errors import warn
from cbmlab.models.parts import Extractor, Linear
from cbmlab.options import Options

if TYPE_CHECKING:
    from torch import Tensor

# What a method can learn its concepts from, besides an annotator.
TRUTH, IMAGES_ALONE = "truth", "images alone"
_BEST_FEW = 5


@dataclass(frozen=True, eq=False)
class TrainingData:
    """All that a method may learn from. It has no test rows, and truth only for expert methods."""

    encoder: Encoder
    images: Sequence[ImageRef]
    features: np.ndarray  # (n, width)
    classes: np.ndarray  # (n,) numbered from 0
    class_names: tuple[str, ...]
    vocabulary: Vocabulary
    concepts: np.ndarray  # (n, k): the truth or the annotations' scores; NaN for unknown
    annotations: Annotations | None
    train: np.ndarray  # (n,) mask; the other rows validate
    seed: int

    def keeping(self, columns: np.ndarray) -> "TrainingData":
        return replace(
            self,
            vocabulary=self.vocabulary.take(columns),
            concepts=self.concepts[:, columns],
            annotations=self.annotations and self.annotations.keeping(columns),
        )

    def seen_by(self, encoder: Encoder) -> "TrainingData":
        return replace(self, encoder=encoder, features=encoder.embed_images(self.images))

    def centre_and_size(self) -> tuple[np.ndarray, float]:
        """Of the train rows' features. Descent is faster once both are taken out."""
        features = self.features[self.train].astype(np.float64)
        return features.mean(axis=0), float(np.sqrt(features.var(axis=0).mean())) or 1.0

    def tensor(self, values: np.ndarray) -> "Tensor":
        import torch

        dtype = torch.int64 if values.dtype.kind == "i" else torch.float32
        return torch.tensor(values, dtype=dtype, device=self.encoder.hardware.device)

    def parameter(self, values: np.ndarray) -> "Tensor":
        return self.tensor(values).requires_grad_()


@dataclass(frozen=True, eq=False)
class FittedCBM:
    data: TrainingData  # as it ended: with the encoder that was trained, and the concepts that stay
    extractor: Extractor
    head: Linear
    scale: str = "logits"
    residual: Linear | None = None  # from the features straight to the logits
    is_calibrated: bool = False  # the last layer gives log odds


@dataclass(frozen=True)
class Method:
    name: str
    options: type[Options]
    fit: Callable[[TrainingData, Any], FittedCBM]
    # TRUTH, IMAGES_ALONE or its usual annotator; or a function of its options that gives one.
    supervision: str | Callable[[Any], str]
    compares_with_text: bool = False  # so its backbone is the similarity model

    def learns_from(self, options: Options) -> str:
        return self.supervision if isinstance(self.supervision, str) else self.supervision(options)


def passing(merit: np.ndarray, passes: np.ndarray, test: str) -> np.ndarray:
    """The concepts that pass a filter; if none does, the few with the most merit."""
    if passes.any():
        return np.flatnonzero(passes)
    warn(f"No concept passes {test} (the best has {merit.max():.3g}), so the best few stay.")
    return np.sort(np.argsort(-merit, kind="stable")[:_BEST_FEW])
