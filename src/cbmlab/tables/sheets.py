"""The cells of a delimited text file, a workbook or a Parquet file, all as text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from cbmlab.errors import InputError
from cbmlab.limits import check_size, unpacked_size
from cbmlab.tables.text_files import read_text

HEADER_SEARCH_ROWS = 50
_SEPARATORS = ",;\t| "

Rows = Iterator[list[str]]
HeaderTest = Callable[[list[str]], int]  # how many cells of a row are expected column names


def delimited_rows(path: Path, header_test: HeaderTest) -> tuple[Rows, str]:
    """The rows, split at the separator that reveals the header; and that separator."""
    text = read_text(path)
    declared = re.match(r'"?sep=(.)"?[^\r\n]*', text)  # Excel's own first line
    if declared:
        text = text[declared.end() :]
    start = text[:2_000_000]

    def evidence(separator: str) -> tuple[int, int]:
        try:
            rows = list(islice(_split(start, separator), HEADER_SEARCH_ROWS))
        except csv.Error:
            return (-1, 0)
        header = max(rows, key=header_test, default=[])
        fitting = sum(len(row) - len(header) in (0, 1) for row in rows) > len(rows) / 2
        if separator == " " and not (fitting and header_test(header) > 1):
            return (-1, 0)  # spaces separate the words of a title, too
        return header_test(header), len(header)

    separator = declared[1] if declared else max(_SEPARATORS, key=evidence)
    return _checked(_split(text, separator), text, path), separator


def workbook_rows(path: Path, header_test: HeaderTest) -> Rows:
    """The rows of the one visible sheet that holds the table."""
    import openpyxl

    try:
        check_size(path, bytes_when_unpacked=unpacked_size(path))
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {}
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # other programs record them wrongly
                    sheets[sheet.title] = _sheet_rows(sheet, path)
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError) as error:
        raise InputError(f"{path} is not a readable xlsx workbook ({error}).") from error
    scores = {
        title: max(map(header_test, rows[:HEADER_SEARCH_ROWS]), default=-1)
        for title, rows in sheets.items()
    }
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]] > 0:
        raise InputError(
            f"{path}: the sheets '{best[0]}' and '{best[1]}' could both be the table. "
            "Save the one that you mean as its own file."
        )
    rows = sheets[best[0]] if best else []
    width = max(map(len, rows), default=0)
    return (row + [""] * (width - len(row)) for row in rows)


def parquet_columns(path: Path) -> tuple[list[str], list[pd.Series]]:
    import pyarrow as pa
    import pyarrow.parquet

    try:
        about = pyarrow.parquet.read_metadata(path)
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        cells = about.num_rows * about.num_columns
        check_size(path, rows=about.num_rows, cells=cells, bytes_of_arrays=size)
        table = pyarrow.parquet.read_table(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}).") from error
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            if pa.types.is_floating(column.type):
                column = column.cast(pa.float64())
                column = pa.array(column.to_numpy(), from_pandas=True)  # NaN is a blank
            columns.append(pd.Series(column.cast(pa.string()).fill_null(""), dtype="str"))
        except pa.ArrowException as error:
            raise InputError(
                f"{path}: column '{name}' holds {column.type}. Each cell must be one plain value."
            ) from error
    return table.column_names, columns


def _sheet_rows(sheet: Any, path: Path) -> list[list[str]]:
    """One stray cell in a far corner makes a small file a vast table."""
    rows, width = [], 0
    for row in sheet.iter_rows():
        texts = list(map(_cell_text, row))
        while texts and not texts[-1]:
            texts.pop()
        rows.append(texts)
        width = max(width, len(texts))
        check_size(
            f"{path}, with its empty rows and columns,", rows=len(rows), cells=len(rows) * width
        )
    return rows


def _split(text: str, separator: str) -> Rows:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _checked(rows: Rows, text: str, path: Path) -> Rows:
    """Stop at a quote that is never closed, which would swallow the rest of the file."""
    number, row = 0, [""]
    try:
        for number, row in enumerate(rows, start=1):  # noqa: B007
            yield row
    except csv.Error as error:
        raise InputError(f"{path}, row {number + 1}: a quote is never closed.") from error
    if row and "\n" in row[-1].strip() and text.count('"') % 2:
        raise InputError(f"{path}, row {number}: a quote is never closed.")


def _cell_text(cell: object) -> str:
    value = getattr(cell, "value", None)
    if value is None:
        return ""
    if isinstance(value, int) and not isinstance(value, bool):
        shown = getattr(cell, "number_format", "")
        if re.fullmatch("0+", shown):  # an id whose leading zeros are only a format
            return str(value).zfill(len(shown))
    return str(value)
