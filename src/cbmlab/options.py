"""Settings of methods and annotators, checked before any work."""

from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any, Self

import pydantic

from cbmlab.errors import InputError, unknown_name


class Role(Enum):
    """What a study must know of an option. Give it in `Annotated`, beside the option's type."""

    FILE = "a path, which starts at the study file, and whose content identifies a job"
    MODEL = "a hub name, or a folder that starts at the study file"
    TABLE = "a mapping, which stays one value in a study file"
    CONNECTION = "it changes no result, so it identifies no job"
    ADDED = "jobs were stored before it existed, so at its default it identifies no job"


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
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True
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
            raise InputError(
                f"The {owner} option {first['loc'][0]}={first['input']!r} is wrong: {problem}."
            ) from error


def names_with(role: Role, *kinds: type[Options]) -> set[str]:
    return {
        name
        for kind in kinds
        for name, field in kind.model_fields.items()
        if role in field.metadata
    }
