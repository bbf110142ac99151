"""The columns that name a table's rows, and how two files' names for one image are matched."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from cbmlab.data.images.refs import IMAGE_SUFFIXES
from cbmlab.names import path_key
from cbmlab.readers.cells import whole
from cbmlab.tables.table import TextTable

IMAGE_COLUMNS = ("image", "file_name")


def read_ids(table: TextTable, header: str, key: Callable[[str], str] = path_key) -> np.ndarray:
    """A column in which no cell is blank, and no two have the same `key`."""
    ids = table.filled(header)
    repeated = pd.Series(ids).map(key).duplicated()
    table.refuse(header, repeated, "is a duplicate of an earlier row. Keep one row for each")
    return ids


def id_key(name: str) -> str:
    """One table may name an image with its suffix, and another without."""
    name = path_key(whole(name))
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in IMAGE_SUFFIXES else name
