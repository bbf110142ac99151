"""A regions table: a row for each point, box or mask."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.data.images.refs import ImageFile
from cbmlab.data.marks import Box, Mark, MaskFile, Point
from cbmlab.errors import InputError, listing, warn
from cbmlab.names import as_words, path_key
from cbmlab.readers.cells import MISSING, read_binary, read_classes, read_numbers
from cbmlab.readers.ids import IMAGE_COLUMNS
from cbmlab.readers.regions.entries import RegionEntry
from cbmlab.tables.table import TextTable, read_table

_POINT = ("x", "y")
_BOX = ("x0", "y0", "x1", "y1")
_SIZE = ("width", "height")
_SIZES = (*_SIZE, "w", "h")
_COLUMNS = (*IMAGE_COLUMNS, "region", *_POINT, *_BOX, "mask", "visible")
_KINDS = "a point (x, y), a box (x0, y0, x1, y1; or x, y, width, height) or a mask"
# A header with one of these words changes what any mark means, or makes a point a larger shape.
_OF_ANY_MARK = frozenset({"angle", "rotation", "visible", "visibility", "occluded", "hidden"})
_OF_A_POINT = frozenset({*_SIZES, *_POINT, "r", "rx", "ry", "radius", "diameter", "xmax", "ymax"})


def read_region_table(path: Path, image_root: Path | None) -> list[RegionEntry]:
    """A mask's path starts at the table, or else at `image_root`."""
    table = read_table(path, _COLUMNS)
    images = table.filled(table.require(*IMAGE_COLUMNS))
    regions = read_classes(table, table.require("region"))
    geometry = _geometry_headers(table)
    numbers = read_numbers(table, list(geometry.values()))
    coordinates = pd.DataFrame(numbers, columns=list(geometry)).to_dict("index")
    masks = table.optional("mask").tolist()
    visible = table.find("visible")
    hidden = read_binary(table, visible) == 0 if visible else np.zeros(len(table), dtype=bool)
    _check_other_columns(table, geometry)

    entries = []
    for position, row in enumerate(table.cells.index):
        place = f"{path}, row {row}"
        mark = None
        if not hidden[position]:
            mask = _find_mask(masks[position], path, image_root)
            mark = _one_mark(coordinates[position], mask, place)
        entries.append(RegionEntry(place, images[position], regions[position], mark))
    return entries


def _geometry_headers(table: TextTable) -> dict[str, str]:
    """By their usual names. Without x and y, a width and a height are the image's."""
    headers: dict[str, str] = {}
    for columns, kind in ((_POINT, "A point"), (_BOX, "A box")):
        if any(map(table.find, columns)):
            advice = f"{kind} needs {listing(columns)}."
            headers |= {column: table.require(column, advice=advice) for column in columns}
    if "x" in headers and table.find(*_SIZES):
        advice = "A box needs 'x', 'y', 'width', 'height'."
        headers |= {size: table.require(size, size[0], advice=advice) for size in _SIZE}
    if not headers and table.find("mask") is None:
        raise InputError(
            f"{table.path} marks nothing: it has {listing(table.headers, 8)}. "
            f"Give each row {_KINDS}."
        )
    return headers


def _check_other_columns(table: TextTable, geometry: Mapping[str, str]) -> None:
    unused = table.other_headers(*map(table.find, _COLUMNS), *geometry.values())
    telling = _OF_ANY_MARK | _OF_A_POINT if "x" in geometry else _OF_ANY_MARK
    for header in unused:
        words = set(re.findall("[a-z]+", as_words(header).lower()))
        if words & telling and not words & {"image", "img"}:
            raise InputError(
                f"{table.path}: the column '{header}' seems to describe the marks, and cannot be "
                f"read. Give each row {_KINDS}, and 0 in a column 'visible' if it is hidden. If "
                f"the column doesn't matter, name it 'meta:{header}'."
            )
    if unused:
        warn(f"{table.path}: ignoring {listing(unused)}. Each row of a regions table has {_KINDS}.")


def _find_mask(name: str, table: Path, image_root: Path | None) -> MaskFile | None:
    if name.lower() in MISSING:
        return None
    roots = [table.parent] if image_root is None else [table.parent, image_root]
    paths = [root.absolute() / spelling for root in roots for spelling in (name, path_key(name))]
    return MaskFile(next((path for path in paths if ImageFile(path).exists), paths[0]))


def _one_mark(coordinates: Mapping[str, float], mask: MaskFile | None, place: str) -> Mark:
    marks: list[Mark] = [] if mask is None else [mask]
    point = _all_or_none(coordinates, _POINT, "point", place)
    box = _all_or_none(coordinates, _BOX, "box", place)
    if point and (size := _all_or_none(coordinates, _SIZE, "box", place)):
        x, y = point
        if min(size) <= 0:
            raise InputError(f"{place}: a box's width and height must be over 0.")
        marks.append(Box(x, y, x + size[0], y + size[1]))
    elif point:
        marks.append(Point(*point))
    if box:
        marks.append(Box(*box))
    if not marks:
        raise InputError(
            f"{place} marks nothing. Give it {_KINDS}. If the region can't be seen, remove the "
            "row, or write 0 in a column 'visible'."
        )
    if len(marks) > 1:
        raise InputError(f"{place} has more than one of {_KINDS}. Keep one in each row.")
    return marks[0]


def _all_or_none(row: Mapping[str, float], names: Sequence[str], kind: str, at: str) -> list[float]:
    blank = [name for name in names if math.isnan(row.get(name, math.nan))]
    if 0 < len(blank) < len(names):
        raise InputError(f"{at}: the {kind} lacks {listing(blank)}.")
    return [] if blank else [row[name] for name in names]
