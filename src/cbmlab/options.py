"""Settings of methods and annotators, checked before any work."""

import json
import re
from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import Any, Self

import pydantic

from cbmlab.errors import InputError, unknown_name

HIDDEN = "[hidden]"
_MAY_HOLD_SECRETS = ("base_url", "extra_body")
_SECRET_NAME = re.compile(r"(key|token|secret|password|auth(orization)?|credentials?)\Z", re.I)
_PLAIN_WORD = re.compile(r"[A-Za-z_]{0,12}")


class Role(Enum):
    """What a study must know of an option. Give it in `Annotated`, beside the option's type."""

    FILE = "a path, which starts at the study file, and whose content identifies a job"
    MODEL = "a hub name, or a folder that starts at the study file"
    TABLE = "a mapping, which stays one value in a study file"
    CONNECTION = "it changes no result, so it identifies no job"


class Options(pydantic.BaseModel):
    """The base of a method's settings: a frozen pydantic model that refuses unknown names.

    Each field becomes an option of `--option`, of studies and of their grids. `cbmlab options`
    shows its description.

    Examples
    --------
    >>> from pydantic import Field
    >>> class MyOptions(cbmlab.Options):
    ...     width: int = Field(default=16, ge=1, description="The size of each embedding.")
    >>> MyOptions(width="8").width
    8
    """

    model_config = pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        hide_input_in_errors=True,
    )

    @classmethod
    def parse(cls, given: Mapping[str, Any], owner: str) -> Self:
        """Values may be text, as they come from a command line."""
        for key in given:
            if key not in cls.model_fields:
                raise unknown_name(f"{owner} option", key, list(cls.model_fields))
        try:
            return cls(**{k: str(v) if isinstance(v, Path) else v for k, v in given.items()})
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ")
            if not first["loc"]:
                raise InputError(f"The {owner} options are wrong: {problem}.") from error
            if first["type"] == "missing":
                raise InputError(f"The {owner} needs '{first['loc'][0]}'.") from error
            name = first["loc"][0]
            is_private = any(word in f"{name} {first['input']}" for word in _MAY_HOLD_SECRETS)
            shown = name if is_private else f"{name}={first['input']!r}"
            raise InputError(f"The {owner} option {shown} is wrong: {problem}.") from error


def names_with(role: Role, *kinds: type[Options]) -> set[str]:
    return {
        name
        for kind in kinds
        for name, field in kind.model_fields.items()
        if role in field.metadata
    }


def without_secrets(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as they may be shown and stored: an `extra_body` keeps numbers and plain words."""
    shown = dict(settings)
    for key, value in settings.items():
        if key.rpartition(".")[2] == "extra_body":
            shown[key] = _redacted(json.loads(value) if isinstance(value, str) else value)
    return shown


def secrets_in(value: object, name: str = "") -> Iterator[str]:
    """Whatever `without_secrets` hides of an `extra_body`."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from secrets_in(inner, str(key))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from secrets_in(inner, name)
    elif _may_be_secret(value, name):
        yield str(value)


def _redacted(value: object, name: str = "") -> object:
    if isinstance(value, Mapping):
        return {key: _redacted(inner, str(key)) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(inner, name) for inner in value]
    return HIDDEN if _may_be_secret(value, name) else value


def _may_be_secret(value: object, name: str) -> bool:
    """A key can have any name, so only what cannot be one is let through."""
    if value is None or isinstance(value, bool):
        return False
    is_plain = isinstance(value, int | float) or _PLAIN_WORD.fullmatch(str(value))
    return not is_plain or bool(_SECRET_NAME.search(name))
