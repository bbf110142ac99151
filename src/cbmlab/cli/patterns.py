"""Wildcards in arguments. Windows' shells expand none, and typer there would expand every one."""

import functools
import glob
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cbmlab import console

TABLES = (".csv", ".tsv", ".xlsx", ".parquet")  # as DATA, a pattern of these is one data set


def typed() -> list[str]:
    """The command's arguments, with `~` as a POSIX shell would pass it, and patterns whole."""
    words = sys.argv[1:]
    return list(map(os.path.expanduser, words)) if console.IS_WINDOWS else words


def expanding(
    argument: str, command: Callable[..., None], but: tuple[str, ...] = ()
) -> Callable[..., None]:
    """Expand the patterns in an argument that lists files, `but` those with these suffixes."""

    def files(given: str | Path) -> list[str | Path]:
        if Path(given).exists() or Path(given).suffix.lower() in but:
            return [given]
        found = sorted(glob.glob(str(given)))  # noqa: PTH207
        return [type(given)(name) for name in found] or [given]

    @functools.wraps(command)
    def with_files(**arguments: Any) -> None:
        arguments[argument] = [file for given in arguments[argument] for file in files(given)]
        command(**arguments)

    return with_files
