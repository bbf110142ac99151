"""A client for any OpenAI-compatible chat server."""

import importlib.util
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from cbmlab.errors import InputError, MissingExtraError
from cbmlab.options import Options, Role

_KEY_VARIABLES = ("CBMLAB_API_KEY", "OPENAI_API_KEY")


def _as_mapping(given: object) -> object:
    return json.loads(given) if isinstance(given, str) else given


class ServerOptions(Options):
    base_url: str | None = Field(
        default=None,
        description="An OpenAI-compatible server; else the model runs in this process.",
    )
    timeout: Annotated[float, Role.CONNECTION] = Field(
        default=120, gt=0, description="Seconds for each attempt."
    )
    retries: Annotated[int, Role.CONNECTION] = Field(
        default=4, ge=0, description="Further attempts after a failure."
    )
    extra_body: Annotated[dict[str, Any], BeforeValidator(_as_mapping), Role.TABLE] = Field(
        default_factory=dict, description="JSON to add to each request."
    )


class Unavailable(Exception):
    """Every attempt timed out, or met a 429 or a 5xx. A later one may succeed."""


@dataclass(frozen=True)
class Reply:
    text: str
    thought: bool
    tokens: Sequence[tuple[str, Mapping[str, float]]]  # each with its rivals' log probabilities


class Server:
    """The `openai` client does the retries: capped backoff, or what `Retry-After` asks for."""

    def __init__(self, model: str | None, options: ServerOptions) -> None:
        try:
            parts = urlsplit(options.base_url or "")
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError("--base-url must be an address such as http://localhost:11434/v1.")
        if "@" in parts.netloc or parts.query:
            raise InputError("--base-url is stored, so it may hold no secret. Set CBMLAB_API_KEY.")
        if not model:
            raise InputError("With --base-url, give --model: the name that the server knows it by.")
        self.model, self.options = model, options
        self.url = parts.geturl().rstrip("/").removesuffix("/chat/completions")
        self.identity = {"model": model, "base_url": self.url, "extra_body": options.extra_body}
        self._key = next(filter(None, (os.environ.get(v, "").strip() for v in _KEY_VARIABLES)), "")
        self._refuses_logprobs = False

    def complete(
        self, messages: Sequence[Mapping[str, Any]], logprobs: bool = False, **settings: Any
    ) -> Reply:
        client = self._client
        import openai

        wanted = (
            {"logprobs": True, "top_logprobs": 20}
            if logprobs and not self._refuses_logprobs
            else {}
        )
        try:
            response = client.chat.completions.create(
                model=self.model,
                messages=messages,
                extra_body=self.options.extra_body,
                **wanted,
                **settings,
            )
        except openai.APITimeoutError:
            raise Unavailable(f"the server timed out after {self.options.timeout:g} s") from None
        except openai.APIConnectionError as error:
            raise InputError(
                f"Cannot reach the server at {self.url} "
                f"({self._hidden(error.__cause__ or error)}). "
                "Start it or correct --base-url; finished answers are kept."
            ) from None
        except openai.APIStatusError as error:
            said = f"{error.status_code}: {self._hidden(_message_of(error.body))[:300]}"
            if error.status_code in (408, 409, 429) or error.status_code >= 500:
                raise Unavailable(f"the server answered {said}") from None
            if wanted and "logprobs" in said.lower():
                self._refuses_logprobs = True
                return self.complete(messages, **settings)
            hints = {
                401: " Set CBMLAB_API_KEY.",
                404: " Check --model, and that --base-url ends in /v1.",
            }
            raise InputError(
                f"The server at {self.url} answered {said}.{hints.get(error.status_code, '')}"
            ) from None
        except json.JSONDecodeError as error:
            response = error.doc
        return self._reply(response)

    def _reply(self, completion: Any) -> Reply:
        """The client builds its types without checking, and gives back a body that isn't JSON."""
        try:
            if not completion.choices and "choices" in completion.model_fields_set:
                return Reply("", False, [])
            choice = completion.choices[0]
            tokens = [
                (
                    entry.token,
                    {r.token: float(r.logprob) for r in (entry, *(entry.top_logprobs or ()))},
                )
                for entry in (choice.logprobs and choice.logprobs.content) or ()
            ]
            message = choice.message.to_dict(warnings=False) if choice.message else {}
            text = message.get("content") or ""
            text = text if isinstance(text, str) else "".join(p.get("text", "") for p in text)
        except (ValueError, TypeError, AttributeError):
            raise Unavailable(
                f"the server sent no chat completion: {self._hidden(completion)[:120]!r}"
            ) from None
        thought = message.get("reasoning") or message.get("reasoning_content") or "<think>" in text
        return Reply(self._hidden(text), bool(thought), tokens)

    def _hidden(self, said: object) -> str:
        """Servers echo a wrong key back. A very short one is a placeholder, not a secret."""
        return str(said).replace(self._key, "[key]") if len(self._key) > 5 else str(said)

    @cached_property
    def _client(self) -> Any:
        if importlib.util.find_spec("openai") is None:
            raise MissingExtraError('A server needs the openai package: pip install ".[vision]"')
        import openai

        return openai.OpenAI(
            base_url=self.url,
            api_key=self._key or "none",
            timeout=self.options.timeout,
            max_retries=self.options.retries,
        )


def _message_of(body: object) -> str:
    while isinstance(body, dict) and (found := body.keys() & {"error", "message", "detail"}):
        body = body[max(found)]
    return str(body).strip().rstrip(".")
