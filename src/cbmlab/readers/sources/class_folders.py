"""DATA as a folder of class folders, perhaps under train, val and test, or with a metadata file."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.json

from cbmlab.data.images.refs import ImageFile
from cbmlab.errors import InputError, listing, refusing, warn
from cbmlab.inputs import note_input
from cbmlab.names import path_key, plain_text
from cbmlab.readers.sources.arrow import arrow_source, with_class_names
from cbmlab.readers.sources.listings import images_under, is_image_file, metadata_file, subfolders
from cbmlab.readers.sources.raw_data import RawData, stacked, unknown_split
from cbmlab.readers.sources.split_folders import are_splits, split_folders
from cbmlab.readers.split_names import split_of, splits_of
from cbmlab.tables.table import TextTable, read_table


def folder_source(root: Path, label_names: Sequence[str], needs_splits: bool) -> RawData:
    """`label_names` are the columns in which the user says that the classes are.

    `needs_splits` is false where a recipe gives the split, so that the folders' names need not.
    """
    homes = [root]
    parts = _described(homes, root, label_names, needs_splits)
    if not parts:
        splits = split_folders(root)
        homes = list(splits)
        parts = _described(homes, root, label_names, needs_splits)
        if not parts:
            return class_folders_source(root, splits)
    source = stacked(parts, str(root), ("file_name",), needs_splits)
    named = set(map(path_key, source.table.cells[source.table.require("file_name")]))
    found = (path.relative_to(root).as_posix() for home in homes for path in images_under(home))
    if unnamed := [name for name in found if path_key(name) not in named]:
        warn(f"{root}: no metadata file lists {listing(unnamed, 3)}, which are left out.")
    return replace(source, is_folder_metadata=True, is_ordered=len(parts) == 1)


def class_folders_source(root: Path, splits: Mapping[Path, str]) -> RawData:
    """`splits` has the folders that hold the class folders, unless `root` itself does."""
    for parent in splits or [root]:
        if loose := sorted(path.name for path in parent.iterdir() if is_image_file(path)):
            warn(f"{parent}: ignoring {listing(loose)}, in no class folder.")
    found = [
        (path, plain_text(folder.name), splits.get(parent))
        for parent in splits or [root]
        for folder in subfolders(parent)
        for path in images_under(folder)
    ]
    tables = sorted(path.name for pattern in ("*.csv", "*.xlsx") for path in root.glob(pattern))
    hint = f" If its table is {listing(tables)}, give that file as DATA." if tables else ""
    if not found:
        raise InputError(f"{root} has no class folders with images, such as cat/1.jpg.{hint}")
    paths, labels, given = zip(*found, strict=True)
    if hint and len(set(labels)) == 1:
        warn(f"{root} has one class folder, '{labels[0]}'.{hint}")
    columns = {"image": [path.relative_to(root).as_posix() for path in paths], "label": labels}
    cells = pd.DataFrame(columns | ({"split": given} if splits else {}), range(1, len(paths) + 1))
    if splits:
        _check_sorted_into_classes(cells, root, hint)
    notes = [f"classes: the folders {listing(sorted(set(labels)))}"]
    notes += [f"{listing(tables)}: not read"] if tables else []
    images = {row: ImageFile(path.absolute()) for row, path in enumerate(paths, start=1)}
    return RawData(TextTable(root, cells, notes=tuple(notes)), root, images, is_ordered=False)


def _check_sorted_into_classes(cells: pd.DataFrame, root: Path, hint: str) -> None:
    """Unlabelled images often lie in one folder, such as `test/unknown` or `val/images`."""
    trained = set(cells["label"][cells["split"] == "train"])
    for split, labels in cells.groupby("split")["label"]:
        if trained and labels.nunique() == 1 and labels.iloc[0] not in trained:
            raise InputError(
                f"{root}: all {split} images are in '{labels.iloc[0]}', which is no class of the "
                f"train images. Sort them into class folders, or move them out.{hint}"
            )


def _described(
    homes: Sequence[Path], root: Path, label_names: Sequence[str], needs_splits: bool
) -> dict[str, RawData]:
    """The tables of those folders that have a metadata file, by its path."""
    parts = {}
    for file in filter(None, map(metadata_file, homes)):
        if (table := _metadata(file, root)) is not None:
            table = _with_folders(table, root, label_names, needs_splits)
            parts[file.relative_to(root).as_posix()] = RawData(table, root)
    return parts


def _metadata(file: Path, root: Path) -> TextTable | None:
    """As in Hugging Face's image folders, but with paths from `root`."""
    if file.suffix == ".jsonl":
        note_input(file)
        with refusing(pa.ArrowException, problem=f"{file} is not a JSON object on each line"):
            columns = with_class_names(pyarrow.json.read_json(file), {})
        table = arrow_source(columns, file, root, None, ()).table
    else:
        table = read_table(file, ("label",), required=[["file_name"]])
    if (key := table.find("file_name")) is None:
        warn(f"{file} is not read, since it has no 'file_name' column.")
        return None
    home = file.parent.relative_to(root).as_posix()
    names = [posixpath.normpath(f"{home}/{path_key(name)}") for name in table.filled(key)]
    return replace(table, cells=table.cells.assign(**{key: names}))


def _with_folders(
    table: TextTable, root: Path, label_names: Sequence[str], needs_splits: bool
) -> TextTable:
    """The split and the classes that a metadata file doesn't give, from the folders' names."""
    cells = table.cells.copy()
    folders = [[*name.split("/")[:-1], "", ""] for name in cells[table.require("file_name")]]
    outer = [parts[0] for parts in folders]
    inner = [parts[2] if parts[1] == parts[0] != "" else parts[1] for parts in folders]
    label = table.find(*label_names, "label")
    has_splits = are_splits(outer, inner if label is None else cells[label].tolist())
    if has_splits and table.path.parent == root and not table.find("split"):
        unknown = [name or "." for name in dict.fromkeys(outer) if split_of(name) is None]
        if not unknown:
            cells["split"] = splits_of(outer)
        elif needs_splits:
            raise unknown_split(root, unknown)
    classes = inner if has_splits else outer
    if label_names or label or not all(classes):
        return replace(table, cells=cells)
    notes = (*table.notes, "classes: the folders' names")
    return replace(table, cells=cells.assign(label=classes), notes=notes)
