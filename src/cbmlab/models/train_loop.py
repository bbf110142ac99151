"""The gradient descent that the methods' parts share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from cbmlab.console import progress
from cbmlab.encoders.fine_tuning import Tail
from cbmlab.errors import InputError
from cbmlab.models.method import Lesson
from cbmlab.options import Options

if TYPE_CHECKING:
    from torch import Tensor


class Schedule(Options):
    lr: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    batch_size: int = Field(default=64, ge=1)
    epochs: int = Field(default=300, ge=1)
    patience: int = Field(
        default=16, ge=1
    )  # validations without a gain, after which training stops


def descend(
    parameters: Sequence["Tensor"],
    loss: Callable[["Tensor"], "Tensor"],
    lesson: Lesson,
    schedule: Schedule,
    *,
    validate_every: int = 1,
    tail: Tail | None = None,
) -> list[np.ndarray]:
    """AdamW on `loss(rows)`. Returns the values that did best on the validation rows.

    A `tail` learns too, and keeps its weights from that same epoch. Such a run has few epochs to
    settle in, so its learning rate falls along a cosine.
    """
    import torch

    learning = [*parameters, *(tail.parameters if tail else ())]
    optimiser = torch.optim.AdamW(learning, schedule.lr, weight_decay=schedule.weight_decay)
    rng, validation = np.random.default_rng(lesson.seed), np.flatnonzero(~lesson.train)
    best, best_loss, waited = [], np.inf, 0
    counter: Any = progress("Fine-tuning", schedule.epochs) if tail else nullcontext()
    with counter as advance:
        for epoch in range(1, schedule.epochs + 1):
            for rows in batches(lesson, schedule.batch_size, rng):
                optimiser.zero_grad()
                loss(rows).backward()
                optimiser.step()
            if tail:
                left = (1 + np.cos(np.pi * epoch / schedule.epochs)) / 2
                optimiser.param_groups[0]["lr"] = schedule.lr * float(left)
                advance(1)
            if epoch % validate_every and epoch < schedule.epochs:
                continue
            with torch.no_grad():
                current = float(loss(lesson.tensor(validation)))
            waited += 1
            if current < best_loss:
                best, best_loss, waited = [as_array(tensor) for tensor in parameters], current, 0
                if tail:
                    tail.keep()
            if waited >= schedule.patience:
                break
    if not best:
        raise InputError(
            "Training diverged: the loss is not a number. Lower the learning rate (lr)."
        )
    return best


def batches(lesson: Lesson, size: int, rng: np.random.Generator) -> Iterator["Tensor"]:
    """One epoch of the train rows, in batches of even size."""
    rows = rng.permutation(np.flatnonzero(lesson.train))
    yield from lesson.tensor(rows).tensor_split(-(-len(rows) // size))


def as_array(tensor: "Tensor") -> np.ndarray:
    return tensor.detach().cpu().numpy().astype(np.float64)


def random_weights(rng: np.random.Generator, outputs: int, inputs: int) -> np.ndarray:
    """As torch initialises a linear layer, but from a generator of our own."""
    return rng.uniform(-1, 1, (outputs, inputs)) / np.sqrt(inputs)
