"""A folder of results: one command writes it at a time, and it changes whole or not at all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from cbmlab.console import say
from cbmlab.errors import InputError, counted
from cbmlab.inputs import guarding_inputs, is_input
from cbmlab.storage import (
    BOOKKEEPING,
    STAGING,
    PathLike,
    check_output_folder,
    finish_interrupted,
    read_contents,
    write_contents,
    written_together,
)

# An expert's answers and the sheets that asked for them, which no later result replaces.
_LASTING = (
    *(f"{BOOKKEEPING}/*", f"{BOOKKEEPING}/*/*", "repair.json", "answers/*", "round-*/*"),
    *("labels*.csv", "conflicts.csv", "image-codes.csv", "marking*", "marking*/*", "round-*/*/*"),
)
_held: ContextVar[frozenset[Path]] = ContextVar("held", default=frozenset())


@contextmanager
def locked(folder: PathLike) -> Iterator[None]:
    """Hold the folder's lock for the block. The system frees the lock however the process ends."""
    folder = check_output_folder(folder)
    if folder.resolve() in _held.get():
        yield
        return
    home = folder / BOOKKEEPING
    made = [place for place in (home, *home.parents) if not place.exists()]
    home.mkdir(parents=True, exist_ok=True)
    lock = FileLock(home / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another cbmlab command is writing into {folder}. Run this one again when that has "
            "ended, or choose another folder."
        ) from None
    token = _held.set(_held.get() | {folder.resolve()})
    try:
        finish_interrupted(folder)
        _earlier_files(folder)  # a damaged record stops the command now, and not at its end
        with guarding_inputs():
            yield
    finally:
        _held.reset(token)
        with suppress(OSError):
            (folder / STAGING).rmdir()
        lock.release()
        with suppress(OSError):  # a command that wrote nothing leaves nothing
            if made and {path.name for path in home.iterdir()} <= {"lock"}:
                (home / "lock").unlink(missing_ok=True)
                for place in made:
                    place.rmdir()


@contextmanager
def new_result(folder: Path, replaces: Callable[[str], bool] = lambda _: True) -> Iterator[None]:
    """The block's files all appear at its end, in place of the earlier result's.

    Those that it `replaces`, by their names in the folder, and has not written again are moved to
    `previous-1`. The command's inputs stay, and so does every file that cbmlab didn't write.
    """
    with locked(folder), written_together() as batch:
        if batch.folder is not None:  # it is part of a larger result
            yield
            return
        batch.folder = folder
        yield
        written = {path.relative_to(folder).as_posix() for path in batch.partials}
        left = [name for name in _earlier_files(folder) if name not in written]
        stale = [name for name in left if replaces(name) and not is_input(folder / name)]
        attic = next(path for n in count(1) if not (path := folder / f"previous-{n}").exists())
        batch.retired = {folder / name: attic / name for name in stale}
        current = {*written, *left} - {*stale}
        write_contents(folder, (name for name in current if not _is_lasting(name)))
    for name in stale:
        for parent in PurePosixPath(name).parents[:-1]:
            with suppress(OSError):  # unless it is now empty
                (folder / parent).rmdir()
    if stale:
        say(f"Moved {counted(len(stale), 'file')} of an earlier result to {attic}.")


def is_of_report(name: str) -> bool:
    """Whether a file is one that a new audit of the folder's models would outdate."""
    is_at_top = "/" not in name and not name.startswith(("split.", "annotations."))
    return is_at_top or name.startswith("figures/")


def _is_lasting(name: str) -> bool:
    path = PurePosixPath(name)
    return any(path.match(kind) and name.count("/") == kind.count("/") for kind in _LASTING)


def _earlier_files(folder: Path) -> list[str]:
    paths = (folder / name for name in read_contents(folder))
    inside = (path for path in paths if path.resolve().is_relative_to(folder.resolve()))
    return [path.relative_to(folder).as_posix() for path in inside if path.is_file()]
