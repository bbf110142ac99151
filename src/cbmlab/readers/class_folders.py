"""DATA as a folder of class folders, optionally under train, val and test."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cbmlab.data.dataset import Dataset
from cbmlab.data.images import IMAGE_SUFFIXES, ImageFile
from cbmlab.data.splits import SPLIT_SPELLINGS, make_split
from cbmlab.errors import InputError, counted, listing, warn
from cbmlab.names import plain_text
from cbmlab.readers.concept_lists import ListedConcept
from cbmlab.readers.truth import choose_concepts

_HARMLESS_SUFFIXES = frozenset({".csv", ".db", ".ini", ".json", ".md", ".txt", ".xml"})


def read_class_folders(
    root: Path, listed: Sequence[ListedConcept] | None, split_seed: int
) -> Dataset:
    top = _subfolders(root)
    sides = [folder for folder in top if folder.name.lower() in SPLIT_SPELLINGS]
    if sides and (others := [folder.name for folder in top if folder not in sides]):
        warn(f"{root}: ignoring {listing(others)}, beside the train, val and test folders.")
    for parent in sides or [root]:
        if loose := [path.name for path in parent.iterdir() if _is_image(path)]:
            warn(f"{parent}: ignoring {listing(loose)}, in no class folder.")
    found = [
        (path, plain_text(folder.name), SPLIT_SPELLINGS.get(parent.name.lower()))
        for parent in sides or [root]
        for folder in _subfolders(parent)
        for path in images_under(folder)
    ]
    if not found:
        tables = [path.name for path in sorted(root.glob("*.csv"))]
        hint = f" If its table is {listing(tables)}, give that file as DATA." if tables else ""
        raise InputError(f"{root} has no class folders with images, such as cat/1.jpg.{hint}")

    paths, labels, given = (np.array(column, dtype=object) for column in zip(*found, strict=True))
    origin = "from the folders" if sides else f"stratified, with split seed {split_seed}"
    drawn = None if sides else make_split(labels, None, split_seed)
    return Dataset(
        source=str(root),
        ids=tuple(path.relative_to(root).as_posix() for path in paths),
        images=tuple(ImageFile(path.absolute()) for path in paths),
        labels=labels,
        split=given if drawn is None else drawn,
        vocabulary=choose_concepts({}, listed, len(paths)).vocabulary,
        readings=(f"classes: the folders {listing(sorted(set(labels)))}", f"split: {origin}"),
        drawn_split=drawn,
        split_seed=split_seed,
    )


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not _is_hidden(path.name))


def images_under(folder: Path) -> list[Path]:
    files = sorted(
        path
        for path in folder.rglob("*")
        if not path.is_dir() and not any(map(_is_hidden, path.relative_to(folder).parts))
    )
    readable = IMAGE_SUFFIXES | _HARMLESS_SUFFIXES
    if odd := [path.name for path in files if path.suffix.lower() not in readable]:
        warn(f"{folder}: ignoring {counted(len(odd), 'file')} of no image type: {listing(odd)}.")
    return [path for path in files if _is_image(path)]


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not _is_hidden(path.name)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "__pycache__")
