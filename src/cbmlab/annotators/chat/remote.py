"""A chat vision-language model behind a server: one request, with no history, for each question."""

import base64
import io
import math
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from threading import Event
from typing import Any, NamedTuple

from PIL import Image

from cbmlab.annotators.cached import ImageQuestions
from cbmlab.annotators.chat.client import Filtered, Refused, Reply, Server, Unavailable
from cbmlab.annotators.chat.reasoning import without_reasoning
from cbmlab.annotators.chat.replies import (
    FOLLOW_UP,
    ParsedReply,
    about_text,
    chance_of_yes,
    read_reply,
)
from cbmlab.errors import InputError, counted, listing, warn
from cbmlab.futures import in_window

_FAILURES_IN_A_ROW = 6  # each after all its retries
_PROBABILITIES = {"logprobs": True, "top_logprobs": 20}
_THINKING = (
    "the model spent its tokens thinking. Raise max_tokens, or turn thinking off with --option "
    """'extra_body={"reasoning_effort": "none"}' (on vLLM, """
    """{"chat_template_kwargs": {"enable_thinking": false}})"""
)


class _Request(NamedTuple):
    task: ImageQuestions
    picture: str | None  # None for a text
    question: str


class ServerChat:
    def __init__(self, server: Server, max_tokens: int, max_side: int, concurrency: int) -> None:
        self.server, self.concurrency = server, concurrency
        self.max_tokens, self.max_side = max_tokens, max_side
        self.recipe = {**server.recipe, "max_tokens": max_tokens, "max_side": max_side}
        self._failures = 0

    @property
    def provenance(self) -> dict[str, Any]:
        used = self.recipe | self.server.identity
        changes = self.server.dialect.consequences
        return used | ({"the_server": changes} if changes else {})

    def ask(
        self, tasks: Iterable[ImageQuestions]
    ) -> Generator[tuple[int, dict[str, ParsedReply]], None, None]:
        """A request leaves only once an answer is handed on: a kill loses those in flight."""
        self.server.connect()
        pool = ThreadPoolExecutor(self.concurrency)
        given_up = Event()
        refused: dict[int, str] = {}
        noun = "image"

        def submit(request: _Request) -> Future[ParsedReply]:
            return pool.submit(self._read, request, given_up)

        try:
            for request, future in in_window(submit, self._requests(tasks), self.concurrency):
                task = request.task
                try:
                    reading = future.result()
                except Refused as refusal:
                    reading = ParsedReply(math.nan, str(refusal), isinstance(refusal, Filtered))
                    noun = "image" if request.picture else "text"
                    numbered = f"{noun} {task.row + 1}"
                    title = getattr(task.image, "title", numbered)
                    refused[task.row] = title if request.picture else numbered
                self.server.warn_of_changes()
                yield task.row, {request.question: self._counted(reading)}
        finally:
            given_up.set()
            pool.shutdown(wait=False, cancel_futures=True)
        if refused:
            warn(
                f"The server refused questions about {counted(len(refused), noun)}, so those "
                f"answers are unknown: {listing(refused.values(), 20)}."
            )

    def _requests(self, tasks: Iterable[ImageQuestions]) -> Iterator[_Request]:
        for task in tasks:
            if isinstance(task.image, str):
                yield from (_Request(task, None, question) for question in task.questions)
                continue
            image = task.image.load()
            image.thumbnail((self.max_side, self.max_side))
            picture = _as_url(image)
            yield from (_Request(task, picture, question) for question in task.questions)

    def _read(self, request: _Request, given_up: Event) -> ParsedReply:
        task, picture, question = request
        question = question if picture else about_text(task.image, question)
        try:
            try:
                return self._converse(_opening(picture, question), given_up)
            except Refused as refusal:
                if not isinstance(refusal, Filtered):
                    self._check_that_others_pass(given_up, bool(picture))
                raise
        except Unavailable as error:
            return ParsedReply(math.nan, str(error), is_final=False, is_outage=True)

    def _converse(self, messages: list[dict[str, Any]], given_up: Event) -> ParsedReply:
        for is_first in (True, False):
            reply = self._complete(messages, given_up)
            reading = read_reply(reply.text, reply.is_cut)
            if reading.cause is None:
                chance = chance_of_yes(reply.tokens, said_yes=reading.chance == 1)
                reading = reading if chance is None else replace(reading, chance=chance)
                return replace(reading, is_direct=reading.is_direct and is_first)
            messages.append({"role": "assistant", "content": reply.text or "..."})
            messages.append({"role": "user", "content": FOLLOW_UP})
        if reply.thought and not without_reasoning(reply.text):
            reading = ParsedReply(math.nan, _THINKING)
        return replace(reading, is_final=not reply.is_cut)

    def _check_that_others_pass(self, given_up: Event, has_pictures: bool) -> None:
        """Some servers answer 400 to an expired key too. Then they refuse even a blank picture."""
        blank = _as_url(Image.new("RGB", (224, 224), "grey")) if has_pictures else None
        sent = "a blank picture" if has_pictures else "a plain question"
        try:
            self._complete(_opening(blank, "Reply only with Yes or No. Is this grey?"), given_up)
        except Refused as refusal:
            raise InputError(
                f"Stopped, because {self.server.url} takes no request. Sent {sent}, "
                f"{refusal}. If that is about the key: {self.server.address.key_advice} Finished "
                "answers are kept."
            ) from None

    def _complete(self, messages: list[dict[str, Any]], given_up: Event) -> Reply:
        return self.server.complete(
            messages, given_up, temperature=0, max_tokens=self.max_tokens, **_PROBABILITIES
        )

    def _counted(self, reading: ParsedReply) -> ParsedReply:
        self._failures = self._failures + 1 if reading.is_outage else 0
        if self._failures >= _FAILURES_IN_A_ROW:
            raise InputError(
                f"Stopped after {self._failures} questions in a row got no answer from "
                f"{self.server.url}: {reading.cause}. Finished answers are kept."
            )
        return reading


def _as_url(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _opening(picture: str | None, question: str) -> list[dict[str, Any]]:
    if picture is None:
        return [{"role": "user", "content": question}]
    content = [
        {"type": "image_url", "image_url": {"url": picture}},
        {"type": "text", "text": question},
    ]
    return [{"role": "user", "content": content}]
