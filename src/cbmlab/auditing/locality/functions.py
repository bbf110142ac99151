"""A user's plain function, from PIL images to scores, as the model under test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from cbmlab.auditing.locality.measuring import Outputs
from cbmlab.auditing.locality.plan import Plan
from cbmlab.console import progress
from cbmlab.data.arrays import as_numbers, column_names
from cbmlab.data.images.refs import ImageRef
from cbmlab.errors import InputError, counted, listing
from cbmlab.futures import ahead, in_batches
from cbmlab.names import absent, positions
from cbmlab.readers.scores.heads import are_probabilities, as_logits

REPEATS = 8  # images that are scored twice, to find a model that is random


@dataclass(frozen=True)
class ScoreFunction:
    function: Callable[[list[Any]], Any]
    names: tuple[str, ...]  # of its columns
    head: Callable[[np.ndarray], Any] | None
    batch_size: int

    def outputs(self, plan: Plan) -> Outputs:
        images = [image for case in plan.cases for image in case.images]
        # In another order, in case a score depends on the image's place in its batch.
        repeated = list(range(min(REPEATS, len(images))))[::-1]
        with progress("Scoring edited images", len(images) + len(repeated)) as advance:
            scores = self._scores(images, advance)
            again = self._scores([images[position] for position in repeated], advance)
        noise = np.abs(again - scores[repeated]).mean(axis=0)
        return Outputs(scores, self._probabilities(scores), noise)

    def _scores(self, images: Sequence[ImageRef], advance: Callable[[int], None]) -> np.ndarray:
        scores = np.empty((len(images), len(self.names)))
        batches = in_batches(ahead(lambda image: image.load(), images), self.batch_size)
        for start, batch in zip(range(0, len(images), self.batch_size), batches, strict=True):
            answer = self.function(batch)
            scores[start : start + len(batch)] = self._checked(answer, len(batch))
            advance(len(batch))
        return scores

    def _checked(self, answer: Any, count: int) -> np.ndarray:
        scores = _as_table(answer, count, "The model")
        if np.isnan(scores).any():
            raise InputError("The model gave NaN for an image. It must score every concept.")
        if given := column_names(answer):
            if lacking := absent(self.names, given):
                raise InputError(f"The model's columns lack {listing(lacking)}.")
            return scores[:, np.array(positions(self.names, given))]
        if scores.shape[1] != len(self.names):
            raise InputError(
                f"The model gives {counted(scores.shape[1], 'score')} for an image, and there are "
                f"{counted(len(self.names), 'concept')}: {listing(self.names)}. "
                "Name its columns with names=."
            )
        return scores

    def _probabilities(self, scores: np.ndarray) -> np.ndarray | None:
        if self.head is None:
            return None
        logits = _as_table(self.head(scores), len(scores), "The head")
        if are_probabilities(logits):
            logits = as_logits(logits)
        if logits.shape[1] == 1:
            return np.column_stack([expit(-logits), expit(logits)])
        return softmax(logits, axis=1)


def names_given_by(function: Callable[[list[Any]], Any], image: ImageRef) -> tuple[str, ...] | None:
    """The names of its columns, if it answers with a data frame."""
    return column_names(function([image.load()]))


def _as_table(answer: Any, count: int, who: str) -> np.ndarray:
    if answer is None or isinstance(answer, dict):
        raise InputError(f"{who} must return an array of scores, not {type(answer).__name__}.")
    values = as_numbers(answer, f"{who}'s answer")
    if values.shape == (count,) or (count == 1 and values.ndim < 2):  # squeezed
        values = values.reshape(count, -1)
    if values.ndim != 2 or len(values) != count:
        raise InputError(
            f"{who} was given {counted(count, 'image')}, and returned the shape {values.shape}. "
            "It must return one row of scores for each."
        )
    return values
