"""What one server accepts in a request, learned from its refusals."""

import re
from collections.abc import Mapping
from threading import Lock
from typing import Any

_FEWEST_RIVALS = 5  # Azure's limit
_ROOM_TO_THINK = 2048
_CONSEQUENCES = {
    "temperature": "refuses a temperature, so its answers may differ from run to run",
    "seed": "refuses a seed, so its replies may differ from run to run",
    "room": f"thinks or talks at length, so each reply may cost up to {_ROOM_TO_THINK:,} tokens. "
    "To spend less, set max_tokens, or a reasoning_effort in extra_body",
}


class Dialect:
    """Threads share one, so that each refusal is met once by each request in flight."""

    def __init__(self, may_lengthen: bool) -> None:
        self._may_lengthen = may_lengthen
        self._learned: set[str] = set()
        self._lock = Lock()

    @property
    def consequences(self) -> list[str]:
        with self._lock:
            return [text for lesson, text in _CONSEQUENCES.items() if lesson in self._learned]

    def settings(self, wanted: Mapping[str, Any]) -> dict[str, Any]:
        """The nearest to `wanted` that the server is not known to refuse."""
        with self._lock:
            learned = set(self._learned)
        sent = dict(wanted)
        if "room" in learned:
            sent["max_tokens"] = max(sent["max_tokens"], _ROOM_TO_THINK)
        if "max_tokens" in learned:
            sent["max_completion_tokens"] = sent.pop("max_tokens")
        if "top_logprobs" in learned and "top_logprobs" in sent:
            sent["top_logprobs"] = _FEWEST_RIVALS
        dropped = learned & {"temperature", "seed", "logprobs"}
        if "logprobs" in dropped:
            dropped.add("top_logprobs")
        return {name: value for name, value in sent.items() if name not in dropped}

    def learn_from_refusal(self, message: str, sent: Mapping[str, Any]) -> bool:
        """Whether there is something else to try."""
        if "higher max_tokens" in message:  # some servers report a cut reply as an error
            return self.make_room_to_think(sent)
        named = set(re.findall(r"\w+", message.lower())) & set(sent)
        if "top_logprobs" in named and sent["top_logprobs"] <= _FEWEST_RIVALS:
            named.add("logprobs")
        lessons = named & {"max_tokens", "temperature", "seed", "top_logprobs", "logprobs"}
        with self._lock:
            self._learned |= lessons
        return bool(lessons)

    def make_room_to_think(self, sent: Mapping[str, Any]) -> bool:
        """Whether a longer reply may be asked for."""
        room = sent.get("max_tokens") or sent["max_completion_tokens"]
        if may := self._may_lengthen and room < _ROOM_TO_THINK:
            with self._lock:
                self._learned.add("room")
        return may
