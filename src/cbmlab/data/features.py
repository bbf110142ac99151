"""Features that the user computed, as a kind of input."""

import hashlib
import math
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data.arrays import as_numbers
from cbmlab.data.inputs import Inputs
from cbmlab.errors import InputError, listing
from cbmlab.limits import check_size


@dataclass(frozen=True, eq=False)
class FeatureRow:
    vector: np.ndarray  # (d,) float32
    columns: tuple[str, ...] | None = None  # their names, if they came from a frame

    def digest(self) -> str:
        return hashlib.sha256(b"features" + self.vector.tobytes()).hexdigest()


class FeatureRows(Inputs[FeatureRow]):
    kind = "features"
    noun = "row"

    def digests(self) -> list[str]:
        return [row.digest() for row in self.items]

    @property
    def values(self) -> np.ndarray:
        """(n, d)."""
        return np.array([row.vector for row in self.items])

    def in_columns(self, wanted: tuple[str, ...]) -> "FeatureRows":
        """With the features that a model learned from, in its order."""
        matched: list[FeatureRow] = []
        for given, alike in groupby(self.items, lambda row: row.columns):
            if given is None or given == wanted:
                matched += alike
            else:
                order = _column_order(given, wanted)
                matched += (FeatureRow(row.vector[order], wanted) for row in alike)
        return FeatureRows(tuple(matched))


def as_feature_rows(given: Any, what: str = "features") -> tuple[FeatureRow, ...]:
    """From an (n, d) array, frame, tensor or sparse matrix; or one row, (d,)."""
    check_size(what, bytes_of_arrays=8 * math.prod(getattr(given, "shape", ())))
    values = np.atleast_2d(
        as_numbers(given.toarray() if hasattr(given, "toarray") else given, what)
    )
    if values.ndim != 2 or not values.size:
        raise InputError(
            f"{what} must have a row for each item and a column for each feature, and has the "
            f"shape {values.shape}. Pool or flatten each item's features."
        )
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, order="C")
    if not (is_finite := np.isfinite(values).all(axis=1)).all():
        raise InputError(
            f"{what}, row {np.argmin(is_finite)} (from 0) has a missing or infinite value. "
            "Fill it in, or leave that item out."
        )
    names = given.index if isinstance(given, pd.Series) else getattr(given, "columns", None)
    columns = None if names is None else tuple(map(str, names))
    return tuple(FeatureRow(vector, columns) for vector in values)


def is_numeric(given: Any) -> bool:
    """Whether it is an array or a list of numbers, and not of images."""
    if isinstance(given, list | tuple):
        return bool(given) and (isinstance(given[0], int | float) or is_numeric(given[0]))
    return hasattr(given, "shape")


def _column_order(given: tuple[str, ...], wanted: tuple[str, ...]) -> np.ndarray:
    places = {name: place for place, name in enumerate(given)}
    if missing := [name for name in wanted if name not in places]:
        if _are_numbered(given) or _are_numbered(wanted):  # one of the two has no names
            return np.arange(len(given))
        raise InputError(
            f"The features lack the columns {listing(missing)}, which the model learned from. "
            "Name the columns as they were in training."
        )
    if len(places) < len(given) or len(set(wanted)) < len(wanted):
        raise InputError(
            "Some of the features' columns share a name, so they cannot be matched with the "
            "model's. Give them in the order that they had in training."
        )
    return np.array([places[name] for name in wanted])


def _are_numbered(columns: tuple[str, ...]) -> bool:
    return columns == tuple(map(str, range(len(columns))))
