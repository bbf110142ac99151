"""Where a chat server is, and which key goes there."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import SplitResult, parse_qsl, urlsplit

from cbmlab.console import say
from cbmlab.errors import InputError, warn

_KEY_VARIABLES = ("CBMLAB_API_KEY", "OPENAI_API_KEY")
_LONGEST_PLACEHOLDER = 5


@dataclass(frozen=True)
class Address:
    parts: SplitResult
    key_variable: str | None
    key: str = field(repr=False)

    @classmethod
    def of(cls, base_url: str | None) -> "Address":
        try:
            parts = urlsplit(base_url or "")
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError("--base-url must be an address such as http://localhost:11434/v1.")
        asked = {name for name, _ in parse_qsl(parts.query, keep_blank_values=True)}
        if "@" in parts.netloc or asked - {"api-version"}:
            raise InputError("--base-url is stored, so it may hold no secret. Set CBMLAB_API_KEY.")
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        parts = SplitResult(parts.scheme, parts.netloc, path, parts.query, "")
        keys = {variable: os.environ.get(variable, "").strip() for variable in _KEY_VARIABLES}
        variable = next(filter(keys.get, keys), None)
        return cls(parts, variable, keys[variable] if variable else "")

    @property
    def url(self) -> str:
        return self.parts.geturl()

    @property
    def without_query(self) -> str:
        return self.url.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.parts.query))

    def announce(self) -> None:
        """A study file can name any host, so the user must see where their key will go."""
        key = f"the key in {self.key_variable}" if self.key_variable else "no key"
        say(f"Requests go to {self.parts.netloc}, with {key}.")
        if self.parts.scheme == "http" and not self._is_this_computer:
            exposed = f", and {key}," if self.key_variable else ""
            warn(
                f"What is sent to {self.parts.netloc}{exposed} can be read on the way, since it "
                "goes by plain http. Use https unless you trust the network."
            )

    def hidden(self, said: object) -> str:
        """Servers echo a wrong key back."""
        is_secret = len(self.key) > _LONGEST_PLACEHOLDER
        return str(said).replace(self.key, "[key]") if is_secret else str(said)

    @property
    def _is_this_computer(self) -> bool:
        with suppress(ValueError):
            return ip_address(self.parts.hostname or "").is_loopback
        return self.parts.hostname == "localhost"
