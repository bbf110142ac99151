"""Atomic writes and versioned JSON, for every file that cbmlab stores."""

import filecmp
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import pydantic
import pydantic_core

from cbmlab.errors import InputError, NewerFormatError
from cbmlab.inputs import check_not_input, is_input, note_output

PathLike = str | os.PathLike[str]
RESULTS_FORMAT = 1  # of summary.json and repair.json
BOOKKEEPING = ".cbmlab"  # in a folder of results
STAGING = f"{BOOKKEEPING}/staging"
_CONTENTS = f"{BOOKKEEPING}/contents.json"
_CONTENTS_FORMAT = 1
_JOURNAL = "journal.json"
_JOURNAL_FORMAT = 1
_RESULT_FILES = (
    *("report.html", "summary.json", "concepts.csv", "classes.csv", "split.csv", "results.csv"),
    *("interventions.csv", "sparsity.csv", "curve.csv", "bottlenecks.csv", "standing.csv"),
    *("subgroups.csv", "folds.csv", "edit_matrix.csv", "report.private.js"),
)
_SPLIT_HEADERS = (b"image,label,split\n", b"image,label,split,fold\n")


@dataclass(eq=False)
class PendingFiles:
    """Files that are written, and wait under other names to take their places together."""

    partials: dict[Path, Path] = field(default_factory=dict)  # by the path that each will have
    retired: dict[Path, Path] = field(default_factory=dict)  # files to move away, and where to
    folder: Path | None = None  # a locked one, in whose STAGING the files wait, with a journal


_batch: ContextVar[PendingFiles | None] = ContextVar("batch", default=None)


def write_bytes(path: Path, content: bytes) -> None:
    with _replacing(path) as partial:
        partial.write_bytes(content)


def copy_file(source: Path, path: Path) -> None:
    with _replacing(path) as partial:
        shutil.copyfile(source, partial)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then becomes `path`. After a failure, `path` is as it was."""
    with written_together() as batch, _naming(path):
        partial = batch.partials.setdefault(path, _spare_name(path, batch))
        partial.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        if is_input(path) and not filecmp.cmp(path, partial, shallow=False):
            check_not_input(path)


@contextmanager
def written_together() -> Iterator[PendingFiles]:
    """The files that the block writes all appear at its end; after a failure, none does."""
    if (outer := _batch.get()) is not None:
        yield outer
        return
    batch = PendingFiles()
    token = _batch.set(batch)
    try:
        yield batch
        _commit(batch)
    finally:
        _batch.reset(token)
        for partial in batch.partials.values():
            partial.unlink(missing_ok=True)


def _commit(batch: PendingFiles) -> None:
    """The old files all leave before a new one comes, so that the two never stand side by side."""
    arrivals = [(partial, path) for path, partial in batch.partials.items()]
    if len(arrivals) == 1 and not batch.retired:  # in one step, as others may be reading it
        with _naming(arrivals[0][1]):
            return _move(*arrivals[0])
    old = [path for path in reversed(batch.partials) if path.is_file()]
    set_aside = [(path, _spare_name(path, batch)) for path in old]
    moves = [*set_aside, *batch.retired.items(), *arrivals]
    if batch.folder is not None:
        _write_journal(batch.folder, [*batch.retired.items(), *arrivals])
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            with _naming(target if target in batch.partials else source):
                _move(source, target)
    except BaseException:  # such as Ctrl-C, or a file that Excel holds open on Windows
        for source, target in reversed(begun):
            if not source.exists():
                _move(target, source)
        raise
    finally:
        if batch.folder is not None:
            (batch.folder / STAGING / _JOURNAL).unlink(missing_ok=True)
    for _, spare in set_aside:
        spare.unlink()


def finish_interrupted(folder: Path) -> None:
    """Complete the moves of a process that was killed among them, and drop what else it left."""
    folder = folder.resolve()
    staging = folder / STAGING
    fields = {"moves": list[tuple[str, str]]}
    journal = read_if_intact(staging / _JOURNAL, _JOURNAL_FORMAT, fields) or {}
    for names in journal.get("moves", ()):
        source, target = (Path(os.path.normpath(folder / name)) for name in names)
        # A folder may come from anywhere, and must not move files outside itself.
        if source.is_file() and all(p.resolve().is_relative_to(folder) for p in (source, target)):
            _move(source, target)
    if staging.exists():
        shutil.rmtree(staging)


def _write_journal(folder: Path, moves: Iterable[tuple[Path, Path]]) -> None:
    names = [[os.path.relpath(path, folder) for path in move] for move in moves]
    staging = folder / STAGING
    staging.mkdir(parents=True, exist_ok=True)
    (staging / _JOURNAL).write_text(json.dumps({"format": _JOURNAL_FORMAT, "moves": names}))


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _spare_name(path: Path, batch: PendingFiles) -> Path:
    home = path.parent if batch.folder is None else batch.folder / STAGING
    return home / f".{uuid.uuid4().hex}.partial"


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:  # which names a partial file, or none
        raise OSError(error.errno, f"{path} cannot be written: {error.strerror}") from error


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_bytes(path, f"{to_json(content)}\n".encode())


def to_json(content: Mapping[str, Any]) -> str:
    """With null for NaN."""
    return pydantic_core.to_json(content, indent=2, inf_nan_mode="null", fallback=_plain).decode()


def read_versioned_json(
    path: Path,
    newest_format: int,
    fields: Mapping[str, Any] | None = None,
    advice: str = "Restore it as it was saved.",
) -> dict[str, Any]:
    """Read a file of ours, refusing one that a later cbmlab wrote.

    `fields` gives the type of each entry that it must have. `advice` is for a damaged file.
    """
    try:
        text = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    with reading_record(path, advice):
        content = json.loads(text)
        if not isinstance(content, dict) or not isinstance(content.get("format"), int):
            raise ValueError("it has no 'format' number")
    if content["format"] > newest_format:
        raise NewerFormatError(
            f"{path} has format {content['format']}, and this cbmlab reads up to "
            f"{newest_format}. Upgrade cbmlab."
        )
    with reading_record(path, advice):
        for name, kind in (fields or {}).items():
            try:
                content[name] = pydantic.TypeAdapter(kind).validate_python(content[name])
            except pydantic_core.ValidationError:
                raise ValueError(f"its '{name}' is not as cbmlab writes it") from None
    return content


@contextmanager
def reading_record(path: Path, advice: str) -> Iterator[None]:
    """For a block that takes a record apart, and fails if it has another shape."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"{path} is damaged: {cause}. {advice}") from error


def read_if_intact(
    path: Path, newest_format: int, fields: Mapping[str, Any] | None = None
) -> dict[str, Any] | None:
    """None for a file that is missing, damaged or not ours. A newer one is still refused."""
    try:
        return read_versioned_json(path, newest_format, fields)
    except NewerFormatError:
        raise
    except InputError:
        return None


def read_contents(folder: Path) -> list[str]:
    """The names of the files of the folder's result, if it keeps a list of them."""
    if not (folder / _CONTENTS).exists():
        return []
    advice = "It only lists the files of the last result: delete it, and run this again."
    fields = {"files": list[str]}
    return read_versioned_json(folder / _CONTENTS, _CONTENTS_FORMAT, fields, advice)["files"]


def write_contents(folder: Path, names: Iterable[str]) -> None:
    write_json(folder / _CONTENTS, {"format": _CONTENTS_FORMAT, "files": sorted(names)})


def check_output_folder(folder: PathLike) -> Path:
    """Refuse, before any work, a folder that could not be written."""
    path = Path(folder)
    existing = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not existing.is_dir():
        raise InputError(f"Cannot write into {path}: {existing} is a file. Choose another folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write into {path}: {existing} is read-only.")
    return path


def check_results_folder(folder: PathLike) -> Path:
    """Also refuse a folder where results would take the place of files that aren't results."""
    path = check_output_folder(folder)
    is_ours = any(_is_ours(path / name) for name in ("summary.json", "repair.json"))
    listed = read_contents(path)
    for file in (path / name for name in _RESULT_FILES if (path / name).is_file()):
        note_output(file)
        is_split = file.name == "split.csv" and file.read_bytes().startswith(_SPLIT_HEADERS)
        if not (is_ours or is_split or file.name in listed):
            raise InputError(
                f"{file} is not from cbmlab, and would be overwritten. Choose another folder."
            )
    return path


def _is_ours(path: Path) -> bool:
    return bool({"provenance", "simulated"} & (read_if_intact(path, RESULTS_FORMAT) or {}).keys())


def check_output_file(file: PathLike) -> Path:
    """Refuse, before any work, a file that could not be written or that is one of the inputs."""
    path = Path(file)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'table.csv'}.")
    note_output(path)
    check_output_folder(path.parent)
    return path


def beside(path: Path, ending: str) -> Path:
    """`birds.boxes.csv` for `birds.csv`."""
    return path.with_name(f"{path.stem}.{ending}")


@contextmanager
def keeping_previous(path: Path) -> Iterator[Path]:
    """If the block changes the file at `path`, the old one is at the path that this yields."""
    names = (beside(path, f"previous-{number}{path.suffix}") for number in count(1))
    kept = next(name for name in names if not name.exists())
    with written_together() as batch:
        yield kept
        if path.exists() and path.read_bytes() != batch.partials.get(path, path).read_bytes():
            copy_file(path, kept)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
