"""What a recipe is given and gives back, and the gradient descent that its parts share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cbmlab.data.annotations import Annotations
from cbmlab.encoders.encoder import Encoder
from cbmlab.errors import InputError
from cbmlab.models.parts import Extractor, Linear
from cbmlab.options import Options

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class Lesson:
    """All that a method may learn from. It has no test rows, and truth only for expert methods."""

    encoder: Encoder
    features: np.ndarray  # (n, width)
    classes: np.ndarray  # (n,) numbered from 0
    concepts: np.ndarray  # (n, k): the truth or the annotations' scores; NaN for unknown
    annotations: Annotations | None
    train: np.ndarray  # (n,) mask; the other rows validate
    seed: int

    def tensor(self, values: np.ndarray) -> "Tensor":
        import torch

        dtype = torch.int64 if values.dtype.kind == "i" else torch.float32
        return torch.tensor(values, dtype=dtype, device=self.encoder.hardware.device)

    def parameter(self, values: np.ndarray) -> "Tensor":
        return self.tensor(values).requires_grad_()


@dataclass(frozen=True, eq=False)
class Bottleneck:
    extractor: Extractor
    head: Linear
    kept: np.ndarray  # the concepts that the extractor scores
    scale: str


@dataclass(frozen=True)
class Method:
    name: str
    options: type[Options]
    fit: Callable[[Lesson, Any], Bottleneck]
    annotator: str | None  # its usual one; None learns from the truth
    reads_annotator_features: bool = False  # has no backbone of its own


def descend(
    parameters: Sequence["Tensor"],
    loss: Callable[["Tensor"], "Tensor"],
    lesson: Lesson,
    *,
    learning_rate: float,
    batch_size: int,
    epochs: int,
    patience: int,
    weight_decay: float = 0.0,
    validate_every: int = 1,
    validation_loss: Callable[["Tensor"], "Tensor"] | None = None,
) -> list[np.ndarray]:
    """AdamW on `loss(rows)`. Returns the values that did best on the validation rows.

    It stops after `patience` validations without a gain.
    """
    import torch

    optimiser = torch.optim.AdamW(parameters, lr=learning_rate, weight_decay=weight_decay)
    rng = np.random.default_rng(lesson.seed)
    train, validation = np.flatnonzero(lesson.train), lesson.tensor(np.flatnonzero(~lesson.train))
    best, best_loss, waited = [], np.inf, 0
    for epoch in range(1, epochs + 1):
        for rows in lesson.tensor(rng.permutation(train)).tensor_split(
            -(-len(train) // batch_size)
        ):
            optimiser.zero_grad()
            loss(rows).backward()
            optimiser.step()
        if epoch % validate_every and epoch < epochs:
            continue
        with torch.no_grad():
            current = float((validation_loss or loss)(validation))
        waited += 1
        if current < best_loss:
            best = [parameter.detach().cpu().numpy().astype(np.float64) for parameter in parameters]
            best_loss, waited = current, 0
        if waited >= patience:
            break
    if not best:
        raise InputError(
            "Training diverged: the loss is not a number. Lower the learning rate (lr)."
        )
    return best
