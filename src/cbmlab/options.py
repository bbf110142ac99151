"""Settings of methods and annotators, checked before any work."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import pydantic

from cbmlab.errors import InputError, unknown_name


class Options(pydantic.BaseModel):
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
            if first["type"] == "missing":
                raise InputError(f"The {owner} needs '{first['loc'][0]}'.") from error
            problem = first["msg"].removeprefix("Value error, ")
            raise InputError(
                f"The {owner} option {first['loc'][0]}={first['input']!r} is wrong: {problem}."
            ) from error
