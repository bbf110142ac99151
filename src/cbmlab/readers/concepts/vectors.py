"""Cells such as `[1, 0, 0]`, which hold a yes or no for each of several concepts."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from cbmlab.tables.table import TextTable

_ENTRY = r"(?:-?[01](?:\.0*)?|true|false|nan|null|none)"
_NEXT = rf"(?:(?:\s*[,;]\s*|\s+){_ENTRY})"
# As JSON, Python, NumPy and torch print them. Without brackets, "1,0" is a number.
_VECTOR = re.compile(
    rf"(?:tensor\(|array\()?[\[(]\s*{_ENTRY}{_NEXT}+\s*[\])]\)?|{_ENTRY}{_NEXT}{{2,}}",
    re.IGNORECASE,
)


def with_vectors_spread(table: TextTable, but: Iterable[str]) -> tuple[TextTable, list[str]]:
    """The table with a column for each place of its vectors; and the vectors' headers."""
    headers = table.other_headers(*map(table.find, (*but, "label", "subject", "id")))
    first_row = table.cells.iloc[0]
    likely = (h for h in headers if not first_row[h] or _VECTOR.fullmatch(first_row[h]))
    spread = {h: found for h in likely if (found := places_of(table.cells[h])) is not None}
    if not spread:
        return table, []
    columns = [spread.get(header, column) for header, column in table.cells.items()]
    return replace(table, cells=pd.concat(columns, axis=1)), list(spread)


def places_of(column: pd.Series) -> pd.DataFrame | None:
    """None unless every cell is blank or a vector, all of one length."""
    codes, cells = pd.factorize(column)
    if not all(_VECTOR.fullmatch(cell) for cell in cells if cell):
        return None
    entries = [re.findall(_ENTRY, cell.lower()) for cell in cells]
    lengths = {len(own) for own in entries if own}
    if len(lengths) != 1:
        return None
    (length,) = lengths
    places = np.array([own or [""] * length for own in entries], dtype=object)
    headers = [f"{column.name} {place}" for place in range(length)]
    spread = pd.DataFrame(places[codes], column.index, headers, dtype=column.dtype)
    return spread.replace(r"\.$", "", regex=True)  # NumPy prints "1."
