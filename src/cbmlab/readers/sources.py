"""The rows of DATA before they are interpreted, and several such as one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cbmlab.data.images import ImageRef
from cbmlab.data.splits import SPLIT_SPELLINGS
from cbmlab.errors import listing, warn
from cbmlab.names import name_key
from cbmlab.tables.table import TextTable


@dataclass(frozen=True, eq=False)
class Source:
    table: TextTable
    root: Path  # where its paths start
    # By the table's row, where DATA holds the images. Its image column then has their names.
    images: Mapping[Any, ImageRef] | None = None
    is_incidental: bool = False  # the user gave a folder, and this table happened to lie in it
    of_classes: Sequence[str] = ()  # columns that are meant to follow the class


def side_in_name(name: str) -> str | None:
    """`val` for `attr_v1_val.csv` or `validation/0.parquet`."""
    for part in reversed(Path(name).parts[-2:]):
        words = re.findall(r"[a-z]+", part.lower())
        if len(sides := {SPLIT_SPELLINGS[w] for w in words if w in SPLIT_SPELLINGS}) == 1:
            return sides.pop()
    return None


def stacked(parts: Mapping[str, Source], title: str, image_names: Sequence[str]) -> Source:
    """One below another. Where each part's name has a side of the split, that is its rows'."""
    first = next(iter(parts.values()))
    sides = {name: side_in_name(name) for name in parts}
    has_sides = all(sides.values()) and len(set(sides.values())) > 1
    headers: dict[str, str] = {}
    frames = []
    images: dict[object, ImageRef] = {}
    notes = []
    for name, part in parts.items():
        cells = part.table.cells.rename(columns=lambda h: headers.setdefault(name_key(h), h))
        if has_sides and part.table.find("split") is None:
            cells = cells.assign(**{headers.setdefault("split", "split"): sides[name]})
        frames.append(cells.rename(index=lambda row, name=name: f"{row} of {name}"))
        images |= {f"{row} of {name}": image for row, image in (part.images or {}).items()}
        side = f", as {sides[name]}" if has_sides and part.table.find("split") is None else ""
        notes += [f"{name}: {len(cells):,} rows{side}", *part.table.notes]
    for name, frame in zip(parts, frames, strict=True):
        if lacking := [header for header in headers.values() if header not in frame]:
            warn(f"{name} has no {listing(lacking)}, so its rows are blank there.")
    table = TextTable(Path(title), pd.concat(frames).fillna(""), notes=tuple(notes))
    key = table.find(*image_names)
    if key and images and table.cells[key].duplicated().any():
        owners = [name for name, frame in zip(parts, frames, strict=True) for _ in frame.index]
        names = [f"{owner}/{own}" for owner, own in zip(owners, table.cells[key], strict=True)]
        table = replace(table, cells=table.cells.assign(**{key: names}))
    return replace(first, table=table, images=images or None)
