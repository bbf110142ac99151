"""No command writes over a file that it reads.

Readers note each file, and writers check each. A command also names its outputs at its start, so
that a clash is found on reading, before any long work. Outside a command nothing is noted: a
program may read a file and later save to it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from cbmlab.errors import InputError

FileId = tuple[int, int]  # device and inode, which links and other spellings of a path share


@dataclass
class _Files:
    noted: list[Path] = field(default_factory=list)  # not yet in `read`: they may be millions
    read: set[FileId | None] = field(default_factory=set)
    outputs: dict[FileId, Path] = field(default_factory=dict)  # that exist already
    records: set[FileId] = field(default_factory=set)


_command: ContextVar[_Files | None] = ContextVar("command", default=None)


@contextmanager
def guarding_inputs() -> Iterator[None]:
    """The block is one command, or a part of the command around it."""
    token = _command.set(_command.get() or _Files())
    try:
        yield
    finally:
        _command.reset(token)


def note_input(path: Path) -> None:
    if (files := _command.get()) is None:
        return
    files.noted.append(path)
    if files.outputs and (found := _file_id(path)) in files.outputs:
        raise _clash(files.outputs[found])


def note_output(path: Path) -> None:
    """Refuse a file that the command has read, and any later reading of it."""
    check_not_input(path)
    if (files := _command.get()) and (found := _file_id(path)) and found not in files.records:
        files.outputs[found] = path


def note_own_record(path: Path) -> None:
    """From here on the command may read this file and rewrite it, unless it was an input before."""
    check_not_input(path)
    if (files := _command.get()) and (found := _file_id(path)):
        files.outputs.pop(found, None)
        files.records.add(found)


def check_not_input(path: Path) -> None:
    if is_input(path):
        raise _clash(path)


def is_input(path: Path) -> bool:
    files = _command.get()
    if files is None or (found := _file_id(path)) is None:
        return False
    files.read.update(map(_file_id, files.noted))
    files.noted.clear()
    return found in files.read and found not in files.records


def _file_id(path: Path) -> FileId | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    # Some network drives give every file the inode 0.
    return status.st_dev, status.st_ino or hash(path.resolve())


def _clash(path: Path) -> InputError:
    return InputError(
        f"{path} is one of the inputs, and would be overwritten. Write somewhere else."
    )
