"""Paths as results record them. An absolute one names a user, and often a patient or a site."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

ELIDED = "\N{HORIZONTAL ELLIPSIS}/"
# A folder's name may hold spaces. Punctuation before a space, or a closing quote, ends the path.
_FOLDER = r"""(?:(?![,.:;] |'\W)[^/\\\n"])*[^/\\\s'"][/\\]+"""
_WORD_START = r"""(?<![^\s'"(=\[])"""
_ROOT = r"(?:(?:[A-Za-z]:|\.\.)[/\\]+|/|\\\\)(?!\s)"
_FOLDERS_IN_TEXT = re.compile(f"{_WORD_START}{_ROOT}(?:{_FOLDER})+")


def relative_argument(word: str) -> str:
    """A command's word, `PATH` or `KEY=PATH`, that leads to the same file from here."""
    path = word if Path(word).is_absolute() else word.partition("=")[2]
    if len(Path(path).parts) < 3 or Path(path).anchor != Path.cwd().anchor:
        return word
    relative = Path(os.path.relpath(path))
    is_bare = len(relative.parts) == 1 and not relative.suffix  # it could be a built-in's name
    return word.removesuffix(path) + ("./" if is_bare else "") + str(relative)


def short_path(text: str) -> str:
    """From the current folder, if the path lies under it; else its last name alone."""
    path = PureWindowsPath(text) if PureWindowsPath(text).is_absolute() else PurePosixPath(text)
    if not (path.is_absolute() and len(path.parts) > 2) and path.parts[:1] != ("..",):
        return text
    here = Path.cwd()
    if here.name and Path(text).is_relative_to(here):
        return Path(text).relative_to(here).as_posix()
    return ELIDED + path.name


def with_short_paths(record: Any, shorten: Callable[[str], str] = short_path) -> Any:
    """A copy of plain values, in which each path is short. For sentences, give `short_paths_in`."""
    if isinstance(record, Mapping):
        return {key: with_short_paths(value, shorten) for key, value in record.items()}
    if isinstance(record, list | tuple):
        return [with_short_paths(value, shorten) for value in record]
    return shorten(os.fspath(record)) if isinstance(record, str | os.PathLike) else record


def short_paths_in(prose: str) -> str:
    here = Path.cwd()
    if here.name:
        prose = re.sub(_WORD_START + re.escape(f"{here}{os.sep}"), "", prose)
    return _FOLDERS_IN_TEXT.sub(ELIDED, prose)
