"""Atomic writes and versioned JSON, for every file that cbmlab stores."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import Any

import pydantic_core

from cbmlab.errors import InputError, NewerFormatError

PathLike = str | os.PathLike[str]
RESULTS_FORMAT = 1  # of summary.json and repair.json
_RESULT_FILES = (
    *("report.html", "summary.json", "concepts.csv", "classes.csv", "split.csv", "results.csv"),
    *("interventions.csv", "sparsity.csv", "curve.csv", "bottlenecks.csv"),
    *("subgroups.csv", "folds.csv"),
)
_SPLIT_HEADERS = (b"image,label,split\n", b"image,label,split,fold\n")
_waiting: ContextVar[dict[Path, Path] | None] = ContextVar("waiting", default=None)


def write_bytes(path: Path, content: bytes) -> None:
    with _replacing(path) as partial:
        partial.write_bytes(content)


def copy_file(source: Path, path: Path) -> None:
    with _replacing(path) as partial:
        shutil.copyfile(source, partial)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then becomes `path`. After a failure, `path` is as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_together() as waiting:
        waiting[partial := path.with_name(f".{uuid.uuid4().hex}.partial")] = path
        try:
            yield partial
        except OSError as error:  # which names the partial file, or none
            raise OSError(error.errno, f"{path} cannot be written: {error.strerror}") from error


@contextmanager
def written_together() -> Iterator[dict[Path, Path]]:
    """The files that the block writes all appear at its end; after a failure, none does."""
    if (outer := _waiting.get()) is not None:
        yield outer
        return
    token = _waiting.set(waiting := dict[Path, Path]())
    try:
        yield waiting
        for partial, path in waiting.items():
            partial.replace(path)
    finally:
        _waiting.reset(token)
        for partial in waiting:
            partial.unlink(missing_ok=True)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_bytes(path, f"{to_json(content)}\n".encode())


def to_json(content: Mapping[str, Any]) -> str:
    """With null for NaN."""
    return pydantic_core.to_json(content, indent=2, inf_nan_mode="null", fallback=_plain).decode()


def read_versioned_json(path: Path, newest_format: int) -> dict[str, Any]:
    """Read a file of ours, refusing one that a later cbmlab wrote."""
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{path} was not written by cbmlab: it has no 'format' number.")
    if content["format"] > newest_format:
        raise NewerFormatError(
            f"{path} has format {content['format']}, and this cbmlab reads up to "
            f"{newest_format}. Upgrade cbmlab."
        )
    return content


def read_if_intact(path: Path, newest_format: int) -> dict[str, Any] | None:
    """None for a file that is missing, damaged or not ours. A newer one is still refused."""
    try:
        return read_versioned_json(path, newest_format)
    except NewerFormatError:
        raise
    except InputError:
        return None


def check_output_folder(folder: PathLike) -> Path:
    """Refuse, before any work, a folder that could not be written."""
    path = Path(folder)
    existing = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not existing.is_dir():
        raise InputError(f"Cannot write into {path}: {existing} is a file. Choose another folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write into {path}: {existing} is read-only.")
    return path


def check_results_folder(folder: PathLike, inputs: Iterable[object] = ()) -> Path:
    """Also refuse a folder where results would take the place of files that aren't results."""
    path = check_output_folder(folder)
    given = {Path(file).resolve() for file in inputs if isinstance(file, str | os.PathLike)}
    is_ours = any(_is_ours(path / name) for name in ("summary.json", "repair.json"))
    for file in (path / name for name in _RESULT_FILES if (path / name).is_file()):
        is_split = file.name == "split.csv" and file.read_bytes().startswith(_SPLIT_HEADERS)
        if file.resolve() in given or not (is_ours or is_split):
            whose = "one of the inputs" if file.resolve() in given else "not from cbmlab"
            raise InputError(f"{file} is {whose}, and would be overwritten. Choose another folder.")
    return path


def _is_ours(path: Path) -> bool:
    return bool({"provenance", "simulated"} & (read_if_intact(path, RESULTS_FORMAT) or {}).keys())


def check_output_file(file: PathLike, inputs: Iterable[PathLike | None] = ()) -> Path:
    """Refuse, before any work, a file that could not be written or that is one of the inputs."""
    path = Path(file)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'table.csv'}.")
    if any(source and Path(source).resolve() == path.resolve() for source in inputs):
        raise InputError(
            f"{path} is one of the inputs, and would be overwritten. Name another file."
        )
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
    if path.exists():
        copy_file(path, kept)
    yield kept
    if kept.exists() and kept.read_bytes() == path.read_bytes():
        kept.unlink()


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
