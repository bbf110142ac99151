"""The rules that turn a DATA table's columns into true concepts."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cbmlab.data.vocabulary import Concept
from cbmlab.errors import listing
from cbmlab.names import name_key
from cbmlab.readers.cells import (
    MISSING,
    SAID_UNKNOWN,
    cell_key,
    is_integer,
    whole,
    wholes,
    yes_or_no,
)
from cbmlab.readers.concepts.lists import CellItems, plain_lists
from cbmlab.tables.table import TextTable

MOST_VALUES = 20


@dataclass(frozen=True, eq=False)
class ConceptColumn:
    """A yes/no column is one concept, and a column of lists has one for each item. Any other is an
    exclusive group, with one for each value.
    """

    header: str
    codes: np.ndarray  # (n,) each row's place in `meanings`
    meanings: Sequence[CellItems | None]  # of each different cell: its values, or None for unknown
    binary: np.ndarray | None
    is_list: bool = False
    unknown_words: Sequence[str] = ()  # that were read as blank, though they might mean no
    named: Collection[str] = ()  # the keys of the values that the user has named as values
    has_hyphened_lists: bool = False

    @cached_property
    def distinct(self) -> list[str]:
        found = {value for values in self.meanings for value in values or ()}
        return sorted(found, key=lambda v: (int(v), "") if is_integer(v) else (0, name_key(v)))

    @cached_property
    def blank(self) -> np.ndarray:
        return np.array([values is None for values in self.meanings], dtype=bool)[self.codes]

    def concepts(self) -> dict[Concept, np.ndarray]:
        """Each concept with its truth."""
        if self.binary is not None:
            return {Concept(self.header): self.binary}
        group = None if self.is_list else self.header
        return {
            Concept(f"{self.header}: {value}", group=group): self._has_any({value})
            for value in self.distinct
        }

    def is_any_of(self, values: Sequence[str]) -> np.ndarray:
        wanted = {name_key(spelling) for value in values for spelling in (value, whole(value))}
        return self._has_any({value for value in self.distinct if name_key(value) in wanted})

    def as_group(self, unknown: Collection[str] = ()) -> "ConceptColumn":
        meanings = [None if m and m[0] in unknown else m for m in self.meanings]
        return replace(self, meanings=meanings, binary=None)

    def reading(self) -> str:
        kind = "one yes/no concept"
        if self.binary is None:
            kind = "lists, with a concept for each of" if self.is_list else "an exclusive group of"
            kind += f" {listing(self.distinct, MOST_VALUES)}"
        words = f", counting {listing(self.unknown_words)}" if self.unknown_words else ""
        blanks = int(self.blank.sum())
        return f"{self.header}: {kind}" + (f" ({blanks:,} unknown{words})" if blanks else "")

    def _has_any(self, wanted: set[str]) -> np.ndarray:
        answers = [np.nan if m is None else not wanted.isdisjoint(m) for m in self.meanings]
        return np.array(answers, dtype=float)[self.codes]


def read_column(table: TextTable, header: str, named: Iterable[str] = ()) -> ConceptColumn:
    return concept_column(header, table.cells[header], named)


def concept_column(header: str, cells: pd.Series, named: Iterable[str] = ()) -> ConceptColumn:
    """`named` are known to be values. If `blue-green` is among them, the column holds no lists."""
    keys = set(map(cell_key, named))
    codes, found = pd.factorize(cells)
    written = list(found)
    answers = yes_or_no(written)
    values = wholes(written)
    known = [value for value in values if value.lower() not in MISSING]
    unknown = {""}
    if answers is not None or all(map(is_integer, known)):
        unknown = set(values).difference(known)
    known = [value for value in values if value not in unknown]
    lists = None if answers is not None else plain_lists(known)
    joined = [value for value, own in zip(known, lists or (), strict=False) if len(own) > 1]
    if not keys.isdisjoint(map(name_key, joined)):
        lists = None
    items = dict(zip(known, lists or [(value,) for value in known], strict=True))
    is_hyphened = any(value.count("-") > "".join(items[value]).count("-") for value in joined)

    # The commonest spelling stands for "Round", "round" and "ROUND".
    counts = Counter[str]()
    for value, count in zip(values, np.bincount(codes).tolist(), strict=True):
        counts.update(dict.fromkeys(items.get(value, ()), count))
    spelling = {name_key(item): item for item, _ in reversed(counts.most_common())}
    meanings = [
        None if value in unknown else tuple(spelling[name_key(item)] for item in items[value])
        for value in values
    ]
    words = sorted(word for word in unknown if word.lower() in {*SAID_UNKNOWN, "none", "-"})
    binary = None if answers is None else answers[codes]
    return ConceptColumn(header, codes, meanings, binary, bool(lists), words, keys, is_hyphened)
