"""Cells that hold several items: JSON, or text with a separator."""

import json
import re
from collections.abc import Collection, Sequence

from cbmlab.names import name_key, plain_text

SEPARATORS = ("&", ";", "|", ",")
_JOINER = re.compile(r"[-+]| and ", re.IGNORECASE)  # these also occur within a value
_ANY_SEPARATOR = re.compile("|".join([*map(re.escape, SEPARATORS), _JOINER.pattern]), re.IGNORECASE)
CellItems = tuple[str, ...]


def json_items(cell: str) -> CellItems | None:
    """The words of a JSON list, or of Label Studio's `{"choices": [...]}`; else None."""
    if not cell.startswith(("[", "{")):
        return None
    try:
        found = json.loads(cell)
    except (ValueError, RecursionError):
        return None
    if isinstance(found, dict) and list(found) == ["choices"]:
        found = found["choices"]
    if isinstance(found, list) and all(isinstance(item, str) for item in found):
        return tuple(filter(None, map(plain_text, found)))
    return None


def split_cell(cell: str, separators: Sequence[str] = SEPARATORS) -> CellItems:
    if (items := json_items(cell)) is not None:
        return items
    if re.fullmatch(r"\[.*\]", cell):  # as Python prints a list
        cell = re.sub(r"""(?:^\[|,)\s*['"]?|['"]?\s*(?=,)|['"]?\]$""", ",", cell)
        separators = [","]
    parts = re.split("|".join(map(re.escape, separators)), cell)
    return tuple(filter(None, map(plain_text, parts)))


def plain_lists(values: Sequence[str]) -> list[CellItems] | None:
    """The items of a column's distinct values, if it is beyond doubt that they are lists.

    It is for JSON, and where each item of every list is also a value by itself.
    """
    as_json = [json_items(value) for value in values]
    if any(items is not None for items in as_json):
        return [(v,) if items is None else items for v, items in zip(values, as_json, strict=True)]
    if not any(_ANY_SEPARATOR.search(value) for value in values):
        return None
    alone = set(map(name_key, values))
    lists = [split_cell(value) for value in values]
    items = {name_key(item) for items in lists if len(items) > 1 for item in items}
    if not items <= alone or any(re.fullmatch(r"[+-]?\d+,\d+", value) for value in values):
        return None
    lists = [tuple(part for item in items for part in _unjoined(item, alone)) for items in lists]
    return lists if any(len(items) > 1 for items in lists) else None


def has_words(items: Sequence[str]) -> bool:
    """As against a range, a fraction or a sum of numbers."""
    return all(re.search(r"[^\W\d]", item) for item in items)


def _unjoined(value: str, alone: Collection[str]) -> CellItems:
    """`a` and `b` for `a-b` or `a + b`, if both stand alone. Else it is one, as `well-defined`."""
    items = []
    start = 0
    for joiner in _JOINER.finditer(value):
        if name_key(item := value[start : joiner.start()]) in alone:
            items.append(plain_text(item))
            start = joiner.end()
    items.append(plain_text(value[start:]))
    return tuple(items) if name_key(items[-1]) in alone and has_words(items) else (value,)
