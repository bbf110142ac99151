"""The one table reader and writer. Cells stay text until a caller says what they should be."""

import io
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.errors import InputError, listing
from cbmlab.names import check_unique, name_key, positions
from cbmlab.storage import PathLike, write_bytes
from cbmlab.tables import sheets
from cbmlab.tables.text_files import read_file

_INDEX_HEADER = re.compile(r"|unnamed:\d+|index|level_0|\.\.\.1|__index_level_\d+__")
# What a spreadsheet would run as a formula. A leading apostrophe keeps it text.
_FORMULA = r"'*(?:[=@\t\r]|[+-][^0-9.]|[+-][0-9.]+[^0-9.eE])"
_CHUNK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class TextTable:
    path: Path
    cells: pd.DataFrame  # trimmed text, "" for blank; indexed by row number in the file
    separator: str = ""

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def headers(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, *names: str) -> str | None:
        """The header of the first of `names` that the table has."""
        found = [position for position in positions(names, self.headers) if position is not None]
        return self.headers[found[0]] if found else None

    def require(self, *names: str, advice: str = "") -> str:
        if (header := self.find(*names)) is None:
            raise InputError(
                f"{self.path} has no '{names[0]}' column; it has {listing(self.headers, 8)}. "
                f"{advice}".strip()
            )
        return header

    def prefixed(self, prefix: str) -> dict[str, str]:
        """Name to header, for the headers of the form `prefix:name`."""
        return {
            header.split(":", 1)[1].strip(): header
            for header in self.headers
            if name_key(header).startswith(f"{prefix}:")
        }

    def filled(self, header: str) -> np.ndarray:
        """A column that must have a value in every row."""
        column = self.cells[header]
        self.refuse(header, column == "", "is blank. Fill it in, or remove the row")
        return column.to_numpy(dtype=object)

    def refuse(self, header: str, wrong: pd.Series | np.ndarray, problem: str) -> None:
        """Stop at the first cell that the mask `wrong` marks."""
        if wrong.any():
            row = self.cells.index[np.argmax(wrong)]
            value = self.cells.at[row, header]
            cell = f"'{value[:80]}'" if value else "the cell"
            raise InputError(f"{self.path}, row {row}, column '{header}': {cell} {problem}.")


def read_table(file: PathLike, expected: Collection[str]) -> TextTable:
    """Read CSV and its kin, xlsx or Parquet, as people save them.

    `expected` holds column names, and prefixes ending in a colon. The header is the row with most
    of them, so titles and notes above it do no harm.
    """
    path = Path(file)
    keys = {name_key(name) for name in expected}

    def header_test(row: list[str]) -> int:
        return sum(key in keys or f"{key.split(':')[0]}:" in keys for key in map(name_key, row))

    signature = read_file(path, 4)
    separator = ""
    if signature == b"PAR1":
        headers, columns = sheets.parquet_columns(path)
        cells = pd.DataFrame(dict(enumerate(columns)))
        cells.index += 1
    elif signature == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path} is an old or locked Excel file. Save it as plain xlsx or CSV.")
    else:
        if signature == b"PK\x03\x04":
            rows = sheets.workbook_rows(path, header_test)
        else:
            rows, separator = sheets.delimited_rows(path, header_test)
        headers, cells = _under_header(rows, header_test, path)
    return TextTable(path, _tidied(headers, cells, path), separator)


def write_table(path: Path, columns: Mapping[str, Any] | pd.DataFrame) -> None:
    """Write by the suffix, else as UTF-8 CSV. Unknowns are blank, and no text runs as a formula."""
    write_bytes(path, table_bytes(columns, path.suffix.lower()))


def table_bytes(columns: Mapping[str, Any] | pd.DataFrame, suffix: str = ".csv") -> bytes:
    frame = pd.DataFrame(columns)
    file = io.BytesIO()
    for header in frame.select_dtypes(exclude=["number", "bool"]):
        frame[header] = frame[header].map(escape_formula, na_action="ignore")
    frame = frame.rename(columns=escape_formula)
    if suffix == ".parquet":
        frame.to_parquet(file, index=False)
    elif suffix == ".xlsx":
        frame.to_excel(file, index=False, engine="openpyxl")
    else:
        frame.to_csv(file, sep="\t" if suffix == ".tsv" else ",", index=False, lineterminator="\n")
    return file.getvalue()


def escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else value


def _under_header(
    rows: sheets.Rows, header_test: sheets.HeaderTest, path: Path
) -> tuple[list[str], pd.DataFrame]:
    top = list(islice(rows, sheets.HEADER_SEARCH_ROWS))
    used = [number for number, row in enumerate(top) if "".join(row).strip()]
    if not used:
        raise InputError(f"{path} is empty.")
    start = max(used, key=lambda number: header_test(top[number]))
    headers = top[start]
    if _has_unheaded_row_numbers(headers, [top[number] for number in used if number > start]):
        headers = ["", *headers]
    while len(headers) > 1 and not headers[-1].strip() and _is_padding(top[start:], len(headers)):
        headers = headers[:-1]

    body = enumerate(chain(top[start + 1 :], rows), start=start + 2)
    chunks = [pd.DataFrame(columns=range(len(headers)), dtype="str")]
    while chunk := list(islice(body, _CHUNK_ROWS)):
        kept = {
            number: row if len(row) == len(headers) else _fitted(row, len(headers), number, path)
            for number, row in chunk
            if "".join(row).strip() and row != top[start]  # joined files repeat their header
        }
        if kept:
            chunks.append(pd.DataFrame(list(kept.values()), index=list(kept), dtype="str"))
    return headers, pd.concat(chunks)


def _has_unheaded_row_numbers(headers: list[str], rows: Sequence[list[str]]) -> bool:
    """R's write.table numbers the rows and gives that column no header cell."""
    numbered = all(len(row) == len(headers) + 1 and row[0].isdigit() for row in rows)
    return numbered and len({row[0] for row in rows}) == len(rows) > 1 and any(r[-1] for r in rows)


def _is_padding(rows: Sequence[list[str]], column: int) -> bool:
    return not any("".join(row[column - 1 :]).strip() for row in rows)


def _fitted(row: list[str], width: int, number: int, path: Path) -> list[str]:
    if len(row) > width and not "".join(row[width:]).strip():
        return row[:width]
    advice = (
        "Quote any value that holds the separator, such as a decimal comma."
        if len(row) > width
        else "If it is a note, remove it; if not, the file may be cut short."
    )
    raise InputError(
        f"{path}, row {number} has {len(row)} cells, and the header has {width}. {advice}"
    )


def _tidied(headers: list[str], cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Trim the text, and drop empty rows, empty columns and row numbers."""
    columns = []
    for position, header in enumerate(headers):
        header = re.sub(f"^'({_FORMULA})", r"\1", " ".join(header.split()))
        column = cells[position].str.strip()
        if column.str.startswith("'").any():
            column = column.str.replace(f"^'({_FORMULA})", r"\1", regex=True)
        if _INDEX_HEADER.fullmatch(name_key(header)):
            if column.str.fullmatch(r"(?:0|[1-9]\d*)?").all():
                continue
            if position > 0 and not header:
                raise InputError(f"{path}: column {position + 1} has values and no header.")
            if "id" not in map(name_key, headers):
                header = "id"  # an index of names, which pandas saves without a header
        columns.append((header, column))
    try:
        check_unique((header for header, _ in columns), "column")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    tidy = pd.DataFrame(dict(columns))
    tidy = tidy[(tidy != "").any(axis=1)]
    if tidy.empty:
        raise InputError(f"{path} is empty: it has no rows under its header.")
    return tidy
