"""Columns that cannot be concepts, such as ids, paths, measurements and free text."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from cbmlab.errors import listing, warn
from cbmlab.readers.cells import SAID_UNKNOWN, is_integer
from cbmlab.readers.concepts.amounts import likely_kind
from cbmlab.readers.concepts.column_questions import check_questions, refuse_columns
from cbmlab.readers.concepts.columns import MOST_VALUES, ConceptColumn
from cbmlab.tables.table import TextTable

_LARGEST_CODE = 100
_MOST_WORDS = 6
_MOST_STRAYS = 2  # in a column of 0 and 1; with more, it is something else
_PATH = r"(?i)\.(jpe?g|png|tiff?|bmp|webp|gif|dcm|npy|json|txt)$|^\w+://|^[/\\]"

FaultKind = Literal["ticks", "stray", "paths", "measurements", "text", "lists", "id", "label"]


@dataclass(frozen=True)
class ColumnFault:
    kind: FaultKind
    finding: str
    remedy: str


def check_columns(
    table: TextTable,
    columns: Sequence[ConceptColumn],
    labels: np.ndarray | None,
    declared: Collection[str],
    given: pd.DataFrame,
) -> None:
    """Stop, naming them all, if any column would silently become a wrong concept.

    The user has said that `declared` are concepts. `given` is the table before any recipe.
    """
    faults = [
        f"column '{header}' {fault.finding}. {fault.remedy}, or leave it out by renaming it "
        f"'meta:{header}'"
        for header, fault in find_column_faults(columns, labels).items()
        if fault.kind != "label" or header not in declared
    ]
    if faults:
        advice = (
            "A concept list (--concepts) also leaves out every column that it doesn't name, and "
            "`cbmlab check` drafts a recipe that reads the table as it is."
        )
        refuse_columns(table, "aren't concepts", faults, advice)
    check_questions(table, columns, declared, given)
    for column in columns:
        for doubt in _doubts(column):
            warn(f"{table.path}, column '{column.header}'{doubt}")


def find_column_faults(
    columns: Sequence[ConceptColumn], labels: np.ndarray | None
) -> dict[str, ColumnFault]:
    """By header."""
    varying = [~column.blank for column in columns if len(column.distinct) > 1]
    labelled = np.any(varying, axis=0) if varying else slice(None)
    classes = None if labels is None else pd.factorize(labels)[0]
    faults = {c.header: _fault(c, labelled) or _copied_label(c, classes) for c in columns}
    return {header: fault for header, fault in faults.items() if fault}


def _doubts(column: ConceptColumn) -> Iterator[str]:
    if said := [word for word in column.unknown_words if word.lower() in SAID_UNKNOWN]:
        yield f": {listing(said)} is read as unknown."
    if column.binary is None and not column.named and likely_kind(column.distinct):
        yield (
            f" has {column.distinct[0]} to {column.distinct[-1]}, which are read as unordered. If "
            f'they are grades, add --recipe "grades={column.header}"; if not, groups= stops this.'
        )
    if column.binary is None and len(column.distinct) == 1:
        yield (
            f" always says {listing(column.distinct)}, and is read as a concept. If it is a note, "
            f"rename it 'meta:{column.header}'."
        )


def _fault(column: ConceptColumn, labelled: np.ndarray | slice) -> ColumnFault | None:
    values = column.distinct
    says_no = column.is_list or (column.binary is not None and (column.binary == 0).any())
    # Rows that nobody labelled are blank throughout, and are no sign of ticks.
    if len(values) == 1 and not says_no and column.blank[labelled].any():
        found = f"has only '{values[0]}' among blanks, and blank means unknown"
        return ColumnFault("ticks", found, "Write 0 for no")
    if column.binary is not None or not values:
        return None
    is_zero_one = {"0", "1"} == set(filter(is_integer, values))
    for value in values:
        is_error = re.fullmatch(r"#[A-Z/0]+[!?]", value, re.IGNORECASE)
        if is_error or (is_zero_one and not is_integer(value) and len(values) <= _MOST_STRAYS + 2):
            found = f"has '{value}' among its values"
            return ColumnFault("stray", found, "Correct that cell, or blank it for unknown")

    def example(pattern: str) -> str | None:
        return next((f"('{value[:60]}')" for value in values if re.search(pattern, value)), None)

    if shown := example(_PATH):
        remedy = "Name it with --image-column if it holds the images"
        return ColumnFault("paths", f"looks like paths {shown}", remedy)
    if shown := example(r"^[+-]?\d*[.,]\d+([eE][+-]?\d+)?$"):
        remedy = f'Add --recipe "numbers={column.header}" (or grades, or measured)'
        return ColumnFault("measurements", f"holds measurements {shown}", remedy)
    if column.is_list:
        return None
    if shown := example(rf"(\S+\s+){{{_MOST_WORDS}}}\S"):
        return ColumnFault(
            "text", f"looks like free text {shown}", "Recode it as a few short values"
        )
    if shown := example(r"[;|,]|^[\[{].*[\]}]$"):
        return ColumnFault(
            "lists", f"looks like lists {shown}", "Give each item a 0/1 column of its own"
        )
    all_differ = len(values) == (~column.blank).sum() > 5
    is_code = all(map(is_integer, values)) and max(abs(int(v)) for v in values) > _LARGEST_CODE
    if len(values) > MOST_VALUES or all_differ or is_code or is_named_id(column.header):
        return ColumnFault(
            "id",
            f"looks like an id or a measurement ({len(values):,} different values)",
            "Rename it 'subject' if its rows belong together, recode it as a few values",
        )
    return None


def _copied_label(column: ConceptColumn, classes: np.ndarray | None) -> ColumnFault | None:
    known = ~column.blank
    if classes is None or known.mean() < 0.5:  # a few rows can match by chance
        return None
    count = classes.max() + 1
    if not len(column.distinct) == count > 1:
        return None
    pairs = np.unique(column.codes[known] * count + classes[known])
    meant = {(column.meanings[pair // count], pair % count) for pair in pairs.tolist()}
    if len(meant) == count == len(set(pairs % count)):
        found = "copies the label: each value goes with exactly one class"
        return ColumnFault("label", found, "Remove it")
    return None


def is_named_id(header: str) -> bool:
    return bool(re.search(r"(?i:(^|[\s_.-])(id|uid|uuid))$|[a-z]I[Dd]$", header))
