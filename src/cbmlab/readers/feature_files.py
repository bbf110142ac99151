"""Given features: from their file, and onto the rows of DATA."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data.features import FeatureRow, as_feature_rows
from cbmlab.errors import InputError, counted, listing
from cbmlab.limits import check_size, unpacked_size
from cbmlab.tables.text_files import read_file

FEATURE_SUFFIXES = (".npy", ".npz")


def read_features(source: Any, sizes: Sequence[int] = ()) -> tuple[FeatureRow, ...]:
    """From an array or its file. `sizes` are the numbers of rows that would fit DATA, if known."""
    what = "features"
    if isinstance(source, str | os.PathLike):
        what = str(source)
        source = _array_in(Path(source), sizes)
    if getattr(source, "ndim", 2) == 1 and sizes:
        raise InputError(f"{what} must have the shape (n, d), with a row for each row of DATA.")
    rows = as_feature_rows(source, what)
    if sizes and len(rows) not in sizes:
        raise InputError(
            f"{what} has {counted(len(rows), 'row')}, and DATA has {sizes[0]:,}. Give a row for "
            "each, in DATA's order."
        )
    return rows


def check_same_order(features: Any, frame: Any) -> None:
    """Two frames whose indexes list the same rows in two orders could be meant either way."""
    if not (isinstance(features, pd.DataFrame) and isinstance(frame, pd.DataFrame)):
        return
    if set(features.index) == set(frame.index) and not features.index.equals(frame.index):
        raise InputError(
            "The features' index has DATA's rows in another order. Give features.loc[data.index] "
            "to pair them by index, or features.to_numpy() to pair them as they stand."
        )


def features_of_rows(source: Any, kept: np.ndarray, given: int) -> tuple[FeatureRow, ...]:
    """For the rows at `kept`, of the `given` that DATA has. `source` may have either."""
    rows = read_features(source, (given, len(kept)))
    return tuple(rows[row] for row in kept) if len(rows) == given else rows


def _array_in(path: Path, sizes: Sequence[int]) -> np.ndarray:
    start = read_file(path, 6)
    if not start.startswith((b"\x93NUMPY", b"PK")):
        raise InputError(f"{path} is not a .npy or .npz file. Save the features with numpy.save.")
    try:
        if start == b"\x93NUMPY":
            return np.load(path, mmap_mode="r", allow_pickle=False)
        check_size(path, bytes_of_arrays=unpacked_size(path))
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: np.asarray(file[name]) for name in file.files}
    except InputError:
        raise
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read as plain numbers ({error}). Save the features with numpy.save."
        ) from error
    tables = [name for name, array in arrays.items() if array.ndim == 2]
    fitting = [name for name in tables if len(arrays[name]) in sizes] or tables
    if "features" not in arrays and len(fitting) != 1:
        raise InputError(
            f"{path} holds {listing(arrays)}, and which are the features is unclear. Call them "
            "'features', or save them alone as .npy."
        )
    return arrays["features" if "features" in arrays else fitting[0]]
