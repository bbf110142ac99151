"""A long job of questions about images: counted, cached as it goes, stopped if it fails."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np

from cbmlab.annotators.prompts import PromptSpec, Scored, plain_template
from cbmlab.cache import VectorCache
from cbmlab.cache_folder import Kind
from cbmlab.console import progress, say
from cbmlab.data.images.loader import check_images, survey
from cbmlab.data.images.refs import DECODING_VERSION, ImageRef
from cbmlab.data.inputs import Shown
from cbmlab.data.score_tables import Scale
from cbmlab.data.texts import digest_of
from cbmlab.errors import InputError, counted, warn

# Short of a certain majority, a job is given up only if nearly all of a fair start is unknown.
_FAIR_START_ANSWERS, _FAIR_START_IMAGES, _HOPELESS_SHARE = 40, 10, 0.9

Vectors = dict[str, np.ndarray]  # by question: the score (NaN for unknown), then anything else


@dataclass(frozen=True)
class ImageQuestions:
    row: int
    image: Any  # an `ImageRef`; or a text, for an annotator that reads those
    questions: Sequence[str]


@dataclass(frozen=True)
class Answer:
    """To some or all of a task's questions."""

    row: int
    vectors: Vectors
    causes: Sequence[str] = ()  # one for each unknown
    is_final: bool = True  # if not, as after a time-out, a rerun asks again


class CachedAnnotator(ABC):
    """An annotator that answers one question at a time. It is given pixels and words, no more."""

    boxes_each = 0  # if any, a vector is that many of: score, x0, y0, x1, y1
    templates: tuple[str, ...] = ()

    @property
    @abstractmethod
    def provenance(self) -> Mapping[str, Any]: ...

    @property
    @abstractmethod
    def recipe(self) -> Mapping[str, Any] | None:
        """All that changes an answer but the image and the question. None turns the cache off."""

    def usual_template(self, label_aware: bool) -> str:
        return plain_template(label_aware)

    @abstractmethod
    def answer(self, tasks: Iterable[ImageQuestions]) -> Generator[Answer, None, None]:
        """In any order, taking tasks only as it needs them."""

    def questions(self, prompts: Sequence[str], label: str | None) -> Sequence[str]:
        """A question for each prompt. It is also the answer's key in the cache."""
        return prompts

    def check(self, questions: Sequence[str]) -> None:  # noqa: B027
        """Refuse what cannot be asked, before the first image."""

    def recover(self, cache: VectorCache, tasks: Sequence[ImageQuestions]) -> None:  # noqa: B027
        """Put into the cache whatever answers can be had from another, before it is read."""

    def check_model(self, cache: VectorCache, will_ask: bool) -> None:  # noqa: B027
        """Refuse a model whose answers mean nothing, whether they are cached or not."""

    def score(self, images: Sequence[Shown], prompt_specs: Sequence[PromptSpec]) -> Scored:
        templates = self.templates or (self.usual_template(prompt_specs[0].label is not None),)
        plans = {
            prompt_spec: self._plan(prompt_spec, templates)
            for prompt_spec in dict.fromkeys(prompt_specs)
        }
        job = _Job(self, images, [plans[prompt_spec] for prompt_spec in prompt_specs])
        job.run()
        asked = np.array([prompt_spec.asked for prompt_spec in prompt_specs])
        known = job.scores[asked & ~np.isnan(job.scores)]
        scale: Scale = "logits"
        if self.boxes_each == 0 and np.isin(known, (0, 1)).all():
            scale = "hard"
        elif ((known >= 0) & (known <= 1)).all():
            scale = "probabilities"
        else:  # a 0 would be a maybe, and could outrank every answer
            job.scores[~asked] = min(known.min(), 0) - 1
        used = {**self.provenance, "templates": templates, "unknown_answers": job.unknown}
        return Scored(job.scores, scale, used, job.boxes if self.boxes_each else None)

    def _plan(self, prompt_spec: PromptSpec, templates: Sequence[str]) -> "_Questions":
        prompts = prompt_spec.prompts(templates)
        questions = iter(self.questions(list(chain(*prompts)), prompt_spec.label))
        by_concept = [list(islice(questions, len(wordings))) for wordings in prompts]
        return _Questions(by_concept, list(dict.fromkeys(chain(*by_concept))))


def cache_of(recipe: Mapping[str, Any]) -> VectorCache:
    return VectorCache({**recipe, "decoding": DECODING_VERSION}, Kind.ANSWERS)


def answer_key(image: Shown, question: str) -> str:
    return f"{digest_of(image)} {question}"


def stored_answers(cache: VectorCache, image: Shown, questions: Sequence[str]) -> Vectors:
    start = answer_key(image, "")
    found = cache.read(start + question for question in questions)
    return {key.removeprefix(start): vector for key, vector in found.items()}


def _images_among(items: Iterable[Shown]) -> list[ImageRef]:
    return [item for item in items if not isinstance(item, str)]


@dataclass(frozen=True, eq=False)
class _Questions:
    by_concept: list[list[str]]
    distinct: list[str]


@dataclass(eq=False)
class _Job:
    annotator: CachedAnnotator
    images: Sequence[Shown]
    plans: Sequence[_Questions]  # for each image
    answered: int = 0
    unknown: int = 0
    finished_rows: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    open_rows: dict[int, Vectors] = field(default_factory=dict)

    def __post_init__(self) -> None:
        recipe = self.annotator.recipe
        shape = (len(self.images), len(self.plans[0].by_concept))
        self.cache = cache_of(recipe) if recipe else None
        self.total = sum(len(plan.distinct) for plan in self.plans)
        self.scores = np.zeros(shape)
        self.boxes = np.full((*shape, self.annotator.boxes_each, 5), np.nan, dtype=np.float32)

    def run(self) -> None:
        survey(_images_among(self.images))
        if self.cache:
            asked = enumerate(zip(self.images, self.plans, strict=True))
            tasks = [ImageQuestions(row, image, plan.distinct) for row, (image, plan) in asked]
            self.annotator.recover(self.cache, tasks)
        pending = {}
        for row, plan in enumerate(self.plans):
            stored = self._stored(row)
            if missing := len(plan.distinct) - len(stored):
                pending[row] = missing
            else:
                self._finish(row, stored)
        to_ask = sum(pending.values())
        say(f"This job needs {self.total:,} queries: {self.total - to_ask:,} are cached.")
        if pending:
            plans = dict.fromkeys(self.plans[row] for row in pending)
            self.annotator.check(list(dict.fromkeys(q for plan in plans for q in plan.distinct)))
            check_images(_images_among(self.images[row] for row in pending))
        if self.cache:
            self.annotator.check_model(self.cache, will_ask=bool(pending))
        if pending:
            with (
                progress("Annotating", to_ask) as advance,
                closing(self.annotator.answer(self._tasks(pending, advance))) as answers,
            ):
                for answer in answers:
                    self._take(answer)
                    advance(len(answer.vectors))
        if self.unknown:
            warn(f"{self.unknown:,} of {counted(self.total, 'answer')} are unknown{self._cause()}.")

    def _tasks(
        self, pending: Mapping[int, int], advance: Callable[[int], None]
    ) -> Iterator[ImageQuestions]:
        for row, missing in pending.items():
            stored = self._stored(row)  # a copy of this image may have been answered meanwhile
            questions = [q for q in self.plans[row].distinct if q not in stored]
            if missing > len(questions):
                advance(missing - len(questions))
            if questions:
                self.open_rows[row] = stored
                yield ImageQuestions(row, self.images[row], questions)
            else:
                self._finish(row, stored)

    def _take(self, answer: Answer) -> None:
        row = answer.row
        if self.cache and answer.is_final:
            self.cache.write({self._key(row, q): vector for q, vector in answer.vectors.items()})
        self.causes.update(answer.causes)
        self.open_rows[row] |= {q: v.astype(np.float32) for q, v in answer.vectors.items()}
        if len(self.open_rows[row]) == len(self.plans[row].distinct):
            self._finish(row, self.open_rows.pop(row))

    def _finish(self, row: int, vectors: Vectors) -> None:
        """A concept gets the mean of its wordings' known answers; from a detector, the best one."""
        for concept, questions in enumerate(self.plans[row].by_concept):
            known = [vectors[q] for q in questions if not np.isnan(vectors[q][0])]
            if known and self.annotator.boxes_each:
                best = max(known, key=lambda vector: vector[0])
                self.scores[row, concept] = best[0]
                self.boxes[row, concept] = best.reshape(-1, 5)
            elif questions:
                self.scores[row, concept] = (
                    sum(float(v[0]) for v in known) / len(known) if known else np.nan
                )
        self.finished_rows += 1
        self.answered += len(vectors)
        self.unknown += sum(bool(np.isnan(vector[0])) for vector in vectors.values())
        fair_start = (
            self.answered >= _FAIR_START_ANSWERS and self.finished_rows >= _FAIR_START_IMAGES
        )
        if 2 * self.unknown > self.total or (
            fair_start and self.unknown > _HOPELESS_SHARE * self.answered
        ):
            self._give_up()

    def _give_up(self) -> None:
        """Unknown answers leave the cache, to be asked again once the cause is mended."""
        for row in range(len(self.images)):
            stale = [self._key(row, q) for q, v in self._stored(row).items() if np.isnan(v[0])]
            if self.cache and stale:
                self.cache.forget(stale)
        raise InputError(
            f"Stopped, because {self.unknown:,} of {counted(self.answered, 'answer')} are "
            f"unknown{self._cause()}."
        )

    def _cause(self) -> str:
        if not self.causes and self.cache:
            return "; they are as an earlier run got them"
        return "".join(f"; most often {cause}" for cause, _ in self.causes.most_common(1))

    def _stored(self, row: int) -> Vectors:
        if not self.cache:
            return {}
        return stored_answers(self.cache, self.images[row], self.plans[row].distinct)

    def _key(self, row: int, question: str) -> str:
        return answer_key(self.images[row], question)
