"""The cache's folder: what kinds of file it holds, how large it may grow, and clearing it."""

import math
import os
import sqlite3
from collections import Counter
from collections.abc import Collection
from contextlib import closing, suppress
from enum import IntEnum
from pathlib import Path

import platformdirs

from cbmlab.errors import InputError

FORMAT = 1
_USUAL_GIGABYTES = "20"
_FAR_OVER = 1.1


class Kind(IntEnum):
    """A file stores its number, as SQLite's `user_version`."""

    UNKNOWN = 0  # the file is damaged, or was last used by a release that stored no kind
    FEATURES = 1  # and the other small facts about images and backbones
    PATCHES = 2
    NETWORKS = 3  # tuned, or still being tuned
    ANSWERS = 4  # of annotators and language models, which may have been paid for


def cache_folder() -> Path:
    chosen = os.environ.get("CBMLAB_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("cbmlab")


def files_folder() -> Path:
    return cache_folder() / f"vectors-{FORMAT}"


def most_bytes() -> float:
    given = os.environ.get("CBMLAB_CACHE_GB") or _USUAL_GIGABYTES
    with suppress(ValueError):
        if 0 <= float(given) <= math.inf:
            return float(given) * 1e9
    raise InputError(f"CBMLAB_CACHE_GB must be a number of gigabytes, not '{given}'.")


def sizes_by_kind() -> Counter[Kind]:
    """In bytes."""
    sizes = Counter[Kind]()
    for path, status in _files().items():
        sizes[_kind_of(path)] += status.st_size
    return sizes


def clear(kinds: Collection[Kind]) -> None:
    for path in _files():
        if _kind_of(path) in kinds:
            path.unlink(missing_ok=True)


def make_room(size: int, own: Path) -> bool:
    """Whether so many more bytes fit, once other backbones' patches have gone, oldest first.

    The `own` file goes too if it is far over the bound, as when that has been lowered.
    """
    files = _files()
    excess = size + sum(status.st_size for status in files.values()) - most_bytes()
    for path in sorted(files, key=lambda path: files[path].st_mtime):
        may_go = path != own or files[path].st_size > _FAR_OVER * most_bytes()
        if excess > 0 and may_go and _kind_of(path) == Kind.PATCHES:
            with suppress(OSError):
                path.unlink()
                excess -= files[path].st_size
    return excess <= 0


def _files() -> dict[Path, os.stat_result]:
    found = {}
    for path in files_folder().glob("*"):
        if path.suffix in (".sqlite", ".damaged"):
            with suppress(OSError):  # another process has removed it
                found[path] = path.stat()
    return found


def _kind_of(path: Path) -> Kind:
    address = f"{path.resolve().as_uri()}?mode=ro"
    with suppress(sqlite3.Error, ValueError), closing(sqlite3.connect(address, uri=True)) as file:
        return Kind(file.execute("PRAGMA user_version").fetchone()[0])
    return Kind.UNKNOWN
