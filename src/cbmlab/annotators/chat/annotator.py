"""The `chat` annotator: a yes/no question for each image and concept."""

from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from itertools import chain
from typing import Annotated, Any

import numpy as np
from PIL import Image
from pydantic import Field

from cbmlab.annotators.cached import Answer, CachedAnnotator, ImageQuestions
from cbmlab.annotators.chat.client import Server, ServerOptions
from cbmlab.annotators.chat.local import LocalChat
from cbmlab.annotators.chat.remote import ServerChat
from cbmlab.annotators.chat.replies import Reading
from cbmlab.annotators.prompts import PromptOptions
from cbmlab.data.images import ImageInMemory, ImageRef
from cbmlab.encoders.checkpoints import find_checkpoint
from cbmlab.encoders.hardware import choose_hardware
from cbmlab.errors import warn
from cbmlab.options import Role

DEFAULT_CHAT_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
# The concept comes last, so that in process all questions share the work on the other words.
_TEMPLATE = "Reply only with Yes or No. Does the image contain {concept}?"
_DRIFT, _ANSWERS_BETWEEN_DRIFT_CHECKS = 0.25, 2000


class ChatOptions(PromptOptions, ServerOptions):
    model: Annotated[str | None, Role.MODEL] = Field(
        default=None, description="A hub name, a folder, or the server's name for it; else SmolVLM."
    )
    max_tokens: int = Field(default=24, ge=1, description="The longest reply.")
    concurrency: Annotated[int, Role.CONNECTION] = Field(
        default=4, ge=1, description="Requests in flight at once."
    )
    max_side: int = Field(
        default=1024, ge=16, description="Of the pictures that are sent, in pixels."
    )
    checks: Annotated[bool, Role.CONNECTION] = Field(
        default=True, description="Check that the model sees, and that answers don't drift."
    )

    @property
    def local_model(self) -> str | None:
        return None if self.base_url else self.model or DEFAULT_CHAT_MODEL


class Chat(CachedAnnotator):
    def __init__(self, options: ChatOptions, device: str | None) -> None:
        self.options, self.templates = options, options.templates
        self.model: LocalChat | ServerChat
        if options.base_url is None:
            hardware = choose_hardware(device)
            checkpoint = find_checkpoint(options.model or DEFAULT_CHAT_MODEL)
            self.model = LocalChat(checkpoint, hardware, options.max_tokens)
        else:
            server = Server(options.model, options)
            self.model = ServerChat(
                server, options.max_tokens, options.max_side, options.concurrency
            )

    @property
    def provenance(self) -> Mapping[str, Any]:
        return {**self.model.recipe, **self.model.provenance}

    @property
    def recipe(self) -> Mapping[str, Any]:
        return self.model.recipe

    def usual_template(self, label_aware: bool) -> str:
        return f"This is an image of {{label}}. {_TEMPLATE}" if label_aware else _TEMPLATE

    def answer(self, tasks: Iterable[ImageQuestions]) -> Generator[Answer, None, None]:
        tasks = iter(tasks)
        if (first := next(tasks, None)) is None:
            return
        if self.options.checks:
            self._check_sight()
        watching = self.options.checks and self.options.base_url is not None
        early, answers_since = None, 0
        with closing(self.model.ask(chain([first], tasks))) as results:
            for row, readings in results:
                vectors = {question: np.array([r.chance]) for question, r in readings.items()}
                causes = [reading.cause for reading in readings.values() if reading.cause]
                yield Answer(row, vectors, causes, all(r.is_final for r in readings.values()))
                if row == first.row:
                    early = readings.get(first.questions[0], early)
                elif watching and early:
                    answers_since += 1
                    if answers_since == _ANSWERS_BETWEEN_DRIFT_CHECKS:
                        watching = not self._has_drifted(first, early)
                        answers_since = 0
        if answers_since and early:
            self._has_drifted(first, early)

    def _check_sight(self) -> None:
        question = "Reply only with Yes or No. Is this picture red?"
        pictures = (
            ImageInMemory(Image.new("RGB", (224, 224), colour)) for colour in ("red", "blue")
        )
        red, blue = (self._ask_one(picture, question) for picture in pictures)
        if cause := red.cause or blue.cause:
            warn(f"It could not be checked that '{self.provenance['model']}' sees: {cause}.")
        elif not red.chance - blue.chance > 0.2:
            warn(
                f"'{self.provenance['model']}' could not tell a red picture from a blue one. "
                "It may not see images at all: some servers drop them for a text-only model."
            )

    def _has_drifted(self, first: ImageQuestions, early: Reading) -> bool:
        again = self._ask_one(first.image, first.questions[0])
        if drifted := abs(again.chance - early.chance) > _DRIFT:
            warn(
                f"The server's answer to an early question has drifted from {early.chance:.2f} to "
                f"{again.chance:.2f}, so answers may not match their images. Restart the server, "
                "and annotate again with an empty CBMLAB_CACHE."
            )
        return drifted

    def _ask_one(self, image: ImageRef, question: str) -> Reading:
        ((_, readings),) = self.model.ask([ImageQuestions(0, image, [question])])
        return readings[question]
