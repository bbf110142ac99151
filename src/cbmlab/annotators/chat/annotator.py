"""The `chat` annotator: a yes/no question for each image and concept."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from PIL import Image
from pydantic import Field

from cbmlab.annotators.cached import Answer, CachedAnnotator, ImageQuestions, answer_key, cache_of
from cbmlab.annotators.chat.client import Server, ServerOptions
from cbmlab.annotators.chat.earlier import keep_sound_answers
from cbmlab.annotators.chat.local import LocalChat, LocalTextChat
from cbmlab.annotators.chat.remote import ServerChat
from cbmlab.annotators.chat.replies import ParsedReply
from cbmlab.annotators.prompts import PromptOptions, PromptSpec, Scored
from cbmlab.cache import VectorCache
from cbmlab.data.images.refs import ImageInMemory
from cbmlab.data.inputs import Shown
from cbmlab.encoders.checkpoints import find_checkpoint
from cbmlab.encoders.hardware import Compute
from cbmlab.errors import InputError, warn
from cbmlab.options import Role

DEFAULT_CHAT_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
# The concept comes last, so that in process all questions share the work on the other words.
_TEMPLATE = "Reply only with Yes or No. Does the image contain {concept}?"
DEFAULT_TEXT_CHAT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_TEXT_TEMPLATE = "Reply only with Yes or No. Does this hold for the text above: {concept}?"
_DRIFT, _ANSWERS_BETWEEN_DRIFT_CHECKS = 0.25, 2000
_READING = 2  # raise it when the same reply would give another answer
_SEES = "passed the sight check"  # its key in the cache


class ChatOptions(PromptOptions, ServerOptions):
    model: Annotated[str | None, Role.MODEL] = Field(
        default=None,
        description="A hub name, a folder, or the server's name for it; else SmolVLM or SmolLM2.",
    )
    max_tokens: int = Field(default=24, ge=1, description="The longest reply.")
    concurrency: Annotated[int, Role.CONNECTION] = Field(
        default=4, ge=1, description="Requests in flight at once."
    )
    max_side: int = Field(
        default=1024, ge=16, description="Of the pictures that are sent, in pixels."
    )
    checks: Annotated[bool, Role.CONNECTION] = Field(
        default=True, description="Refuse a model that cannot see, and watch for drift."
    )

    @property
    def local_model(self) -> str | None:
        return None if self.base_url else self.model or DEFAULT_CHAT_MODEL


class _Answered(NamedTuple):
    image: Shown
    question: str
    chance: float


class Chat(CachedAnnotator):
    def __init__(self, options: ChatOptions, compute: Compute, reads_texts: bool = False) -> None:
        self.reads_texts = reads_texts
        self.options, self.templates = options, options.templates
        self.model: LocalChat | ServerChat
        if options.base_url is None:
            hardware = compute.hardware()
            checkpoint = find_checkpoint(options.model or DEFAULT_CHAT_MODEL)
            kind = LocalTextChat if reads_texts else LocalChat
            self.model = kind(checkpoint, hardware, options.max_tokens)
        else:
            server = Server(options.model, options)
            self.model = ServerChat(
                server, options.max_tokens, options.max_side, options.concurrency
            )

    @property
    def provenance(self) -> Mapping[str, Any]:
        return self.model.provenance

    @property
    def recipe(self) -> Mapping[str, Any]:
        return {**self.model.recipe, "reading": _READING}

    def usual_template(self, label_aware: bool) -> str:
        if self.reads_texts:
            return (
                f"It is of the class {{label}}. {_TEXT_TEMPLATE}" if label_aware else _TEXT_TEMPLATE
            )
        return f"This is an image of {{label}}. {_TEMPLATE}" if label_aware else _TEMPLATE

    def score(self, images: Sequence[Shown], prompt_specs: Sequence[PromptSpec]) -> Scored:
        scored = super().score(images, prompt_specs)
        if self.options.base_url is None or scored.scale != "hard":
            return scored
        lack = "gives no probabilities, so its answers are plain yes or no"
        warn(f"'{self.options.model}' {lack}.")
        changes = [lack, *scored.provenance.get("the_server", ())]
        return replace(scored, provenance={**scored.provenance, "the_server": changes})

    def recover(self, cache: VectorCache, tasks: Sequence[ImageQuestions]) -> None:
        keep_sound_answers(self.model, cache_of(self.model.recipe), cache, tasks)

    def check_model(self, cache: VectorCache, will_ask: bool) -> None:
        if self.reads_texts or not self.options.checks or (not will_ask and cache.read([_SEES])):
            return
        if fault := self._fault_of_sight():
            raise InputError(f"{fault} To use it even so, set the option checks=false.")
        cache.write({_SEES: np.ones(1)})

    def answer(self, tasks: Iterable[ImageQuestions]) -> Generator[Answer, None, None]:
        images: dict[int, Shown] = {}

        def noted() -> Iterator[ImageQuestions]:
            for task in tasks:
                images[task.row] = task.image
                yield task

        watching = self.options.checks and self.options.base_url is not None
        early: _Answered | None = None
        since_check: list[_Answered] = []
        with closing(self.model.ask(noted())) as results:
            for row, readings in results:
                vectors = {question: np.array([r.chance]) for question, r in readings.items()}
                causes = [reading.cause for reading in readings.values() if reading.cause]
                yield Answer(row, vectors, causes, all(r.is_final for r in readings.values()))
                if not watching:
                    continue
                for question, reading in readings.items():
                    answered = _Answered(images[row], question, reading.chance)
                    if early is not None:
                        since_check.append(answered)
                    elif reading.cause is None:
                        early = answered
                if early and len(since_check) >= _ANSWERS_BETWEEN_DRIFT_CHECKS:
                    self._check_drift(early, since_check)
                    since_check = []
        if early and since_check:
            self._check_drift(early, since_check)

    def _fault_of_sight(self) -> str | None:
        """Raises if the server gives no reply, which says nothing of the model."""
        question = "Reply only with Yes or No. Is this picture red?"
        pictures = (
            ImageInMemory(Image.new("RGB", (224, 224), colour)) for colour in ("red", "blue")
        )
        red, blue = (self._ask_one(picture, question) for picture in pictures)
        model = self.provenance["model"]
        for reading in (red, blue):
            if reading.is_outage:
                raise InputError(f"It could not be checked that '{model}' sees: {reading.cause}.")
        if cause := red.cause or blue.cause:
            return f"'{model}' did not say whether a picture is red: {cause}."
        if red.chance - blue.chance > 0.2:
            return None
        return (
            f"'{model}' could not tell a red picture from a blue one. It may not see images at "
            "all: some servers drop them for a text-only model."
        )

    def _check_drift(self, early: _Answered, since_check: Sequence[_Answered]) -> None:
        """One close call may change by chance, so it takes a failed sight check to stop the job."""
        again = self._ask_one(early.image, early.question)
        if not abs(again.chance - early.chance) > _DRIFT:
            return
        drift = (
            f"The server's answer to an early question has drifted from {early.chance:.2f} to "
            f"{again.chance:.2f}"
        )
        if not self.reads_texts and (fault := self._fault_of_sight()):
            cache_of(self.recipe).forget(answer_key(a.image, a.question) for a in since_check)
            raise InputError(
                f"{drift}, and {fault} Restart the server, and run this again. Answers up to the "
                "last sound check are kept."
            )
        sees = "Its" if self.reads_texts else "The model still sees, but its"
        warn(f"{drift}. {sees} answers vary from run to run.")

    def _ask_one(self, image: Shown, question: str) -> ParsedReply:
        ((_, readings),) = self.model.ask([ImageQuestions(0, image, [question])])
        return readings[question]
