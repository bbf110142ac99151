"""Concept lists: one name a line, or a table that adds prompts, groups and where truth lies."""

import csv
import difflib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.data.kinds import YES_NO, Amount
from cbmlab.data.vocabulary import Concept, Vocabulary, kind_named
from cbmlab.errors import InputError, errors_about, listing, warn
from cbmlab.limits import check_size
from cbmlab.names import absent, check_unique, lookalike_classes, name_key, plain_text
from cbmlab.readers.cells import MISSING, read_numbers, whole
from cbmlab.storage import PathLike
from cbmlab.tables import sheets
from cbmlab.tables.formats import table_format
from cbmlab.tables.table import TextTable, read_table
from cbmlab.tables.text_files import read_text

_COLUMNS = (
    *("name", "prompt", "group", "contrast", "classes"),
    *("column", "values", "region", "definition", "kind", "low", "high"),
)
_TELLING_COLUMNS = {"name", "prompt", "values", "region", "definition", "kind"}

ConceptSource = PathLike | Vocabulary | Sequence[str]


@dataclass(frozen=True)
class ListedConcept:
    concept: Concept
    column: str | None = None  # the concept is true where this column of DATA ...
    values: tuple[str, ...] = ()  # ... holds one of these


def read_concept_list(source: ConceptSource) -> list[ListedConcept]:
    if isinstance(source, Vocabulary):
        return [ListedConcept(concept) for concept in source]
    if not isinstance(source, str | os.PathLike):
        return _checked([ListedConcept(Concept(str(name))) for name in source], "concepts=")
    path = Path(source)
    if (names := _plain_names(path)) is not None:
        return _checked([ListedConcept(Concept(plain_text(name))) for name in names], path)
    return _checked(_from_table(read_table(path, _COLUMNS)), path)


def _plain_names(path: Path) -> list[str] | None:
    """The names, if the file is a bare list and not a table with a header."""
    kind = table_format(path)
    if kind == "parquet":
        return None
    if kind == "xlsx":
        found, _ = sheets.workbook_rows(path, lambda _: 0)
        rows = [[cell for cell in row if cell] for row in found]
        lines = [row[0].strip() for row in rows if row]
        if any(len(row) > 1 for row in rows):
            return None
    else:
        lines = [line.strip() for line in read_text(path).splitlines()]
    lines = [line for line in lines if line.strip(",;\t") and not line.startswith("#")]
    for number, line in enumerate(lines[: sheets.HEADER_SEARCH_ROWS]):
        cells = [name_key(cell.strip(' "')) for cell in re.split(r"[,;\t|]", line.rstrip(",;\t"))]
        if len(cells) > 1 and _TELLING_COLUMNS.intersection(cells):
            return None
        if cells == ["name"] and number > 0:
            raise InputError(
                f"{path}: 'name' could be a concept, or a header under {listing(lines[:number], 3)}"
                ". Remove the lines above a header, or else add 'name' as the first line."
            )
        if cells == ["name"]:
            return None
    # A spreadsheet quotes a name that holds a comma, and may pad the line with separators.
    names = [line.rstrip(",;\t") for line in lines]
    return [next(csv.reader([n]))[0].strip() if re.fullmatch('".*"', n) else n for n in names]


def _from_table(table: TextTable) -> list[ListedConcept]:
    table.filled(table.require("name", advice="Head the concepts' column 'name'."))
    if unused := table.other_headers(*map(table.find, (*_COLUMNS, "flags"))):
        _check_spelling(unused, absent(_COLUMNS, table.headers), table.path)
        warn(
            f"{table.path}: ignoring {listing(unused)}. A concept list has {listing(_COLUMNS, 12)}."
        )
    cells = pd.DataFrame({name: table.optional(name) for name in _COLUMNS})
    if alike := lookalike_classes(map(name_key, cells["group"]), "groups"):
        raise InputError(f"{table.path}: {alike} Spell them alike, or name them apart.")
    ends = np.full((len(table), 2), np.nan)
    if table.find("low") or table.find("high"):
        ends = read_numbers(table, [table.require("low"), table.require("high")])
    listed = []
    for row, (low, high) in zip(cells.itertuples(), ends, strict=True):
        if row.values and not row.column:
            raise InputError(
                f"{table.path}, row {row.Index}: 'values' needs a 'column' to look in."
            )
        with errors_about(f"{table.path}, row {row.Index}"):
            kind = kind_named(name_key(row.kind) or YES_NO.name)
            if kind.is_ordered and (row.group or row.values):
                raise InputError(f"A {kind.name} takes no 'group' and no 'values'.")
            if not np.isnan([low, high]).all():
                if not (isinstance(kind, Amount) and low < high):
                    raise InputError("'low' and 'high' are a grade's or a number's two ends.")
                kind = replace(kind, low=float(low), high=float(high))
        concept = Concept(
            plain_text(row.name),
            split_items(row.prompt),
            plain_text(row.group) or None,
            row.contrast or None,
            split_items(row.classes),
            None if row.region.lower() in MISSING else whole(plain_text(row.region)),
            None if row.definition.lower() in MISSING else plain_text(row.definition),
            kind=kind,
        )
        listed.append(ListedConcept(concept, row.column or None, split_items(row.values, "[|;,]")))
    return listed


def _check_spelling(unused: Sequence[str], lacking: Sequence[str], path: Path) -> None:
    """Under `prompts`, the prompts would be lost."""
    for header in unused:
        if meant := difflib.get_close_matches(name_key(header), lacking, n=1, cutoff=0.8):
            raise InputError(
                f"{path}: rename the column '{header}' to '{meant[0]}', or if it is a note, to "
                f"'meta:{header}'."
            )


def split_items(cell: str, separators: str = r"\|") -> tuple[str, ...]:
    return tuple(plain_text(item) for item in re.split(separators, cell) if item.strip())


def _checked(listed: list[ListedConcept], source: object) -> list[ListedConcept]:
    if not listed:
        raise InputError(f"{source} names no concepts. Write one name a line.")
    check_size(source, concepts=len(listed))
    with errors_about(source):
        check_unique((entry.concept.name for entry in listed), "concept")
    return listed
