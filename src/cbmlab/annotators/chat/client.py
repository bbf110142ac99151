"""A client for any OpenAI-compatible chat server."""

import importlib.util
import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from threading import Event
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from cbmlab.annotators.chat.address import Address, is_secret, parse_url
from cbmlab.annotators.chat.dialect import Dialect
from cbmlab.annotators.chat.reasoning import without_reasoning
from cbmlab.annotators.chat.replies import is_one_word_answer
from cbmlab.errors import InputError, MissingExtraError, warn
from cbmlab.options import HIDDEN, Options, Role, secrets_in, without_secrets

_BAD_REQUEST, _TRY_LATER = (400, 413, 415, 422), (408, 409, 429)
_FILTERED = re.compile(
    r"content.(filter|policy|management)|safety (system|filter)|inappropriate", re.IGNORECASE
)
_OWN_HEADERS = re.compile(r"host|connection|user-agent|accept(-encoding)?|content-(type|length)")
_PAUSES_IN_PATIENCE = 20


def _as_mapping(given: object) -> object:
    body = json.loads(given) if isinstance(given, str) else given
    if HIDDEN in secrets_in(body):
        raise ValueError(f"put your own value back in place of {HIDDEN}")
    return body


def _checked_url(url: str | None) -> str | None:
    if url is not None:
        parse_url(url)
    return url


class ServerOptions(Options):
    base_url: Annotated[str | None, AfterValidator(_checked_url)] = Field(
        default=None,
        description="An OpenAI-compatible server; else the model runs in this process.",
    )
    trusted: Annotated[bool, Role.CONNECTION] = Field(
        default=True,
        description="If false, as in a study, a key goes only to CBMLAB_ or OPENAI_BASE_URL.",
    )
    timeout: Annotated[float, Role.CONNECTION] = Field(
        default=120, gt=0, description="Seconds for each attempt."
    )
    retries: Annotated[int, Role.CONNECTION] = Field(
        default=4, ge=0, description="Further attempts after a failure."
    )
    patience: Annotated[float, Role.CONNECTION] = Field(
        default=180, ge=0, description="Seconds to wait out a rate limit or an outage, after those."
    )
    extra_body: Annotated[dict[str, Any], BeforeValidator(_as_mapping), Role.TABLE] = Field(
        default_factory=dict, description="JSON to add to each request."
    )


class Unavailable(Exception):
    """Every attempt timed out, or met a 429 or a 5xx. A later one may succeed."""


class RateLimited(Unavailable):
    pass


class Refused(Exception):
    """The server calls the request bad. Its picture may be, or the key or a setting."""


class Filtered(Refused):
    """The server objects to what this one request holds."""


@dataclass(frozen=True)
class Reply:
    text: str
    thought: bool  # aloud, or in hiding until its tokens ran out
    tokens: Sequence[tuple[str, Mapping[str, float]]]  # each with its rivals' log probabilities
    is_cut: bool = False  # by the limit on tokens


class Server:
    """The `openai` client does the quick retries: capped backoff, or what `Retry-After` asks."""

    def __init__(self, model: str | None, options: ServerOptions) -> None:
        assert options.base_url is not None
        self.address = Address.of(options.base_url, options.trusted)
        if not model:
            raise InputError("With --base-url, give --model: the name that the server knows it by.")
        self.model, self.options, self.url = model, options, self.address.url
        self.recipe = {"model": model, "base_url": self.url, "extra_body": options.extra_body}
        self.identity = without_secrets(self.recipe)  # caches store only a hash of the recipe
        self.dialect = Dialect(may_lengthen="max_tokens" not in options.model_fields_set)
        self._told: set[str] = set()
        self._answers = 0
        self._silent_since: float | None = None

    def complete(
        self, messages: Sequence[Mapping[str, Any]], given_up: Event | None = None, **settings: Any
    ) -> Reply:
        """It waits while the server limits its rate, or answers no request at all."""
        patience = self.options.patience if self.options.retries else 0
        started = time.monotonic()
        answers_before = None
        while True:
            try:
                reply = self._in_its_dialect(messages, settings)
            except Unavailable as error:
                self._silent_since = since = self._silent_since or time.monotonic()
                others_pass = answers_before not in (None, self._answers)
                answers_before = self._answers
                is_hopeless = time.monotonic() - min(since, started) >= patience
                if is_hopeless or (others_pass and not isinstance(error, RateLimited)):
                    raise
                if (given_up or Event()).wait(patience / _PAUSES_IN_PATIENCE):
                    raise
            else:
                self._answers += 1
                self._silent_since = None
                return reply

    def connect(self) -> None:
        """From the user's thread, before the first request, so that they see where it goes."""
        _ = self._client

    def warn_of_changes(self) -> None:
        for consequence in self.dialect.consequences:
            if consequence not in self._told:
                self._told.add(consequence)
                warn(f"'{self.model}' {consequence}.")

    def _in_its_dialect(
        self, messages: Sequence[Mapping[str, Any]], wanted: Mapping[str, Any]
    ) -> Reply:
        client = self._client
        import openai

        while True:
            sent = self.dialect.settings(wanted)
            try:
                response = client.chat.completions.create(
                    model=self.model, messages=messages, extra_body=self.options.extra_body, **sent
                )
            except openai.APITimeoutError:
                raise Unavailable(
                    f"the server timed out after {self.options.timeout:g} s"
                ) from None
            except openai.APIConnectionError as error:
                raise self._unreachable(error) from None
            except openai.APIStatusError as error:
                is_refusal = error.status_code in (*_BAD_REQUEST, 403)
                if is_refusal and self.dialect.learn_from_refusal(_message_of(error.body), sent):
                    continue
                raise self._failure(error.status_code, error.body) from None
            except json.JSONDecodeError as error:
                response = error.doc
            reply = self._reply(response)
            if not (reply.is_cut and self.dialect.make_room_to_think(sent)):
                return reply

    def _unreachable(self, error: Exception) -> Exception:
        cause = self._hidden(error.__cause__ or error)
        if self._answers:
            return Unavailable(f"the connection failed ({cause})")
        return InputError(
            f"Cannot reach the server at {self.url} ({cause}). Start it or correct --base-url; "
            "finished answers are kept."
        )

    def _failure(self, status: int, body: object) -> Exception:
        said = f"{status}: {self._hidden(_message_of(body))[:300]}"
        if "insufficient_quota" in str(body):
            return InputError(
                f"The account at {self.url} is out of credit ({said}). Add some, and run this "
                "again; finished answers are kept."
            )
        if status in _TRY_LATER or status >= 500:
            return (RateLimited if status == 429 else Unavailable)(f"the server answered {said}")
        if status in _BAD_REQUEST:
            kind = Filtered if _FILTERED.search(str(body)) else Refused
            return kind(f"the server refused it ({said})")
        advice = ""
        if status in (401, 403):
            advice = f" {self.address.key_advice}"
        elif status == 404:
            advice = " Check --model, and that --base-url ends in /v1."
        elif status < 400:
            advice = " It redirects requests. Give the address that they lead to."
        return InputError(f"The server at {self.url} answered {said}.{advice}")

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
        ending = getattr(choice, "finish_reason", None)
        if ending == "content_filter":
            raise Filtered("the server's content filter stopped the reply")
        if ending in ("error", "abort"):
            raise Unavailable("the server broke off its reply")
        is_cut = ending == "length" and not is_one_word_answer(text)
        aside = message.get("reasoning") or message.get("reasoning_content")
        only_thought = (is_cut or text.strip()) and not without_reasoning(text)
        return Reply(self._hidden(text), bool(aside or only_thought), tokens, is_cut)

    def _hidden(self, said: object) -> str:
        """Servers echo a wrong key back, and some the whole request."""
        headers = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        secrets = [
            *self.address.key.split(),
            *(header.partition(":")[2].strip() for header in headers),
            *secrets_in(self.options.extra_body),
        ]
        text = str(said)
        for secret in sorted(filter(is_secret, secrets), key=len, reverse=True):
            text = text.replace(secret.removeprefix("Bearer "), HIDDEN)
        return text

    def _drop_openai_settings(self, request: Any) -> None:
        """The client adds headers from OPENAI_ORG_ID, OPENAI_CUSTOM_HEADERS and the like."""
        for name in list(request.headers):
            if not _OWN_HEADERS.fullmatch(name):
                del request.headers[name]
        request.headers["Authorization"] = f"Bearer {self.address.key or 'none'}"

    @cached_property
    def _client(self) -> Any:
        if importlib.util.find_spec("openai") is None:
            raise MissingExtraError('A server needs the openai package: pip install ".[vision]"')
        import openai

        self.address.announce()
        hooks = [] if self.address.gets_openai_settings else [self._drop_openai_settings]
        return openai.OpenAI(
            base_url=self.address.without_query,
            default_query=self.address.query,
            api_key=self.address.key or "none",
            timeout=self.options.timeout,
            max_retries=self.options.retries,
            # A redirect would take the pictures, extra_body and headers to another host.
            http_client=openai.DefaultHttpxClient(
                event_hooks={"request": hooks}, follow_redirects=False
            ),
        )


def _message_of(body: object) -> str:
    if isinstance(body, list) and body:  # as Gemini sends it
        body = body[0]
    while isinstance(body, dict) and (found := body.keys() & {"error", "message", "detail"}):
        body = body[max(found)]
    return str(body).strip().rstrip(".")
