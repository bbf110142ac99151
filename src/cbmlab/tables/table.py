"""The one table reader and writer. Cells stay text until a caller says what they should be."""

import io
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cbmlab.errors import InputError, errors_about, listing
from cbmlab.limits import check_size
from cbmlab.names import check_unique, name_key
from cbmlab.storage import PathLike, write_bytes
from cbmlab.tables import sheets
from cbmlab.tables.arrow_tables import as_text, read_parquet
from cbmlab.tables.formats import table_format

_INDEX_HEADER = re.compile(r"|unnamed:\d+|index|level_0|\.\.\.1|__index_level_\d+__")
# What a spreadsheet would run as a formula. A leading apostrophe keeps it text.
FORMULA = r"'*(?:[=@\t\r]|[+-][^0-9.]|[+-][0-9.]+[^0-9.eE])"
_MOST_CODES = 21
_CHUNK_CELLS, _LEAST_CHUNK_ROWS = 100_000, 256
_TEXT = pa.large_string()


@dataclass(frozen=True, eq=False)
class TextTable:
    path: Path  # or for a table in memory, what it is called
    cells: pd.DataFrame  # trimmed text, "" for blank; indexed by row number in the file
    separator: str = ""
    notes: tuple[str, ...] = ()  # what the file holds that `cells` doesn't

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def headers(self) -> list[str]:
        return self.cells.columns.tolist()

    def find(self, *names: str) -> str | None:
        """The header of the first of `names` that the table has."""
        return next(filter(None, (self._by_key.get(name_key(name)) for name in names)), None)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {name_key(header): header for header in self.headers}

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

    def other_headers(self, *used: str | None) -> list[str]:
        """The headers that are neither among `used` nor of the form `meta:name`."""
        taken = {*used, *self.prefixed("meta").values()}
        return [header for header in self.headers if header not in taken]

    def optional(self, name: str) -> pd.Series:
        """A column, which is blank throughout if the table lacks it."""
        header = self.find(name)
        return pd.Series("", self.cells.index) if header is None else self.cells[header]

    def filled(self, header: str) -> np.ndarray:
        """A column that must have a value in every row."""
        column = self.cells[header]
        self.refuse(header, column == "", "is blank. Fill it in, or remove the row")
        return column.to_numpy(dtype=object)

    def refuse(self, header: str, wrong: pd.Series | np.ndarray, problem: str) -> None:
        """Stop at the first cell that is true in the mask `wrong`."""
        if wrong.any():
            row = self.cells.index[np.argmax(wrong)]
            value = self.cells.at[row, header]
            cell = f"'{value[:80]}'" if value else "the cell"
            raise InputError(f"{self.path}, row {row}, column '{header}': {cell} {problem}.")


def read_table(
    file: PathLike, expected: Collection[str], required: Sequence[Collection[str]] = ()
) -> TextTable:
    """Read CSV and its kin, xlsx or Parquet, as people save them.

    The header is the first row that has a name from each group of `required`. Failing that, it is
    the row with most of `expected`, which holds column names, and prefixes ending in a colon. So
    titles and notes above it do no harm.
    """
    path = Path(file)
    groups = [{name_key(name) for name in names} for names in required]
    keys = {name_key(name) for name in expected}.union(*groups)

    def header_test(row: list[str]) -> int:
        found = set(map(name_key, row))
        if groups and all(found & group for group in groups):
            return sys.maxsize
        return sum(key in keys or f"{key.split(':')[0]}:" in keys for key in found)

    kind = table_format(path)
    if kind == "parquet":
        return from_arrow(read_parquet(path), path, keys)
    separator = ""
    notes = []
    if kind == "xlsx":
        rows, other_sheets = sheets.workbook_rows(path, header_test)
        notes += [f"sheet '{title}': not read" for title in other_sheets]
    else:
        rows, separator = sheets.delimited_rows(path, header_test)
    start, headers, numbers, columns = _under_header(rows, header_test, path)
    if start:
        notes.append(f"the header is row {start + 1}, and what stands above it is not read")
    table = _tidied(headers, columns, numbers, path, keys)
    return replace(table, separator=separator, notes=(*notes, *table.notes))


def from_arrow(table: pa.Table, path: Path, expected: Collection[str] = ()) -> TextTable:
    """Rows are numbered from 1."""
    names = table.column_names
    columns = [as_text(c, name, path) for name, c in zip(names, table.columns, strict=True)]
    keys = set(map(name_key, expected))
    return _tidied(names, columns, np.arange(1, table.num_rows + 1), path, keys)


def write_table(path: Path, columns: Mapping[str, Any] | pd.DataFrame) -> None:
    """Write by the suffix, else as UTF-8 CSV. Unknowns are blank, and no text runs as a formula."""
    write_bytes(path, table_bytes(columns, path.suffix.lower()))


def table_bytes(columns: Mapping[str, Any] | pd.DataFrame, suffix: str = ".csv") -> bytes:
    frame = pd.DataFrame(columns)
    file = io.BytesIO()
    escape = _escape_apostrophe if suffix in (".parquet", ".xlsx") else escape_formula
    for header in frame.select_dtypes(exclude=["number", "bool"]):
        frame[header] = frame[header].map(escape, na_action="ignore")
    frame = frame.rename(columns=escape)
    if suffix == ".parquet":
        frame.to_parquet(file, index=False)
    elif suffix == ".xlsx":
        _write_workbook(frame, file)
    else:
        frame.to_csv(file, sep="\t" if suffix == ".tsv" else ",", index=False, lineterminator="\n")
    return file.getvalue()


def is_index_header(header: str) -> bool:
    """Whether pandas or R may have put it over the row numbers."""
    return bool(_INDEX_HEADER.fullmatch(name_key(header)))


def escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value


def _escape_apostrophe(value: object) -> object:
    """For files whose cells have types. Only what the reader would unescape needs escaping."""
    return escape_formula(value) if isinstance(value, str) and value.startswith("'") else value


def _write_workbook(frame: pd.DataFrame, file: io.BytesIO) -> None:
    with pd.ExcelWriter(file, engine="openpyxl") as writer:
        frame.to_excel(writer, index=False)
        for cell in chain.from_iterable(writer.book.active.iter_rows()):
            if cell.data_type == "e" or escape_formula(cell.value) != cell.value:
                cell.data_type = "s"
                cell.quotePrefix = True  # so that it stays text when the cell is edited


def _under_header(
    rows: sheets.Rows, header_test: sheets.HeaderTest, path: Path
) -> tuple[int, list[str], np.ndarray, list[pa.ChunkedArray]]:
    """The header's position and cells; and below it, the rows' numbers and the columns."""
    top = list(islice(rows, sheets.HEADER_SEARCH_ROWS))
    used = [number for number, row in enumerate(top) if "".join(row).strip()]
    if not used:
        raise InputError(f"{path} is empty.")
    start = sheets.header_row(top, header_test)
    headers = top[start]
    if _has_unheaded_row_numbers(headers, [top[number] for number in used if number > start]):
        headers = ["", *headers]
    while len(headers) > 1 and not headers[-1].strip() and _is_padding(top[start:], len(headers)):
        headers = headers[:-1]
    width = len(headers)
    check_size(path, columns=width)

    repeated = top[start] if width > 1 else None  # files that were joined repeat their header
    body = enumerate(chain(top[start + 1 :], rows), start=start + 2)
    numbers: list[int] = []
    chunks = []
    while chunk := list(islice(body, max(_CHUNK_CELLS // width, _LEAST_CHUNK_ROWS))):
        kept = {
            number: row if len(row) == width else _fitted(row, width, number, path)
            for number, row in chunk
            if "".join(row).strip() and row != repeated
        }
        numbers += kept
        check_size(path, cells=len(numbers) * width)
        if kept:
            chunks.append([pa.array(c, _TEXT) for c in zip(*kept.values(), strict=True)])
    columns = [pa.chunked_array([chunk[i] for chunk in chunks], _TEXT) for i in range(width)]
    return start, headers, np.array(numbers), columns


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


def _tidied(
    headers: Sequence[str],
    columns: Sequence[pa.Array | pa.ChunkedArray],
    numbers: np.ndarray,
    path: Path,
    expected: Collection[str],
) -> TextTable:
    """Trim the text, and drop empty rows, empty columns and row numbers."""
    kept = []
    notes = []
    is_filled = np.zeros(len(numbers), dtype=bool)
    for position, (header, column) in enumerate(zip(headers, columns, strict=True)):
        header = re.sub(f"^'({FORMULA})", r"\1", " ".join(header.split()))
        column = pc.utf8_trim_whitespace(column)
        if pc.any(pc.starts_with(column, "'")).as_py():
            column = pc.replace_substring_regex(column, f"^'({FORMULA})", r"\1")
        key = name_key(header)
        if is_index_header(header) and key not in expected:
            values = [value for value in column.to_pylist() if value]
            if not values and key != "index":
                continue
            if _are_row_numbers(values, is_certain=position == 0 and key != "index"):
                notes.append(f"{header or f'column {position + 1}'}: row numbers, so left out")
                continue
            if position > 0 and not header:
                raise InputError(
                    f"{path}: column {position + 1} has values and no header. Name each column, "
                    "in one row."
                )
            is_ids = key != "index" or len(set(values)) == len(numbers)
            if is_ids and "id" not in map(name_key, headers):
                # An index of names, which pandas saves without a header.
                notes.append(f"{header or 'column 1'}: read as the rows' ids")
                header = "id"
        kept.append((header, column))
        is_filled |= np.asarray(pc.binary_length(column)) > 0
    with errors_about(path):
        check_unique((header for header, _ in kept), "column")
    if not is_filled.any():
        raise InputError(f"{path} is empty: it has no rows under its header.")
    cells = pa.table(dict(kept)).to_pandas().set_axis(numbers)
    return TextTable(path, cells if is_filled.all() else cells[is_filled], notes=tuple(notes))


def _are_row_numbers(values: Sequence[str], is_certain: bool) -> bool:
    """A column called `index` may be a finger's, with a few values that repeat."""
    if not values or not all(re.fullmatch(r"0|[1-9]\d*", value) for value in values):
        return False
    distinct = len(set(values))
    counts_up = distinct > 2 and (np.diff(np.array(values, dtype=float)) == 1).mean() > 0.75
    return is_certain or counts_up or distinct >= min(len(values), _MOST_CODES)
