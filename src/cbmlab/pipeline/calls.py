"""`Call`: a use of `run` or `repair`, written as its user can give it again."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from cbmlab.console import command_line
from cbmlab.data.images.windows import parse_window
from cbmlab.options import without_secrets
from cbmlab.paths import relative_argument, with_short_paths

_REPEATED = {"methods": "--method", "plugins": "--plugin", "by": "--by", "recipe": "--recipe"}
_NEGATED = ("locality", "images")


@dataclass(frozen=True)
class Call:
    """A command; or Python, where an argument was an object that no command could name."""

    function: str
    data: Any
    keywords: Mapping[str, Any]  # one that is None, empty or 0 is left to its default

    def but(self, **changes: Any) -> "Call":
        return replace(self, keywords={**self.keywords, **changes})

    def __str__(self) -> str:
        given = {key: value for key, value in self.keywords.items() if _is_given(key, value)}
        given = dict(sorted(given.items(), key=lambda pair: pair[0] == "out"))
        if (words := typed(self.data, given)) is not None:
            return command_line(["cbmlab", self.function, *words])
        if "options" in given:
            given["options"] = without_secrets(given["options"])
        keywords = [f"{key}={_in_python(value, key)}" for key, value in given.items()]
        return f"cbmlab.{self.function}({', '.join([_in_python(self.data, 'data'), *keywords])})"


def typed(data: Any, keywords: Mapping[str, Any]) -> list[str] | None:
    """DATA and the flags for these keywords; None if some value cannot be typed."""
    if not _is_word(data):
        return None
    words = [str(data)]
    for key, value in keywords.items():
        flag = _REPEATED.get(key, f"--{key.replace('_', '-')}")
        values = value if key in _REPEATED and isinstance(value, list | tuple) else [value]
        if not _is_given(key, value):
            continue
        if key == "options":
            words += option_flags(value)
        elif key == "window":
            words += [flag, str(parse_window(value))]
        elif isinstance(value, bool):
            words.append(flag if value else f"--no-{key}")
        elif all(map(_is_word, values)):
            words += [word for each in values for word in (flag, str(each))]
        else:
            return None
    return words


def option_flags(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for key, value in without_secrets(options).items():
        text = json.dumps(value, default=str) if isinstance(value, Mapping) else value
        flags += ["--option", f"{key}={text}"]
    return flags


def _is_given(key: str, value: Any) -> bool:
    if key in _NEGATED:
        return not value
    is_plain = value is None or isinstance(value, str | int | float | list | tuple | Mapping)
    return bool(value) if is_plain else True


def _is_word(value: Any) -> bool:
    return isinstance(value, str | int | float | os.PathLike)


def _in_python(value: Any, name: str) -> str:
    """A literal; or for an object, the name of the variable that holds it."""
    plain = with_short_paths(value, relative_argument)
    try:
        json.dumps(plain)
    except TypeError:
        return name
    return repr(plain)
