"""The cells of a delimited text file or a workbook, all as text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cbmlab.errors import InputError
from cbmlab.limits import check_size, unpacked_size
from cbmlab.tables.text_files import read_text

HEADER_SEARCH_ROWS = 50
_SEPARATORS = ",;\t| "
_START = 2_000_000  # characters, in which the separator is looked for

Rows = Iterator[list[str]]
HeaderTest = Callable[[list[str]], int]  # how many cells of a row are expected column names


def delimited_rows(path: Path, header_test: HeaderTest) -> tuple[Rows, str]:
    """The rows, split at the separator that reveals the header; and that separator."""
    text = read_text(path)
    declared = re.match(r'"?sep=(.)"?[^\r\n]*', text)  # Excel's own first line
    if declared:
        text = text[declared.end() :]
    start = text[:_START]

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


def workbook_rows(path: Path, header_test: HeaderTest) -> tuple[Rows, list[str]]:
    """The rows of the one visible sheet that holds the table; and the others that have cells."""
    with _visible_sheets(path, stored_values=True) as visible:
        sheets = {title: _sheet_rows(sheet, path) for title, sheet in visible.items()}
    scores = {
        title: max(map(header_test, rows[:HEADER_SEARCH_ROWS]), default=-1)
        for title, (rows, _) in sheets.items()
    }
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if not best:
        return iter(()), []
    if len(best) > 1 and scores[best[0]] > 0:
        raise InputError(
            f"{path}: the sheets '{best[0]}' and '{best[1]}' could both be the table. "
            "Save the one that you mean as its own file."
        )
    rows, valueless = sheets.pop(best[0])
    if valueless:
        _check_formulas_have_values(path, best[0], valueless)
    width = max(map(len, rows), default=0)
    others = [title for title, (cells, _) in sheets.items() if any(cells)]
    return (row + [""] * (width - len(row)) for row in rows), others


@contextmanager
def _visible_sheets(path: Path, stored_values: bool) -> Iterator[dict[str, Any]]:
    import openpyxl

    try:
        check_size(path, bytes_when_unpacked=unpacked_size(path))
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=stored_values)
            visible = {s.title: s for s in book.worksheets if s.sheet_state == "visible"}
            for sheet in visible.values():
                sheet.reset_dimensions()  # other programs record them wrongly
            yield visible
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError) as error:
        raise InputError(f"{path} is not a readable xlsx workbook ({error}).") from error


def _check_formulas_have_values(path: Path, title: str, valueless: set[str]) -> None:
    """A program that writes a formula doesn't compute it, and the cell would read as blank."""
    with _visible_sheets(path, stored_values=False) as visible:
        for cell in chain.from_iterable(visible[title].iter_rows()):
            if cell.data_type == "f" and cell.coordinate in valueless:
                raise InputError(
                    f"{path}, cell {cell.coordinate}: its formula has no stored value. Open the "
                    "workbook in a spreadsheet program and save it, which computes them."
                )


def _sheet_rows(sheet: Any, path: Path) -> tuple[list[list[str]], set[str]]:
    """The rows; and the cells, such as B2, that the file lists without a value."""
    rows, width = [], 0
    valueless: set[str] = set()
    for row in sheet.iter_rows():
        blank = (cell for cell in row if cell.value is None and cell.data_type == "n")
        valueless.update(cell.coordinate for cell in blank if hasattr(cell, "coordinate"))
        texts = list(map(_cell_text, row))
        while texts and not texts[-1]:
            texts.pop()
        rows.append(texts)
        width = max(width, len(texts))
        # One stray cell in a far corner makes a small file a vast table.
        check_size(
            f"{path}, with its empty rows and columns,", rows=len(rows), cells=len(rows) * width
        )
    return rows, valueless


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
