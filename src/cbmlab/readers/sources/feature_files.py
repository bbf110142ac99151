"""Given features: from their file, and onto the rows of DATA."""

import os
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data.features import FeatureRow, as_feature_rows
from cbmlab.errors import InputError, counted, listing, refusing
from cbmlab.limits import check_size, unpacked_size
from cbmlab.names import base_name, name_key
from cbmlab.readers.ids import id_key
from cbmlab.tables.text_files import read_file

FEATURE_SUFFIXES = (".npy", ".npz")
_ID_COLUMNS = ("id", "image", "file_name")
_ID_ARRAY = re.compile(r"(?i)(?!feature|col)(.*_)?(id|image|file|(file)?name|(file)?path|key)s?")
_DAMAGE = (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error)
_ADD_IDS = (
    "Give the features their ids: numpy.savez(FILE, features=..., id=...), or a frame that is "
    "indexed by them."
)


@dataclass(frozen=True, eq=False)
class Features:
    title: str
    rows: tuple[FeatureRow, ...]
    ids: pd.Index | None = None  # a frame's unnamed integers may be row numbers instead


def read_features(source: Any, sizes: Sequence[int] = ()) -> Features:
    """From an array or its file. `sizes` are the numbers of rows that would fit DATA, if known."""
    title = "features"
    if isinstance(source, str | os.PathLike):
        title = str(source)
        values, ids = _in_file(Path(source), sizes)
    else:
        values, ids = _in_memory(source)
    if getattr(values, "ndim", 2) == 1 and sizes:
        raise InputError(f"{title} must have the shape (n, d), with a row for each row of DATA.")
    return Features(title, as_feature_rows(values, title), ids)


def paired_by_index(features: Any, data: Any) -> Any:
    """The features, less an index that only says that they are in the order of DATA's frames."""
    frames = list(data.values()) if isinstance(data, Mapping) else [data]
    if not frames or not all(isinstance(each, pd.DataFrame) for each in (features, *frames)):
        return features
    index = frames[0].index.append([frame.index for frame in frames[1:]])
    if features.index.equals(index):
        return features.reset_index(drop=True)
    if _may_be_row_numbers(features.index) and set(features.index) == set(index):
        raise InputError(
            "The features' index has DATA's rows in another order. Give features.loc[data.index] "
            "to pair them by index, or features.to_numpy() to pair them as they stand."
        )
    return features


def features_of_rows(
    source: Any,
    kept: np.ndarray,
    given: int,
    names: Sequence[Sequence[str]],
    is_ordered: bool = True,
) -> tuple[FeatureRow, ...]:
    """For the rows at `kept`, of the `given` that DATA has.

    `names` holds the kept rows' ids, from each column that has some. Features without ids go by
    position, if the order of DATA's rows is the user's own.
    """
    features = read_features(source, (given, len(kept)))
    rows = features.rows
    if (places := _places_by_id(features, names)) is not None:
        return tuple(rows[place] for place in places)
    if not is_ordered:
        raise InputError(
            f"{features.title} has no ids, and DATA is a folder or a pattern of files, whose rows "
            f"could be in any order. {_ADD_IDS} Or give DATA as one table, in the features' order."
        )
    if len(rows) not in (given, len(kept)):
        raise InputError(
            f"{features.title} has {counted(len(rows), 'row')}, and DATA has {given:,}. Give a row "
            "for each, in DATA's order."
        )
    return tuple(rows[row] for row in kept) if len(rows) == given else rows


def _places_by_id(features: Features, names: Sequence[Sequence[str]]) -> np.ndarray | None:
    """Each kept row's place among the features; None if they have no ids."""
    if (ids := features.ids) is None:
        return None
    own = pd.Index([id_key(str(name)) for name in ids])
    places = _matched(own, names) if own.is_unique else None
    if _may_be_row_numbers(ids):
        is_shuffled_range = set(ids) == set(range(len(ids)))
        if places is not None and (not is_shuffled_range or (np.diff(places) > 0).all()):
            return places
        if ids.is_monotonic_increasing:  # as a filter leaves it
            return None
        raise InputError(
            f"The features' index ({listing(ids, 3)}) could be ids, or a shuffled frame's row "
            "numbers. Give features.rename_axis('id') to match it with DATA's ids, or "
            "features.to_numpy() to pair the rows as they stand."
        )
    if places is not None:
        return places
    if not names and list(own) == [str(row) for row in range(len(own))]:
        return None
    if own.has_duplicates:
        fault = f"has several rows for {listing(ids[own.duplicated()], 3)}. Keep one for each"
    elif names:
        lacking = (name for name in names[0] if id_key(name) not in own)
        fault = f"has no row for {listing(lacking, 3)}; it has {listing(ids, 3)}. Use the same ids"
    else:
        fault = f"has ids ({listing(ids, 3)}), and DATA has none. Name them with --image-column"
    raise InputError(f"{features.title} {fault}, or give a bare array in DATA's order.")


def _matched(own: pd.Index, names: Sequence[Sequence[str]]) -> np.ndarray | None:
    """Features may name an image without its folder or suffix."""
    for column in names:
        full = pd.Index(map(id_key, column))
        for keys in (full, full.map(base_name)):
            places = own.get_indexer(keys)
            if keys.is_unique and places.min() >= 0:
                return places
    return None


def _may_be_row_numbers(index: pd.Index) -> bool:
    return index.name is None and pd.api.types.is_integer_dtype(index)


def _in_memory(source: Any) -> tuple[Any, pd.Index | None]:
    """The values and the ids of a pandas or polars frame. Anything else has no ids."""
    headers = list(getattr(source, "columns", ()))
    for header in headers:
        if name_key(str(header)) in _ID_COLUMNS:
            values = source[[other for other in headers if other != header]]
            return values, pd.Index(list(source[header]), name=header)
    if not isinstance(source, pd.DataFrame):
        return source, None
    is_default = source.index.name is None and source.index.equals(pd.RangeIndex(len(source)))
    return source, None if is_default else source.index


def _in_file(path: Path, sizes: Sequence[int]) -> tuple[np.ndarray, pd.Index | None]:
    start = read_file(path, 6)
    if not start.startswith((b"\x93NUMPY", b"PK")):
        raise InputError(f"{path} is not a .npy or .npz file. Save the features with numpy.save.")
    problem = f"{path} cannot be read as plain numbers"
    advice = "Save the features with numpy.save, and any ids with dtype=str."
    with refusing(*_DAMAGE, problem=problem, advice=advice):
        if start == b"\x93NUMPY":
            return np.load(path, mmap_mode="r", allow_pickle=False), None
        check_size(path, bytes_of_arrays=unpacked_size(path))
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: np.asarray(file[name]) for name in file.files}
    tables = [name for name, array in arrays.items() if array.ndim == 2]
    fitting = [name for name in tables if len(arrays[name]) in sizes] or tables
    if "features" not in arrays and len(fitting) != 1:
        raise InputError(
            f"{path} holds {listing(arrays)}, and which are the features is unclear. Call them "
            "'features', or save them alone as .npy."
        )
    values = arrays["features" if "features" in arrays else fitting[0]]
    return values, _ids_among(arrays, values, path)


def _ids_among(arrays: Mapping[str, np.ndarray], values: np.ndarray, path: Path) -> pd.Index | None:
    """The array called `id` or `ids`; else one such as `paths`, if it differs in each row."""
    for name in sorted(arrays, key=lambda name: name not in ("id", "ids")):
        if arrays[name].ndim != 1 or not _ID_ARRAY.fullmatch(name):
            continue
        ids = pd.Index(arrays[name].astype(str), name=name)
        fits = values.shape[:1] == ids.shape
        if name in ("id", "ids") and not fits:
            raise InputError(f"{path} has {len(ids):,} ids for features of shape {values.shape}.")
        if fits and (ids.is_unique or name in ("id", "ids")):
            return ids
    return None
