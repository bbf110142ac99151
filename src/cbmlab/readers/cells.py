"""What the text in a table's cells means: numbers, yes and no, class names, splits."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cbmlab.names import name_key, plain_text
from cbmlab.readers.split_names import splits_of
from cbmlab.tables.table import TextTable

# Blanks as R, pandas and Excel write them, and as people do. Only where a number or a yes/no is
# due: a class or a concept may really be called NA.
SAID_UNKNOWN = frozenset({"not applicable", "not available", "not assessed", "unknown", "n.a."})
MISSING = SAID_UNKNOWN | {"", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "?", "-"}
# Without those that may mean "no" in a column of ticks.
SURELY_UNKNOWN = MISSING - {"", "none", "-"}
_YES = ("1", "+1", "true", "yes", "present", "y", "t", "wahr", "vrai", "verdadero")
_NO = ("0", "-1", "false", "no", "absent", "n", "f", "falsch", "faux", "falso")
BINARY = dict.fromkeys(_YES, 1.0) | dict.fromkeys(_NO, 0.0) | dict.fromkeys(MISSING, np.nan)

_NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)"
_COMMA_GROUPED = r"[+-]?[1-9]\d{0,2}(?:,\d{3})+"
_POINT_GROUPED = r"[+-]?[1-9]\d{0,2}(?:\.\d{3})+"


def whole(value: str) -> str:
    """An integer spelt plainly: `1` for `1.0`, `1,00` and `1E+00`. Other text is unchanged.

    pandas saves a column of integers as floats if it has a blank.
    """
    number = unicodedata.normalize("NFKC", value).replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[+-]?\d+(\.\d*)?[eE][+-]\d\d", number) and float(number).is_integer():
        return str(int(float(number)))
    found = re.fullmatch(r"([+-]?\d+)(?:[.,]0+)?", number)
    return found[1] if found else value


def cell_key(cell: str) -> str:
    """What spellings of one value share, such as `Round` and `round`, or `1` and `1.0`."""
    return name_key(whole(cell))


def is_integer(value: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[0-9]+", value))


def wholes(values: Sequence[str]) -> list[str]:
    """As `whole`, for a column's distinct values. Beside a plain `10`, `1,000` is a thousand."""
    has_plain = any(map(is_integer, values))
    thousand = r"[+-]?[1-9]\d{0,2}[.,]000"
    return [v if has_plain and re.fullmatch(thousand, v) else whole(v) for v in values]


def yes_or_no(values: Sequence[str]) -> np.ndarray | None:
    """0, 1 or NaN for a column's distinct values; None unless all are yes, no or unknown."""
    words = [value.lower() for value in wholes(values)]
    found = set(words)
    # A column with both Y or N and T or F holds codes, not answers.
    is_mixed = {"0", "-1"} <= found or (found & {"y", "n"} and found & {"t", "f"})
    if is_mixed or not found <= BINARY.keys():
        return None
    return np.array([BINARY[word] for word in words])


def as_binary(column: pd.Series) -> np.ndarray | None:
    """0, 1 and NaN, or None if the column holds anything but yes, no and blank."""
    codes, values = pd.factorize(column)
    answers = yes_or_no(values.tolist())
    return None if answers is None else answers[codes]


def read_binary(table: TextTable, header: str) -> np.ndarray:
    column = table.cells[header]
    values = as_binary(column)
    if values is None:
        words = column.map(whole).str.lower()
        advice = "True concepts must be 0, 1 or blank: threshold a measurement first"
        table.refuse(header, ~words.isin(BINARY), f"is not yes or no. {advice}")
        if (words == "0").any():
            mixed = "is mixed with 0. Use one for no, and blank for unknown"
            table.refuse(header, words == "-1", mixed)
        unclear = words.isin(("t", "f")) | column.str.contains("[.,]000$")
        table.refuse(header, unclear, "is not spelled as the other cells are. Write 0 or 1")
    assert values is not None
    return values


def read_numbers(table: TextTable, headers: Sequence[str]) -> np.ndarray:
    """(n, len(headers)) finite numbers, with NaN for blanks. One decimal mark holds for all."""
    decimal_comma = _uses_decimal_comma(table, headers)
    numbers = np.empty((len(table), len(headers)))
    for position, header in enumerate(headers):
        numbers[:, position] = _read_number_column(table, header, decimal_comma)
        infinite = np.isinf(numbers[:, position])
        table.refuse(header, infinite, "is infinite. Clip the scores, or leave the cell blank")
    return numbers


def read_classes(table: TextTable, header: str) -> np.ndarray:
    """Class names. A column of whole numbers reads the same with or without `.0`."""
    codes, names = pd.factorize(table.filled(header))
    names = [plain_text(name) for name in names]
    integers = wholes(names)
    if all(map(is_integer, integers)):
        names = integers
    return np.array(names, dtype=object)[codes]


def read_split(table: TextTable) -> np.ndarray | None:
    if (header := table.find("split")) is None:
        return None
    split = splits_of(table.cells[header])
    table.refuse(header, pd.isna(split), "is not a split. Use train, val or test")
    return split


def where_minus_one_is_not_no(cells: pd.DataFrame) -> str | None:
    """The first column that holds -1 beside 0, and otherwise only 1 and blanks."""
    for header, column in cells.items():
        values = column.unique()
        if len(values) <= len(MISSING):
            found = {whole(value).lower() for value in values} - MISSING - {"1"}
            if found == {"0", "-1"}:
                return header
    return None


def read_meta(table: TextTable) -> dict[str, np.ndarray]:
    columns = table.prefixed("meta").items()
    return {name: table.cells[header].to_numpy(dtype=object) for name, header in columns}


def _uses_decimal_comma(table: TextTable, headers: Sequence[str]) -> bool:
    with_commas = [h for h in headers if table.cells[h].str.contains(",", regex=False).any()]
    for header in with_commas:
        column = table.cells[header]
        grouped = column.str.fullmatch(rf"{_COMMA_GROUPED}(?:\.\d*)?")
        if (column.str.contains(r"\d,\d") & ~grouped).any():
            return True
    has_points = any(table.cells[h].str.contains(".", regex=False).any() for h in headers)
    if with_commas and not has_points:
        if table.separator == ";":
            return True
        table.refuse(
            with_commas[0],
            table.cells[with_commas[0]].str.fullmatch(_COMMA_GROUPED),
            "could have a decimal comma or a thousands separator. Save numbers with a point",
        )
    return False


def _read_number_column(table: TextTable, header: str, decimal_comma: bool) -> np.ndarray:
    text = table.cells[header].str.lower()
    if not decimal_comma and text.str.fullmatch(_NUMBER).all():
        return _floats(text)
    if text.isin(("true", "false")).any() and (hard := as_binary(text)) is not None:
        return hard
    missing = text.isin(MISSING)
    percent = text.str.endswith("%")
    text = text.str.replace("\N{MINUS SIGN}", "-").str.replace("[%\xa0\u202f]| %", "", regex=True)
    if decimal_comma:
        grouped = text.str.fullmatch(rf"{_POINT_GROUPED}(?:,\d*)?")
        table.refuse(
            header,
            text.str.contains(".", regex=False) & ~grouped,
            "has a decimal point, and other cells a decimal comma. Use one of the two",
        )
        text = text.str.replace(".", "").str.replace(",", ".")
    else:
        grouped = text.str.fullmatch(rf"{_COMMA_GROUPED}(?:\.\d*)?")
        text = text.mask(grouped, text.str.replace(",", ""))
    wrong = ~(missing | text.str.fullmatch(_NUMBER))
    table.refuse(header, wrong, "is not a number. Leave the cell blank if it is unknown")
    return _floats(text.mask(missing, "nan")) / np.where(percent, 100, 1)


def _floats(text: pd.Series) -> np.ndarray:
    # Arrow's cast rounds correctly, so a written float reads back bit for bit.
    return text.astype("float64[pyarrow]").to_numpy(dtype=float, na_value=np.nan)
