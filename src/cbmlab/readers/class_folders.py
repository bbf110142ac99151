"""DATA as a folder of class folders, perhaps under train, val and test, or with a metadata file."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.json

from cbmlab.data.images import IMAGE_SUFFIXES, ImageFile
from cbmlab.data.splits import SPLIT_SPELLINGS
from cbmlab.errors import InputError, counted, listing, warn
from cbmlab.names import path_key, plain_text
from cbmlab.readers.arrow_sources import arrow_source, with_class_names
from cbmlab.readers.sources import Source, stacked
from cbmlab.tables.table import TextTable, read_table

_HARMLESS_SUFFIXES = frozenset(
    {".csv", ".db", ".ini", ".json", ".jsonl", ".md", ".parquet", ".txt", ".xml"}
)
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def folder_source(root: Path, label_names: Sequence[str] = ()) -> Source:
    """`label_names` are the columns in which the user says that the classes are."""
    top = _subfolders(root)
    sides = [folder for folder in top if folder.name.lower() in SPLIT_SPELLINGS]
    if sides and (others := [folder.name for folder in top if folder not in sides]):
        warn(f"{root}: ignoring {listing(others)}, beside the train, val and test folders.")
    homes = [root] if _metadata_file(root) else sides
    files = [file for file in map(_metadata_file, homes) if file]
    parts = {f.relative_to(root).as_posix(): _metadata(f, root, label_names) for f in files}
    described = {name: part for name, part in parts.items() if part}
    if not described:
        return class_folders_source(root, sides)
    source = stacked(described, str(root), ("file_name",))
    named = set(map(path_key, source.table.cells[source.table.require("file_name")]))
    found = (path.relative_to(root).as_posix() for home in homes for path in images_under(home))
    if unnamed := [name for name in found if path_key(name) not in named]:
        warn(f"{root}: no metadata file lists {listing(unnamed, 3)}, which are left out.")
    return replace(source, is_incidental=True)


def class_folders_source(root: Path, sides: Sequence[Path] = ()) -> Source:
    for parent in sides or [root]:
        if loose := [path.name for path in parent.iterdir() if _is_image(path)]:
            warn(f"{parent}: ignoring {listing(loose)}, in no class folder.")
    found = [
        (path, plain_text(folder.name), parent.name)
        for parent in sides or [root]
        for folder in _subfolders(parent)
        for path in images_under(folder)
    ]
    tables = [path.name for path in sorted(root.glob("*.csv")) + sorted(root.glob("*.xlsx"))]
    hint = f" If its table is {listing(tables)}, give that file as DATA." if tables else ""
    if not found:
        raise InputError(f"{root} has no class folders with images, such as cat/1.jpg.{hint}")
    paths, labels, given = zip(*found, strict=True)
    if hint and len(set(labels)) == 1:
        warn(f"{root} has one class folder, '{labels[0]}'.{hint}")
    columns = {"image": [path.relative_to(root).as_posix() for path in paths], "label": labels}
    cells = pd.DataFrame(columns | ({"split": given} if sides else {}), range(1, len(paths) + 1))
    notes = [f"classes: the folders {listing(sorted(set(labels)))}"]
    notes += [f"{listing(tables)}: not read"] if tables else []
    images = {row: ImageFile(path.absolute()) for row, path in enumerate(paths, start=1)}
    return Source(TextTable(root, cells, notes=tuple(notes)), root, images)


def _metadata_file(folder: Path) -> Path | None:
    return next((folder / name for name in _METADATA if (folder / name).is_file()), None)


def _metadata(file: Path, root: Path, label_names: Sequence[str]) -> Source | None:
    """As in Hugging Face's image folders. What it doesn't say, the folders' names do."""
    if file.suffix == ".jsonl":
        try:
            columns = with_class_names(pyarrow.json.read_json(file), {})
        except pa.ArrowException as error:
            raise InputError(f"{file} is not a JSON object on each line ({error}).") from error
        table = arrow_source(columns, file, root, None, ()).table
    else:
        table = read_table(file, ("label",), required=[["file_name"]])
    if (key := table.find("file_name")) is None:
        warn(f"{file} is not read, since it has no 'file_name' column.")
        return None
    home = file.parent.relative_to(root).as_posix()
    names = [posixpath.normpath(f"{home}/{path_key(name)}") for name in table.filled(key)]
    cells = table.cells.assign(**{key: names})
    folders = [name.split("/")[:-1] for name in names]
    if not table.find("split") and home == "." and all(_has_side(parts) for parts in folders):
        cells["split"] = [parts[0] for parts in folders]
    classes = [next(iter(parts[_has_side(parts) :]), "") for parts in folders]
    if not label_names and not table.find("label") and all(classes):
        cells["label"] = classes
        table = replace(table, notes=(*table.notes, "classes: the folders' names"))
    return Source(replace(table, cells=cells), root)


def _has_side(folders: Sequence[str]) -> bool:
    return bool(folders) and folders[0].lower() in SPLIT_SPELLINGS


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
