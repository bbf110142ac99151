"""A user's own annotator."""

from collections.abc import Generator, Iterable, Sequence
from itertools import groupby
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
from PIL import Image

from cbmlab.annotators.cached import Answer, CachedAnnotator, ImageQuestions
from cbmlab.annotators.prompts import PromptOptions
from cbmlab.data.arrays import as_numbers
from cbmlab.data.texts import loaded
from cbmlab.encoders.hardware import Compute
from cbmlab.errors import InputError
from cbmlab.futures import ahead, in_batches

_BATCH = 16


@runtime_checkable
class Annotator(Protocol):
    """Anything with the method `score` can stand wherever an annotator's name does.

    Give it a `cache_key` attribute, a string that changes whenever its answers would, and they
    are cached and resumed like those of the built-in annotators. With a `name` attribute, a plugin
    can offer it under that name. Where DATA has texts, its `images` are strings.

    Examples
    --------
    >>> class Brightness:
    ...     def score(self, images, prompts):
    ...         return [[np.mean(image) / 255] * len(prompts) for image in images]
    >>> cbmlab.annotate(cbmlab.load_dataset("shapes", limit=10), Brightness()).scale
    'probabilities'
    """

    def score(self, images: Sequence[Image.Image], prompts: Sequence[str]) -> Any:
        """Returns (len(images), len(prompts)): higher where a prompt fits, NaN for unknown."""


def name_of_annotator(item: object) -> str | None:
    """A scikit-learn estimator has `score` too, but no name."""
    is_annotator = isinstance(item, Annotator) and not isinstance(item, type)
    name = getattr(item, "name", None) if is_annotator else None
    return name if isinstance(name, str) else None


class Custom(CachedAnnotator):
    def __init__(self, annotator: Annotator, options: PromptOptions, _compute: Compute) -> None:
        self.annotator = annotator
        self.templates = options.templates

    @property
    def provenance(self) -> dict[str, Any]:
        key = getattr(self.annotator, "cache_key", None)
        return {"model": type(self.annotator).__qualname__, "cache_key": key and str(key)}

    @property
    def recipe(self) -> dict[str, Any] | None:
        return self.provenance if self.provenance["cache_key"] else None

    def answer(self, tasks: Iterable[ImageQuestions]) -> Generator[Answer, None, None]:
        pairs = ahead(lambda task: (task, loaded(task.image)), tasks)
        for questions, alike in groupby(pairs, lambda pair: pair[0].questions):
            for batch in in_batches(alike, _BATCH):
                given = self.annotator.score(cast(Any, [own for _, own in batch]), list(questions))
                scores = as_numbers(given, "The annotator's result")
                if scores.shape != (len(batch), len(questions)):
                    raise InputError(
                        f"The annotator gave the shape {scores.shape} for {len(batch)} images and "
                        f"{len(questions)} prompts. It must give a score for each pair."
                    )
                for (task, _), row in zip(batch, scores, strict=True):
                    causes = ["the annotator gave NaN"] * int(np.isnan(row).sum())
                    yield Answer(task.row, dict(zip(questions, row[:, None], strict=True)), causes)
