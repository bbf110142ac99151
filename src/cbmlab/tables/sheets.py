"""The cells of a delimited text file or a workbook, all as text."""

import csv
import io
import re
import statistics
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

from cbmlab.errors import InputError, refusing
from cbmlab.limits import check_size, unpacked_size
from cbmlab.tables.text_files import read_text

HEADER_SEARCH_ROWS = 50
_SEPARATORS = ",;\t| "
_LONGEST_CELL = 2**31 - 1  # the most that the csv module takes on every system
_MOST_LINES_IN_ROW = 1_000  # more are the rows between two stray quotes
_END = "\0"  # a last line, which no text has
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_START = 2_000_000  # characters, in which the separator is looked for

Rows = Iterator[list[str]]
Merged = tuple[range, range]  # rows and columns, from 0
HeaderTest = Callable[[list[str]], int]  # how many cells of a row are expected column names


def delimited_rows(path: Path, header_test: HeaderTest) -> tuple[Rows, str]:
    """The rows, split at the separator that reveals the header; and that separator."""
    text = read_text(path)
    declared = re.match(r'"?sep=(.)"?[^\r\n]*', text)  # Excel's own first line
    if declared:
        text = text[declared.end() :]
    start = text[:_START]

    def evidence(separator: str) -> tuple[int, int]:
        rows = list(islice(_split(start, separator), HEADER_SEARCH_ROWS))
        header: list[str] = max(rows, key=header_test, default=[])
        fitting = sum(len(row) - len(header) in (0, 1) for row in rows) > len(rows) / 2
        if separator == " " and not (fitting and header_test(header) > 1):
            return (-1, 0)  # spaces separate the words of a title, too
        return header_test(header), len(header)

    separator = declared[1] if declared else max(_SEPARATORS, key=evidence)
    return _checked_rows(text, separator, path), separator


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
    rows = [row + [""] * (width - len(row)) for row in rows]
    if width and (merged := _merged_ranges(path, best[0])):
        _fill_merged(rows, merged, header_row(rows[:HEADER_SEARCH_ROWS], header_test))
    return iter(rows), others


def header_row(top: list[list[str]], header_test: HeaderTest) -> int:
    """The position of the header among a table's first rows."""
    used = [number for number, row in enumerate(top) if "".join(row).strip()] or [0]
    # Where no name is known, the header is the first row that is about as full as the others.
    filled = {n: sum(map(bool, top[n][1:])) + any(top[n][:2]) for n in used}
    enough = 0.7 * statistics.median(filled.values())
    return max(used, key=lambda number: (header_test(top[number]), filled[number] >= enough))


def _merged_ranges(path: Path, title: str) -> list[Merged]:
    """From the sheet's XML, since a sheet that is opened read-only doesn't list them."""
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.utils import range_boundaries

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        reader = ExcelReader(file, read_only=True)
        reader.read_manifest()
        reader.read_workbook()
        parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
        names = _MERGED.findall(reader.archive.read(parts[title]))
    found = (range_boundaries(name.decode()) for name in names)
    return [(range(top - 1, bottom), range(left - 1, right)) for left, top, right, bottom in found]


def _fill_merged(rows: list[list[str]], merged: list[Merged], header: int) -> None:
    """In place. Below the header each cell gets the value that it shows, and titles stay as they
    are. A header that is merged over several rows moves to the lowest.
    """
    tall = [lines for lines, _ in merged if header in lines and lines.stop < len(rows)]
    first = min((lines.start for lines in tall), default=header)
    last = max((lines[-1] for lines in tall), default=header)
    stacked = zip(*rows[first : last + 1], strict=True)
    headers = [next(filter(None, reversed(cells)), "") for cells in stacked]
    rows[first : last + 1] = [*([""] * len(headers) for _ in range(first, last)), headers]
    for lines, columns in merged:
        headed = [column for column in columns if column < len(headers) and headers[column]]
        if last < lines.start < len(rows) and headed:
            value = rows[lines.start][columns.start]
            for row, column in product(rows[lines.start : lines.stop], headed):
                row[column] = value


@contextmanager
def _visible_sheets(path: Path, stored_values: bool) -> Iterator[dict[str, Any]]:
    import openpyxl

    damage = (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError)
    with refusing(*damage, problem=f"{path} is not a readable xlsx workbook"):
        check_size(path, bytes_when_unpacked=unpacked_size(path))
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=stored_values)
            visible = {s.title: s for s in book.worksheets if s.sheet_state == "visible"}
            for sheet in visible.values():
                sheet.reset_dimensions()  # other programs record them wrongly
            yield visible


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


def _split(text: str, separator: str) -> Any:
    csv.field_size_limit(_LONGEST_CELL)  # a mask's run lengths can pass the usual 131,072
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _checked_rows(text: str, separator: str, path: Path) -> Rows:
    """Stop at a quote that is never closed, which would swallow the rest of the file."""
    reader = _split(f"{text}\n{_END}", separator)
    line = 0
    for number, row in enumerate(reader, start=1):
        if row == [_END]:
            return
        if reader.line_num - line > _MOST_LINES_IN_ROW or (row and row[-1].endswith(_END)):
            raise InputError(f"{path}, row {number}: a quote is never closed.")
        line = reader.line_num
        yield row


def _cell_text(cell: object) -> str:
    value = getattr(cell, "value", None)
    if value is None:
        return ""
    if isinstance(value, int) and not isinstance(value, bool):
        shown = getattr(cell, "number_format", "")
        if re.fullmatch("0+", shown):  # an id whose leading zeros are only a format
            return str(value).zfill(len(shown))
    return str(value)
