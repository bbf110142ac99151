"""The column of a table that holds what a model reads."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data.features import FeatureRows
from cbmlab.data.images.refs import ImageFile
from cbmlab.data.inputs import Images, Inputs
from cbmlab.data.texts import Texts
from cbmlab.errors import counted, listing
from cbmlab.names import path_key
from cbmlab.readers.ids import IMAGE_COLUMNS, id_key, read_ids
from cbmlab.readers.recipes.reshaping import ReshapedTable
from cbmlab.readers.sources.feature_files import features_of_rows, read_features
from cbmlab.readers.sources.raw_data import RawData
from cbmlab.tables.table import TextTable

_LIKELY_SUFFIXES = (".jpg", ".png", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".JPG", ".JPEG")


@dataclass(frozen=True, eq=False)
class TableRows:
    """A table's rows, whether or not their classes are known."""

    ids: Sequence[str]
    inputs: Inputs[Any]
    reading: str
    missing: str | None = None  # the error to give, if some files aren't there
    numbers: Sequence[str] | None = None  # by which `edit_of` names rows whose ids are made up


def input_column(shaped: ReshapedTable) -> str | None:
    """Its header, if the table has one. A recipe may have named it."""
    found = (shaped.table.find(*names) for names in INPUT_COLUMNS)
    return shaped.image or shaped.text or next(filter(None, found), None)


def read_rows(
    source: RawData, shaped: ReshapedTable, root: Path | None, features: Any
) -> TableRows:
    table = shaped.table
    header = shaped.image
    rows = source.table.cells.index.get_indexer(table.cells.index)
    if features is not None:
        ids = rows.astype(str) if header is None else read_ids(table, header)
        names = [] if header is None else [ids.tolist()]
        if own := source.table.find("id"):
            names.append(source.table.cells[own].iloc[rows].tolist())
        count = len(source.table)
        if table.find("rater") and len(read_features(features).rows) != count:
            rows = np.arange(len(table))  # one for each image, and not for each rating
            count = len(table)
        given = features_of_rows(features, rows, count, names, source.is_ordered)
        named = "are numbered from 0" if header is None else f"are named by {header}"
        kind = Texts.kind if shaped.text else Images.kind
        reading = f"{len(given[0].vector):,} features stand for {kind}, and rows {named}"
        return TableRows(ids.tolist(), FeatureRows(given), reading)
    if shaped.text is not None:
        texts = Texts(tuple(table.filled(shaped.text)))
        if header is None:
            reading = f"{shaped.text}: the texts, which are named by a hash, for want of an id"
            return TableRows(_hashed_ids(texts), texts, reading, numbers=rows.astype(str).tolist())
        own_ids = read_ids(table, header).tolist()
        return TableRows(own_ids, texts, f"{shaped.text}: the texts, which are named by {header}")
    if header is not None:
        return _images(source, table, header, root)
    advice = "Name the images' column with --image-column, or the texts' with --recipe text=COLUMN."
    header = input_column(shaped) or table.require(*IMAGE_COLUMNS, advice=advice)
    read = next(read for names, read in INPUT_COLUMNS.items() if table.find(*names) == header)
    return read(source, table, header, root)


def _hashed_ids(texts: Texts) -> list[str]:
    """Answers and splits are kept by id, so an id must survive sorting the table."""
    names = pd.Series([f"text-{digest[:12]}" for digest in texts.digests()])
    repeats = names.groupby(names).cumcount()
    return list(names.where(repeats == 0, names + "-" + (repeats + 1).astype(str)))


def _images(source: RawData, table: TextTable, header: str, root: Path | None) -> TableRows:
    ids = read_ids(table, header)
    if source.images is not None:
        held = Images(tuple(source.images[row] for row in table.cells.index))
        return TableRows(ids.tolist(), held, f"{header}: the images")
    return _files(table, header, root or source.root)


def _files(table: TextTable, header: str, root: Path) -> TableRows:
    images = []
    missing = {}
    how = ""
    root = root.absolute()
    for row, name in table.cells[header].items():
        places = (place for place in _places(name) if ImageFile(root / place).exists)
        found = next(places, None)
        images.append(ImageFile(root / (found or name)))
        if found is None:
            missing[row] = name
        elif not how and path_key(found) != path_key(name):
            how = f", such as {found} for '{name}'"
    fault = None
    if missing:
        fault = (
            f"{table.path}: {counted(len(missing), 'image')} not found, from row "
            f"{next(iter(missing))}: {listing(missing.values())}. Paths are relative to "
            f"{root}; --image-root names another folder, "
            "and --skip-unreadable goes on without them."
        )
    reading = f"{header}: the images{how}"
    return TableRows(table.cells[header].tolist(), Images(tuple(images)), reading, fault)


def _places(name: str) -> Iterator[str]:
    yield name  # first, as a name on disk may itself have a backslash or decomposed accents
    yield (name := path_key(name))
    if name.startswith("/data/upload/"):  # Label Studio's address for its folder upload/
        yield name.removeprefix("/data/")
    if id_key(name) == name:
        yield from (name + suffix for suffix in _LIKELY_SUFFIXES)


# By the names that its column may have, how each kind of input is read.
INPUT_COLUMNS: dict[
    tuple[str, ...], Callable[[RawData, TextTable, str, Path | None], TableRows]
] = {
    IMAGE_COLUMNS: _images,
}
