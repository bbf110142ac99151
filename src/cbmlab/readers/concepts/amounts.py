"""Columns of grades, numbers and measured values."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from cbmlab.data.kinds import Amount, Grade, Measured, Number
from cbmlab.data.target import TargetKind, levels_of_label
from cbmlab.data.vocabulary import Concept
from cbmlab.errors import InputError, counted, errors_about
from cbmlab.readers import cells
from cbmlab.tables.table import TextTable

STATE_THE_SCALE = "Give its 'kind', 'low' and 'high' in a concept list."
_HIGHEST_GRADE = 10
_MOST_READERS = 8  # whose mean a grade may be
_MOST_CLASSES_WITH_DECIMALS = 10


def read_amount(table: TextTable, header: str, kind: Amount) -> tuple[Concept, np.ndarray, str]:
    """The concept, its true values, and how the column was read."""
    values = cells.read_numbers(table, [header])[:, 0]
    if isinstance(kind, Measured):
        table.refuse(header, np.isnan(values), "is blank, and a measured value is always needed")
    if kind.has_scale:
        table.refuse(header, ~kind.admits(values), f"is not {kind.values_in_words}")
    elif np.isnan(values).all():
        raise InputError(f"{table.path}: the column '{header}' has no values. {STATE_THE_SCALE}")
    kind = kind.spanning(np.append(values, [kind.low, kind.high]) if kind.has_scale else values)
    blanks = f" ({np.isnan(values).sum():,} unknown)" if np.isnan(values).any() else ""
    use = ", which the head is given" if isinstance(kind, Measured) else ""
    reading = f"{header}: {kind.noun} from {kind.low:g} to {kind.high:g}{use}{blanks}"
    return Concept(header, kind=kind), values, reading


def read_label_values(table: TextTable, header: str) -> np.ndarray:
    values = cells.read_numbers(table, [header])[:, 0]
    table.refuse(header, np.isnan(values), "is blank. Every row needs a label")
    return values


def label_levels(table: TextTable, values: np.ndarray, kind: TargetKind) -> np.ndarray:
    with errors_about(table.path):
        return levels_of_label(values, kind)


def check_is_no_measurement(table: TextTable, header: str, classes: Sequence[str]) -> None:
    numbers = _as_numbers(classes)
    if numbers is not None and len(numbers) > _MOST_CLASSES_WITH_DECIMALS and (numbers % 1).any():
        kind = likely_kind(classes)
        raise InputError(
            f"{table.path}: the label '{header}' is a measurement, and would make "
            f"{counted(len(numbers), 'class')}. Add --recipe target={kind and kind.name}."
        )


def likely_kind(values: Iterable[str]) -> Amount | None:
    """What a column with these distinct values seems to hold; None if they aren't amounts."""
    numbers = _as_numbers(value for value in values if value.lower() not in cells.MISSING)
    if numbers is None or len(numbers) < 3:
        return None
    is_on_a_scale = numbers.min() >= 0 and numbers.max() <= _HIGHEST_GRADE
    if not (numbers % 1).any():
        return Grade() if is_on_a_scale and np.ptp(numbers) < 1.5 * len(numbers) else None
    counts = np.arange(1, _MOST_READERS // 2 + 1)
    totals = numbers[:, None] * counts
    are_means = (np.abs(totals - totals.round()) < 0.006 * counts).any(axis=1).all()
    return Grade() if is_on_a_scale and are_means and not (numbers % 1).all() else Number()


def _as_numbers(values: Iterable[str]) -> np.ndarray | None:
    texts = pd.Series(list(values), dtype=object).str.replace(",", ".")
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float)
    return np.unique(numbers) if np.isfinite(numbers).all() else None
