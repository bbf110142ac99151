"""The rows of DATA before they are interpreted, and how several tables are stacked into one."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cbmlab.data.images.refs import ImageRef
from cbmlab.errors import InputError, listing, warn
from cbmlab.names import name_key
from cbmlab.readers.split_names import split_of
from cbmlab.tables.table import TextTable


@dataclass(frozen=True, eq=False)
class RawData:
    table: TextTable
    root: Path  # where its paths start
    # By the table's row, where DATA holds the images. Its image column then has their names.
    images: Mapping[Any, ImageRef] | None = None
    is_folder_metadata: bool = False  # then a column that is no concept is skipped, not refused
    per_class_columns: Sequence[str] = ()  # constant within a class, so they may equal the label
    is_ordered: bool = True  # false where its rows are in the order of a folder's listing
    # By column, the rows that are blank in it only because their own file lacks it.
    lacking: Mapping[str, Sequence[Any]] = field(default_factory=dict)


def _splits_of_files(parts: Mapping[str, RawData], title: str, is_needed: bool) -> dict[str, str]:
    """The splits that the files' names give, as `attr_v1_val.csv` or `validation/0.parquet` do.

    Files that all name the same split, or none, are pieces of one table, which is yet to be split.
    """
    found = {}
    for name in parts:
        path = Path(name)
        found[name] = split_of(path.name) or split_of(path.parent.name)
    bare = [name for name, part in parts.items() if part.table.find("split") is None]
    if len(set(found.values())) == 1:
        return {}
    unknown = [name for name in bare if found[name] is None]
    if unknown and is_needed:
        raise unknown_split(title, unknown)
    return {} if unknown else {name: split for name, split in found.items() if split}


def unknown_split(title: object, names: Sequence[str]) -> InputError:
    return InputError(
        f"{title} is divided into splits, and it is unclear which split is in {listing(names)}. "
        "Move that out, or put train, val or test in its name. Or give DATA as a table with a "
        "'split' column."
    )


def stacked(
    parts: Mapping[str, RawData], title: str, image_names: Sequence[str], needs_splits: bool
) -> RawData:
    """One below another. A part's name gives its rows' split, unless they have their own."""
    splits = _splits_of_files(parts, title, needs_splits)
    parts = _with_one_root(parts, image_names)
    headers: dict[str, str] = {}  # the first spelling of each
    frames = {}
    images: dict[object, ImageRef] = {}
    lacking = defaultdict[str, list[str]](list)
    notes = []
    for name, part in parts.items():
        cells = part.table.cells.rename(columns=lambda h: headers.setdefault(name_key(h), h))
        note = f"{name}: {len(cells):,} rows"
        if name in splits and part.table.find("split") is None:
            cells = cells.assign(**{headers.setdefault("split", "split"): splits[name]})
            note += f", as {splits[name]}"
        frames[name] = cells.set_axis([f"{row} of {name}" for row in cells.index])
        images |= {f"{row} of {name}": image for row, image in (part.images or {}).items()}
        for header, rows in part.lacking.items():
            lacking[headers[name_key(header)]] += [f"{row} of {name}" for row in rows]
        notes += [note, *part.table.notes]
    for name, frame in frames.items():
        if absent := [header for header in headers.values() if header not in frame]:
            warn(f"{name} has no {listing(absent)}, so its rows are blank there.")
        for header in absent:
            lacking[header] += list(frame.index)

    table = TextTable(Path(title), pd.concat(frames.values()).fillna(""), notes=tuple(notes))
    key = table.find(*image_names)
    if key and images and table.cells[key].duplicated().any():
        owners = [name for name, frame in frames.items() for _ in frame.index]
        names = [f"{owner}/{own}" for owner, own in zip(owners, table.cells[key], strict=True)]
        table = replace(table, cells=table.cells.assign(**{key: names}))
    first = next(iter(parts.values()))
    is_ordered = all(part.is_ordered for part in parts.values())
    return replace(
        first, table=table, images=images or None, is_ordered=is_ordered, lacking=lacking
    )


def _with_one_root(
    parts: Mapping[str, RawData], image_names: Sequence[str]
) -> Mapping[str, RawData]:
    """Tables in different folders get paths that start at the folder that holds them all."""
    roots = {part.root.absolute() for part in parts.values() if part.images is None}
    if len(roots) < 2:
        return parts
    root = Path(os.path.commonpath(roots))
    moved = {}
    for name, part in parts.items():
        cells = part.table.cells
        if key := part.table.find(*image_names):
            home = part.root.absolute().relative_to(root)
            cells = cells.assign(**{key: [(home / path).as_posix() for path in cells[key]]})
        moved[name] = replace(part, table=replace(part.table, cells=cells), root=root, images=None)
    return moved
