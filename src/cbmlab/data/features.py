"""Features that the user computed, each row standing where an image would."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from cbmlab.data.arrays import as_numbers
from cbmlab.errors import InputError
from cbmlab.limits import check_size


@dataclass(frozen=True, eq=False)
class FeatureRow:
    vector: np.ndarray  # (d,) float32

    def load(self) -> NoReturn:
        raise InputError("That needs the images, and only their features were given.")

    def digest(self) -> str:
        return hashlib.sha256(b"features" + self.vector.tobytes()).hexdigest()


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
    return tuple(map(FeatureRow, values))


def is_numeric(given: Any) -> bool:
    """Whether it is an array or a list of numbers, and not of images."""
    if isinstance(given, list | tuple):
        return bool(given) and (isinstance(given[0], int | float) or is_numeric(given[0]))
    return hasattr(given, "shape")
