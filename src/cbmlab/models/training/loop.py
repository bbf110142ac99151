"""The gradient descent that the methods' parts share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from cbmlab.console import progress
from cbmlab.encoders.fine_tuning import FineTuner
from cbmlab.errors import InputError
from cbmlab.models.method import TrainingData
from cbmlab.models.training.adamw import AdamW
from cbmlab.options import Options

if TYPE_CHECKING:
    from torch import Tensor


class OptimiserOptions(Options):
    lr: float = Field(default=1e-3, gt=0, description="The learning rate.")
    weight_decay: float = Field(default=0.0, ge=0, description="AdamW's weight decay.")
    batch_size: int = Field(default=64, ge=1, description="Rows in each step.")
    epochs: int = Field(default=300, ge=1, description="The most passes over the train rows.")
    patience: int = Field(
        default=16, ge=1, description="Validations without a gain, after which training stops."
    )


def train_loop(
    parameters: Sequence["Tensor"],
    loss: Callable[["Tensor"], "Tensor"],
    data: TrainingData,
    settings: OptimiserOptions,
    *,
    validate_every: int = 1,
    tuner: FineTuner | None = None,
) -> list[np.ndarray]:
    """AdamW on `loss(rows)`. Returns the values that did best on the validation rows.

    A `tuner` learns too, and keeps its weights from that same epoch. Such a run has few epochs to
    settle in, so its learning rate falls along a cosine.
    """
    import torch

    learning = [*parameters, *(tuner.parameters if tuner else ())]
    optimiser = AdamW(learning, settings.lr, settings.weight_decay)
    rng = np.random.default_rng(data.seed)
    validation = np.flatnonzero(~data.train)
    best, best_loss, waited = [], np.inf, 0
    counter: Any = progress("Fine-tuning", settings.epochs) if tuner else nullcontext()
    with counter as advance:
        for epoch in range(1, settings.epochs + 1):
            for rows in batches(data, settings.batch_size, rng):
                optimiser.descend(loss(rows))
            if tuner:
                left = (1 + np.cos(np.pi * epoch / settings.epochs)) / 2
                optimiser.rate = settings.lr * float(left)
                advance(1)
            if epoch % validate_every and epoch < settings.epochs:
                continue
            with torch.no_grad():
                current = float(loss(data.tensor(validation)))
            waited += 1
            if current < best_loss:
                best = [as_array(tensor) for tensor in parameters]
                best_loss = current
                waited = 0
                if tuner:
                    tuner.keep()
            if waited >= settings.patience:
                break
    if not best:
        raise InputError(
            "Training diverged: the loss is not a number. Lower the learning rate (lr)."
        )
    return best


def batches(data: TrainingData, size: int, rng: np.random.Generator) -> Iterator["Tensor"]:
    """One epoch of the train rows, in batches of even size."""
    rows = rng.permutation(np.flatnonzero(data.train))
    yield from data.tensor(rows).tensor_split(-(-len(rows) // size))


def as_array(tensor: "Tensor") -> np.ndarray:
    return tensor.detach().cpu().numpy().astype(np.float64)


def random_weights(rng: np.random.Generator, outputs: int, inputs: int) -> np.ndarray:
    """As torch initialises a linear layer, but from a generator of our own."""
    return rng.uniform(-1, 1, (outputs, inputs)) / np.sqrt(inputs)
