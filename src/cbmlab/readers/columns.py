"""The rules that turn a DATA table's columns into true concepts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cbmlab.data.vocabulary import Concept
from cbmlab.errors import InputError, listing, warn
from cbmlab.names import name_key
from cbmlab.readers.cells import MISSING, as_binary, whole
from cbmlab.tables.table import TextTable

_MOST_VALUES = 20
_LARGEST_CODE = 100
_MOST_WORDS = 6
_MOST_STRAYS = 2  # in a column of 0 and 1; with more, it is something else


@dataclass(frozen=True, eq=False)
class ConceptColumn:
    """A yes/no column is one concept; any other is an exclusive group with one for each value."""

    header: str
    values: pd.Series  # one spelling of each value; "" is unknown
    binary: np.ndarray | None

    @property
    def distinct(self) -> list[str]:
        found = set(self.values.unique()) - {""}
        return sorted(found, key=lambda v: (int(v), "") if _is_integer(v) else (0, name_key(v)))

    def concepts(self) -> dict[Concept, np.ndarray]:
        """Each concept with its truth."""
        if self.binary is not None:
            return {Concept(self.header): self.binary}
        return {
            Concept(f"{self.header}: {value}", group=self.header): self.is_any_of([value])
            for value in self.distinct
        }

    def is_any_of(self, values: Sequence[str]) -> np.ndarray:
        wanted = {name_key(whole(value)) for value in values}
        matching = [value for value in self.distinct if name_key(value) in wanted]
        return np.where(self.values == "", np.nan, self.values.isin(matching))

    def reading(self) -> str:
        kind = "one yes/no concept"
        if self.binary is None:
            kind = f"an exclusive group of {listing(self.distinct, _MOST_VALUES)}"
        blanks = int((self.values == "").sum())
        return f"{self.header}: {kind}" + (f" ({blanks:,} unknown)" if blanks else "")


def read_column(table: TextTable, header: str) -> ConceptColumn:
    return concept_column(header, table.cells[header])


def concept_column(header: str, cells: pd.Series) -> ConceptColumn:
    binary = as_binary(cells)
    found = {cell: whole(cell) for cell in cells.unique()}
    missing = {cell for cell in found if cell.lower() in MISSING}
    if binary is not None or all(_is_integer(found[cell]) for cell in found.keys() - missing):
        found |= dict.fromkeys(missing, "")
    # The commonest spelling stands for "Round", "round" and "ROUND".
    spelling = {name_key(found[cell]): found[cell] for cell in cells.value_counts().index[::-1]}
    values = cells.map({cell: spelling[name_key(value)] for cell, value in found.items()})
    return ConceptColumn(header, values, binary)


def check_columns(
    table: TextTable, columns: Sequence[ConceptColumn], labels: np.ndarray | None
) -> None:
    """Stop, naming them all, if any column would silently become a wrong concept."""
    labelled = np.zeros(len(table), dtype=bool)
    for column in columns:
        if len(column.distinct) > 1:
            labelled |= (column.values != "").to_numpy()
    faults = [
        f"column '{column.header}' {fault}, or leave it out by renaming it 'meta:{column.header}'"
        for column in columns
        if (fault := _fault(column, labelled) or _copied_label(column, labels))
    ]
    if faults:
        shown = faults if len(faults) <= 10 else [*faults[:10], f"and {len(faults) - 10} more"]
        advice = "A concept list (--concepts) also leaves out every column that it doesn't name."
        raise InputError(
            "\n  ".join([f"{table.path} has columns that aren't concepts:", *shown, advice])
        )
    for column in columns:
        if odd := [v for v in column.distinct if v.lower() in MISSING - {"none"}]:
            warn(
                f"{table.path}, column '{column.header}': {listing(odd)} is read as a value. "
                "If it means unknown, leave those cells blank."
            )
        if column.binary is None and len(column.distinct) == 1:
            warn(
                f"{table.path}, column '{column.header}' always says {listing(column.distinct)}, "
                f"and is read as a concept. If it is a note, rename it 'meta:{column.header}'."
            )
        if column.distinct == ["-1", "0", "1"]:
            warn(
                f"{table.path}, column '{column.header}' holds -1, 0 and 1, and is read as three "
                "concepts. If one of those means unknown, leave its cells blank."
            )


def _fault(column: ConceptColumn, labelled: np.ndarray) -> str | None:
    values = column.distinct
    blank = (column.values == "").to_numpy()
    says_no = column.binary is not None and (column.binary == 0).any()
    # Rows that nobody labelled are blank throughout, and are no sign of marks.
    if len(values) == 1 and not says_no and (blank[labelled] if labelled.any() else blank).any():
        return f"has only '{values[0]}' among blanks, and blank means unknown. Write 0 for no"
    if column.binary is not None:
        return None
    is_zero_one = {"0", "1"} == set(filter(_is_integer, values))
    for value in values:
        is_error = re.fullmatch(r"#[A-Z/0]+[!?]", value, re.IGNORECASE)
        if is_error or (is_zero_one and not _is_integer(value) and len(values) <= _MOST_STRAYS + 2):
            return f"has '{value}' among its values. Correct that cell, or blank it for unknown"

    def example(pattern: str) -> str | None:
        return next((value[:60] for value in values if re.search(pattern, value)), None)

    if found := example(r"(?i)\.(jpe?g|png|tiff?|bmp|webp|gif|dcm|npy|json|txt)$|^\w+://|^[/\\]"):
        return f"looks like paths ('{found}'). Name it with --image-column if it holds the images"
    if found := example(r"^[+-]?\d*[.,]\d+([eE][+-]?\d+)?$"):
        return f"holds measurements ('{found}'). Recode it as yes/no or as a few named ranges"
    if found := example(rf"(\S+\s+){{{_MOST_WORDS}}}\S"):
        return f"looks like free text ('{found}'). Recode it as a few short values"
    if found := example(r"[;|,]|^[\[{].*[\]}]$"):
        return f"looks like lists ('{found}'). Give each item a 0/1 column of its own"
    all_differ = len(values) == (~blank).sum() > 5
    is_code = all(map(_is_integer, values)) and max(abs(int(v)) for v in values) > _LARGEST_CODE
    if len(values) > _MOST_VALUES or all_differ or is_code or _is_named_id(column.header):
        return (
            f"looks like an id or a measurement ({len(values):,} different values). "
            "Rename it 'subject' if its rows belong together, recode it as a few values"
        )
    return None


def _copied_label(column: ConceptColumn, labels: np.ndarray | None) -> str | None:
    known = (column.values != "").to_numpy()
    if labels is None or known.mean() < 0.5:  # a few rows can match by chance
        return None
    pairs = set(zip(column.values[known], labels[known], strict=True))
    if len(pairs) == len(column.distinct) == len(set(labels)) == len(set(labels[known])) > 1:
        return "copies the label: each value goes with exactly one class. Remove it"
    return None


def _is_named_id(header: str) -> bool:
    return bool(re.search(r"(^|[\s_.-])(id|uid|uuid)$", header.lower()))


def _is_integer(value: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[0-9]+", value))
