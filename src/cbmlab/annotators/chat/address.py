"""Where a chat server is, and which key goes there."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import SplitResult, parse_qsl, urlsplit

from cbmlab.console import say
from cbmlab.errors import warn

_OWN_KEY = "CBMLAB_API_KEY"
_OPENAI_KEY = "OPENAI_API_KEY"
_OPENAI_HOST = re.compile(r"(\w+\.)?api\.openai\.com(:443)?")


@dataclass(frozen=True)
class Address:
    parts: SplitResult
    key_variable: str | None
    key: str = field(repr=False)
    gets_openai_settings: bool
    is_vouched_for: bool  # the user typed it, or set a variable to it

    @classmethod
    def of(cls, base_url: str, trusted: bool) -> "Address":
        """An address that isn't `trusted` gets a key only if that key's own variable names it."""
        parts = parse_url(base_url)
        is_openai = parts.scheme == "https" and bool(_OPENAI_HOST.fullmatch(parts.netloc.lower()))
        for_own = _is_in("CBMLAB_BASE_URL", parts)
        for_openai = _is_in("OPENAI_BASE_URL", parts)
        is_typed_or_own = trusted or for_own
        gets = {
            _OWN_KEY: for_own or (trusted and not _setting("CBMLAB_BASE_URL")),
            _OPENAI_KEY: for_openai or (is_openai and is_typed_or_own),
        }
        variable = next((name for name in gets if gets[name] and _setting(name)), None)
        key = _setting(variable) if variable else ""
        return cls(parts, variable, key, gets[_OPENAI_KEY], is_typed_or_own or for_openai)

    @property
    def url(self) -> str:
        return self.parts.geturl()

    @property
    def without_query(self) -> str:
        return self.url.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.parts.query))

    @property
    def key_advice(self) -> str:
        """For when the server wants another key than it got."""
        if self.key_variable:
            return f"Check the key in {self.key_variable}."
        if self.is_vouched_for and not _setting("CBMLAB_BASE_URL"):
            return f"It was sent no key. Set {_OWN_KEY}."
        return (
            f"It was sent no key. If you trust it, set {_OWN_KEY}, and set CBMLAB_BASE_URL to its "
            "address."
        )

    def announce(self) -> None:
        key = f"the key in {self.key_variable}" if self.key_variable else "no key"
        say(f"Requests go to {self.parts.netloc}, with {key}.")
        if self.parts.scheme == "http" and not self._is_this_computer:
            exposed = f", and {key}," if self.key_variable else ""
            warn(
                f"What is sent to {self.parts.netloc}{exposed} can be read on the way, since it "
                "goes by plain http. Use https unless you trust the network."
            )

    @property
    def _is_this_computer(self) -> bool:
        with suppress(ValueError):
            return ip_address(self.parts.hostname or "").is_loopback
        return self.parts.hostname == "localhost"


def parse_url(base_url: str) -> SplitResult:
    """Raises a ValueError that doesn't repeat the address, which may hold a secret."""
    try:
        parts = urlsplit(base_url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("it must be an address such as http://localhost:11434/v1")
    asked = {name for name, _ in parse_qsl(parts.query, keep_blank_values=True)}
    holds_key = "/sk-" in parts.path or any(
        is_secret(key) and key in f"{parts.path}?{parts.query}"
        for key in map(_setting, (_OWN_KEY, _OPENAI_KEY))
    )
    if holds_key or "@" in parts.netloc or parts.fragment or asked - {"api-version"}:
        raise ValueError(f"it is stored, so it may hold no secret. Set {_OWN_KEY}")
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return SplitResult(parts.scheme, parts.netloc, path, parts.query, "")


def is_secret(key: str) -> bool:
    """Servers that need no key are given placeholders, such as "EMPTY" and "ollama"."""
    return len(key) > len("ollama")


def _is_in(variable: str, parts: SplitResult) -> bool:
    """The path counts too: on a gateway, it chooses the account."""
    with suppress(ValueError):
        named = parse_url(_setting(variable).partition("?")[0])
        return _place(named) == _place(parts)
    return False


def _place(parts: SplitResult) -> tuple[str, str, str]:
    return parts.scheme, parts.netloc.lower(), parts.path


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip()
