"""What a folder holds, without hidden files, and in one order on every system."""

import os
from collections.abc import Iterator
from pathlib import Path

from cbmlab.data.images.refs import IMAGE_SUFFIXES
from cbmlab.errors import counted, listing, warn
from cbmlab.names import sorted_paths

_HARMLESS_SUFFIXES = frozenset(
    {".csv", ".db", ".ini", ".json", ".jsonl", ".md", ".parquet", ".txt", ".xml"}
)
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def metadata_file(folder: Path) -> Path | None:
    return next((folder / name for name in _METADATA if (folder / name).is_file()), None)


def subfolders(folder: Path) -> list[Path]:
    return sorted_paths(p for p in folder.iterdir() if p.is_dir() and not _is_hidden(p.name))


def files_under(folder: Path) -> Iterator[Path]:
    """At any depth, but not through links to folders. A folder's own files come first."""
    for home, inner, names in os.walk(folder):
        inner[:] = sorted(name for name in inner if not _is_hidden(name))
        yield from (Path(home, name) for name in sorted(names) if not _is_hidden(name))


def holds_images(folder: Path) -> bool:
    homes = [folder, *subfolders(folder)]  # class folders are often links
    return any(is_image_file(path) for home in homes for path in files_under(home))


def images_under(folder: Path) -> list[Path]:
    files = sorted_paths(files_under(folder))
    readable = IMAGE_SUFFIXES | _HARMLESS_SUFFIXES
    if odd := [path.name for path in files if path.suffix.lower() not in readable]:
        warn(f"{folder}: ignoring {counted(len(odd), 'file')} of no image type: {listing(odd)}.")
    return [path for path in files if is_image_file(path)]


def is_image_file(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not _is_hidden(path.name)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "__pycache__")
