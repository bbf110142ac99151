"""A regions table: a row for each point, box or mask."""

from pathlib import Path

import numpy as np

from cbmlab.data.images import ImageFile
from cbmlab.data.marks import Box, Mark, MaskFile, Point
from cbmlab.errors import InputError, listing, warn
from cbmlab.names import path_key, plain_text
from cbmlab.readers.cells import MISSING, read_binary, read_classes, read_numbers
from cbmlab.readers.data_tables import IMAGE_COLUMNS
from cbmlab.readers.region_entries import RegionEntry
from cbmlab.tables.table import TextTable, read_table

_POINT = ("x", "y")
_BOX = ("x0", "y0", "x1", "y1")
_COLUMNS = (*IMAGE_COLUMNS, "region", *_POINT, *_BOX, "mask", "visible")
_KINDS = "a point (x, y), a box (x0, y0, x1, y1) or a mask"


def read_region_table(path: Path, image_root: Path | None) -> list[RegionEntry]:
    """A mask's path starts at the table, or else at `image_root`."""
    table = read_table(path, _COLUMNS)
    images = table.filled(table.require(*IMAGE_COLUMNS))
    regions = read_classes(table, table.require("region"))
    coordinates = _read_coordinates(table)
    masks = _read_mask_names(table)
    hidden = _read_hidden(table)
    used = [*map(table.find, _COLUMNS), *table.prefixed("meta").values()]
    if unused := [header for header in table.headers if header not in used]:
        warn(f"{path}: ignoring {listing(unused)}. Each row of a regions table has {_KINDS}.")

    entries = []
    for position, row in enumerate(table.cells.index):
        place = f"{path}, row {row}"
        mark = None
        if not hidden[position]:
            mask = _find_mask(masks[position], path, image_root)
            mark = _one_mark(coordinates[position], mask, place)
        entries.append(RegionEntry(place, images[position], plain_text(regions[position]), mark))
    return entries


def _read_coordinates(table: TextTable) -> np.ndarray:
    """(n, 6): x, y, x0, y0, x1, y1, with NaN for those that a row doesn't have."""
    headers: dict[str, str] = {}
    for columns, kind in ((_POINT, "A point"), (_BOX, "A box")):
        if any(map(table.find, columns)):
            advice = f"{kind} needs {listing(columns)}."
            headers |= {column: table.require(column, advice=advice) for column in columns}
    if not headers and table.find("mask") is None:
        raise InputError(
            f"{table.path} marks nothing: it has {listing(table.headers, 8)}. "
            f"Give each row {_KINDS}."
        )
    coordinates = np.full((len(table), 6), np.nan)
    given = [column in headers for column in (*_POINT, *_BOX)]
    coordinates[:, given] = read_numbers(table, list(headers.values()))
    return coordinates


def _read_mask_names(table: TextTable) -> list[str]:
    header = table.find("mask")
    if header is None:
        return [""] * len(table)
    return ["" if name.lower() in MISSING else name for name in table.cells[header]]


def _read_hidden(table: TextTable) -> np.ndarray:
    header = table.find("visible")
    if header is None:
        return np.zeros(len(table), dtype=bool)
    return read_binary(table, header) == 0


def _find_mask(name: str, table: Path, image_root: Path | None) -> MaskFile | None:
    if not name:
        return None
    roots = [table.parent] if image_root is None else [table.parent, image_root]
    paths = [root.absolute() / spelling for root in roots for spelling in (name, path_key(name))]
    return MaskFile(next((path for path in paths if ImageFile(path).exists), paths[0]))


def _one_mark(coordinates: np.ndarray, mask: MaskFile | None, place: str) -> Mark:
    marks: list[Mark] = [] if mask is None else [mask]
    for kind, columns, values in ((Point, _POINT, coordinates[:2]), (Box, _BOX, coordinates[2:])):
        blank = [column for column, value in zip(columns, values, strict=True) if np.isnan(value)]
        if not blank:
            marks.append(kind(*values.tolist()))
        elif len(blank) < len(columns):
            raise InputError(f"{place}: the {kind.__name__.lower()} lacks {listing(blank)}.")
    if not marks:
        raise InputError(
            f"{place} marks nothing. Give it {_KINDS}. If the region can't be seen, remove the "
            "row, or write 0 in a column 'visible'."
        )
    if len(marks) > 1:
        raise InputError(f"{place} has more than one of {_KINDS}. Keep one in each row.")
    return marks[0]
