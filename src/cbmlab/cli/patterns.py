"""Wildcards in arguments. Windows' shells expand none, and typer there would expand every one."""

import functools
import glob
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from cbmlab import console

Given = TypeVar("Given", str, Path)
TABLES = (".csv", ".tsv", ".xlsx", ".parquet")  # as DATA, a pattern of these is one data set


def typed() -> list[str]:
    """The command's arguments, with `~` as a POSIX shell would pass it, and patterns whole."""
    words = sys.argv[1:]
    return list(map(os.path.expanduser, words)) if console.IS_WINDOWS else words


def expanded(arguments: Iterable[Given], but: tuple[str, ...] = ()) -> list[Given]:
    """The files that patterns name, `but` for patterns with these suffixes."""

    def files(given: Given) -> list[Given]:
        if Path(given).exists() or Path(given).suffix.lower() in but:
            return [given]
        found = sorted(glob.glob(str(given)))  # noqa: PTH207
        return [type(given)(name) for name in found] or [given]

    return [file for given in arguments for file in files(given)]


def expanding(argument: str, command: Callable[..., None]) -> Callable[..., None]:
    """Expand the patterns in an argument that lists files."""

    @functools.wraps(command)
    def with_files(**arguments: Any) -> None:
        command(**arguments | {argument: expanded(arguments[argument])})

    return with_files
