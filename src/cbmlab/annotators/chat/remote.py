"""A chat vision-language model behind a server: one request, with no history, for each question."""

import base64
import io
import math
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from cbmlab.annotators.cached import ImageQuestions
from cbmlab.annotators.chat.client import Server, Unavailable
from cbmlab.annotators.chat.replies import FOLLOW_UP, Reading, chance_of_yes, read_reply
from cbmlab.errors import InputError
from cbmlab.futures import in_window

_FAILURES_IN_A_ROW = 6  # each after all its retries
_THINKING = (
    "the model spent its tokens thinking. Raise max_tokens, or turn thinking off with --option "
    """'extra_body={"reasoning_effort": "none"}' (on vLLM, """
    """{"chat_template_kwargs": {"enable_thinking": false}})"""
)


class ServerChat:
    def __init__(self, server: Server, max_tokens: int, max_side: int, concurrency: int) -> None:
        self.server, self.concurrency = server, concurrency
        self.max_tokens, self.max_side = max_tokens, max_side
        self.provenance = server.identity
        self.recipe = {**server.identity, "max_tokens": max_tokens, "max_side": max_side}
        self._failures = 0

    def ask(
        self, tasks: Iterable[ImageQuestions]
    ) -> Generator[tuple[int, dict[str, Reading]], None, None]:
        """A request leaves only once an answer is handed on: a kill loses those in flight."""
        pool = ThreadPoolExecutor(self.concurrency)

        def submit(request: tuple[int, str, str]) -> Future[Reading]:
            return pool.submit(self._read, *request[1:])

        try:
            for request, future in in_window(submit, self._requests(tasks), self.concurrency):
                row, _, question = request
                yield row, {question: self._counted(future.result())}
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _requests(self, tasks: Iterable[ImageQuestions]) -> Iterator[tuple[int, str, str]]:
        for task in tasks:
            image = task.image.load()
            file = io.BytesIO()
            image.thumbnail((self.max_side, self.max_side))
            image.save(file, "PNG")
            picture = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
            yield from ((task.row, picture, question) for question in task.questions)

    def _read(self, picture: str, question: str) -> Reading:
        content = [
            {"type": "image_url", "image_url": {"url": picture}},
            {"type": "text", "text": question},
        ]
        messages: list[dict[str, Any]] = [{"role": "user", "content": content}]
        for _ in ("question", "follow-up"):
            try:
                reply = self.server.complete(
                    messages, logprobs=True, temperature=0, max_tokens=self.max_tokens
                )
            except Unavailable as error:
                return Reading(math.nan, str(error), is_final=False)
            reading = read_reply(reply.text)
            if reading.cause is None:
                chance = chance_of_yes(reply.tokens, said_yes=reading.chance == 1)
                return reading if chance is None else Reading(chance)
            messages.append({"role": "assistant", "content": reply.text or "..."})
            messages.append({"role": "user", "content": FOLLOW_UP})
        return (
            Reading(math.nan, _THINKING)
            if reply.thought and "empty" in str(reading.cause)
            else reading
        )

    def _counted(self, reading: Reading) -> Reading:
        self._failures = 0 if reading.is_final else self._failures + 1
        if self._failures >= _FAILURES_IN_A_ROW:
            raise InputError(
                f"Stopped after {self._failures} questions in a row got no answer from "
                f"{self.server.url}: {reading.cause}. Finished answers are kept."
            )
        return reading
