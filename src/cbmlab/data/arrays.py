"""Checked NumPy arrays from whatever users hold: arrays, pandas or polars frames, tensors."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data.kinds import YES_NO
from cbmlab.errors import InputError, listing
from cbmlab.limits import check_size
from cbmlab.names import absent, check_unique, positions


def to_numpy(value: Any, what: str) -> np.ndarray:
    value = getattr(value, "tensor", value) if hasattr(value, "annotations") else value  # PyC
    if not isinstance(value, pd.DataFrame | pd.Series) and hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.double() if value.is_floating_point() else value  # NumPy has no bfloat16
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(float), np.nan)
    try:
        return np.asarray(value.to_numpy() if hasattr(value, "to_numpy") else value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{what} is not a rectangular array: {error}") from error


def column_names(value: Any) -> tuple[str, ...] | None:
    """A frame's or a PyC tensor's column names, unless they are only 0, 1, 2, ..."""
    columns = _pyc_columns(value) or list(getattr(value, "columns", ()))
    if columns == list(range(len(columns))):
        return None
    names = tuple(str(column).strip() for column in columns)
    for prefix in ("score:", "true:", "prob:"):  # as in an audit table
        if all(name.startswith(prefix) for name in names):
            names = tuple(name.removeprefix(prefix).strip() for name in names)
            break
    check_unique(names, "column")
    return names


def variable_names(value: Any) -> tuple[str, ...] | None:
    """As `column_names`; a named series counts as one column."""
    name = getattr(value, "name", None) if len(getattr(value, "shape", ())) == 1 else None
    return (str(name),) if name else column_names(value)


def _pyc_columns(value: Any) -> list[str]:
    """A categorical variable has a column for each of its states."""
    annotations = getattr(value, "annotations", None)
    if annotations is None or not hasattr(annotations, "labels"):
        return []
    return [
        label if len(states) == 1 else f"{label}: {state}"
        for label, states in zip(annotations.labels, annotations.states, strict=True)
        for state in states
    ]


def as_numbers(value: Any, what: str) -> np.ndarray:
    """Finite floats, with NaN for unknown. It may be the caller's own array: don't write to it."""
    array = to_numpy(value, what)
    try:
        if array.dtype.kind == "O":
            array = np.where(pd.isna(array), np.nan, array)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        numbers = np.asarray(array, dtype=np.float64)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} must hold numbers only: {error}") from error
    if np.isinf(numbers).any():
        place = _place(value, np.isinf(numbers))
        raise InputError(f"{what} is infinite at {place}. Clip it, or use NaN for unknown.")
    return numbers


def as_scores(value: Any) -> np.ndarray:
    """(n, k), or (n, k, d) where each concept has a vector."""
    if len(shape := list(getattr(value, "shape", ()))) > 1:  # before any copy is made
        check_size("scores", rows=shape[0], concepts=shape[1], scores=math.prod(shape))
    scores = as_numbers(value, "scores")
    if scores.ndim not in (2, 3):
        raise InputError(f"scores must be (rows, concepts), not of shape {scores.shape}.")
    if not scores.size:
        raise InputError(f"scores is empty: its shape is {scores.shape}.")
    return scores[:, :, 0] if scores.shape[2:] == (1,) else scores


def filled_with_median(scores: np.ndarray) -> np.ndarray:
    """A copy with each gap filled by its column's usual value; (n, k) or (n, k, d)."""
    columns = scores.reshape(len(scores), -1).copy()
    for column in np.flatnonzero(np.isnan(columns).any(axis=0)):
        missing = np.isnan(columns[:, column])
        known = columns[~missing, column]
        columns[missing, column] = np.quantile(known, 0.5, method="lower") if known.size else 0
    return columns.reshape(scores.shape)


def as_truth(value: Any, n_rows: int, amounts: bool = False) -> np.ndarray:
    truth = as_numbers(value, "truth")
    if truth.ndim != 2:
        raise InputError(f"truth must be (rows, concepts), not of shape {truth.shape}.")
    check_length(truth, n_rows, "truth")
    if amounts and not np.isin(truth[~np.isnan(truth)], (-1, 1)).all():
        return truth
    if not (truth == 0).any():
        truth = np.where(truth == -1, 0, truth)
    wrong = ~YES_NO.admits(truth)
    if wrong.any():
        raise InputError(
            f"truth must be binary (0, 1, or NaN for unknown), but is {truth[wrong][0]:g} at "
            f"{_place(value, wrong)}. Threshold it, or for an audit list it in grades= and "
            "numbers=. For a category, give each value a score named 'column: value'."
        )
    return truth


def as_column(value: Any, n_rows: int, what: str) -> np.ndarray:
    column = to_numpy(value, what)
    column = column[:, 0] if column.shape[1:] == (1,) else column
    if column.ndim != 1:
        raise InputError(
            f"{what} must have one value for each row, not the shape {column.shape}. "
            "For one-hot rows or logits, take the arg max."
        )
    check_length(column, n_rows, what)
    return column


def as_names(value: Any, n_rows: int, what: str) -> np.ndarray:
    """A column of classes or ids as text, so that 1, 1.0, True and "1" are the same."""
    codes, distinct = pd.factorize(as_column(value, n_rows, what))
    if (codes < 0).any():
        raise InputError(f"{what} is missing at row {np.argmin(codes)}. Every row needs one.")
    return np.array([name_of(item, what) for item in distinct.tolist()], dtype=object)[codes]


def name_of(item: object, what: str) -> str:
    if isinstance(item, float) and not item.is_integer():
        raise InputError(f"{what} must be names or whole numbers, not {item:g}.")
    if isinstance(item, float | int):
        return str(int(item))
    return item.decode() if isinstance(item, bytes) else str(item).strip()


def as_mask(value: Any, n_rows: int) -> np.ndarray:
    mask = as_column(value, n_rows, "train")
    if mask.dtype != bool and not (mask.dtype.kind in "iuf" and np.isin(mask, (0, 1)).all()):
        raise InputError("train must be a boolean mask: True for the rows that a probe may fit on.")
    return mask.astype(bool)


def check_length(array: Any, n_rows: int, what: str) -> None:
    if len(array) != n_rows:
        raise InputError(f"{what} has {len(array):,} rows, and scores has {n_rows:,}.")


def order_by_name(wanted: tuple[str, ...], given: tuple[str, ...], what: str) -> list[int]:
    """The columns of `what` that go with the scores' columns. The names must be the same."""
    only_scores = absent(wanted, given)
    only_given = absent(given, wanted)
    if only_scores or only_given:
        sides = {"scores": only_scores, what: only_given}
        found = "; ".join(f"only in {side}: {listing(x)}" for side, x in sides.items() if x)
        raise InputError(f"The names in scores and {what} don't match ({found}).")
    return [position for position in positions(wanted, given) if position is not None]


def align_on_index(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Give pandas inputs the row order of the first input, which those without an index share."""
    frames = {what: v for what, v in inputs.items() if isinstance(v, pd.DataFrame | pd.Series)}
    indexed = {what: v for what, v in frames.items() if not v.index.equals(pd.RangeIndex(len(v)))}
    if not indexed:
        return dict(inputs)
    first = next(iter(indexed))
    index = indexed[first].index
    if plain := [what for what in frames if what not in indexed]:
        _refuse_shuffled_numbers(index, first, plain[0])
    aligned = dict(inputs)
    for what, value in indexed.items():
        if value.index.equals(index):
            continue
        unique = index.is_unique and value.index.is_unique
        if not unique or len(value.index.symmetric_difference(index)):
            raise InputError(
                f"The ids in the indexes of {first} and {what} differ or repeat. Give both "
                "the same unique ids, or pass arrays to match rows by position."
            )
        if first != (leader := next(iter(inputs))):
            raise InputError(
                f"{first} and {what} have their rows in different orders, and {leader} has no "
                "ids to say which is its own. Give it the same ids as its index."
            )
        aligned[what] = value.loc[index]
    return aligned


def _refuse_shuffled_numbers(index: pd.Index, what: str, plain: str) -> None:
    """A default index may hold the same rows' numbers, or be that of a frame made afterwards."""
    if pd.api.types.is_integer_dtype(index) and np.array_equal(np.sort(index), range(len(index))):
        raise InputError(
            f"The index of {plain} is 0, 1, 2, ..., and that of {what} has those numbers in "
            f"another order. To match rows by number, give {what}.sort_index(); by position, "
            f"{what}.reset_index(drop=True)."
        )


def _place(value: Any, wrong: np.ndarray) -> str:
    row, *rest = np.argwhere(np.atleast_1d(wrong))[0]
    if not rest:
        return f"row {row}"
    names = column_names(value)
    return f"row {row}, column " + (f"'{names[rest[0]]}'" if names else str(rest[0]))
