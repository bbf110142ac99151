"""Cells that hold several items: JSON, or text with a separator."""

import json
import re
from collections.abc import Sequence

from cbmlab.names import name_key, plain_text

SEPARATORS = ("&", ";", "|", ",")
Items = tuple[str, ...]


def json_items(cell: str) -> Items | None:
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


def split_cell(cell: str, separators: Sequence[str] = SEPARATORS) -> Items:
    if (items := json_items(cell)) is not None:
        return items
    if re.fullmatch(r"\[.*\]", cell):  # as Python prints a list
        cell = re.sub(r"""(?:^\[|,)\s*['"]?|['"]?\s*(?=,)|['"]?\]$""", ",", cell)
        separators = [","]
    parts = re.split("|".join(map(re.escape, separators)), cell)
    return tuple(filter(None, map(plain_text, parts)))


def plain_lists(values: Sequence[str]) -> list[Items] | None:
    """The items of a column's distinct values, if it is beyond doubt that they are lists.

    It is for JSON, and where each item of every list is also a value by itself.
    """
    as_json = [json_items(value) for value in values]
    if any(items is not None for items in as_json):
        return [(v,) if items is None else items for v, items in zip(values, as_json, strict=True)]
    if not any(mark in value for value in values for mark in SEPARATORS):
        return None
    lists = [split_cell(value) for value in values]
    alone = set(map(name_key, values))
    items = {name_key(item) for items in lists if len(items) > 1 for item in items}
    is_number = any(re.fullmatch(r"[+-]?\d+,\d+", value) for value in values)
    return lists if items and items <= alone and not is_number else None
