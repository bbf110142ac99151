"""Columns that could be read in two ways, where only the user knows which is meant."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NoReturn

import pandas as pd

from cbmlab.errors import InputError, listing
from cbmlab.names import lookalike_classes, name_key
from cbmlab.readers.cells import MISSING, where_minus_one_is_not_no, yes_or_no
from cbmlab.readers.concepts.columns import ConceptColumn
from cbmlab.readers.concepts.lists import has_words, split_cell
from cbmlab.tables.table import TextTable

_MOST_SHOWN = 10
_EXCLUDES = re.compile(r"(?i)\b(do not|don'?t|exclude[ds]?|discard(ed)?|ignored?|unusable)\b")


@dataclass(frozen=True)
class Question:
    text: str  # it follows "column 'name'"
    separator: str | None = None  # where the question is whether the column holds lists


def check_questions(
    table: TextTable,
    columns: Sequence[ConceptColumn],
    declared: Collection[str],
    given: pd.DataFrame,
) -> None:
    """Stop if any column can be read in two ways."""
    with_minus_one = [c for c in columns if c.binary is not None and "-1" in c.distinct]
    other = where_minus_one_is_not_no(given) if with_minus_one else None
    lines = []
    for column in columns:
        question = question_about(column)
        if other and column in with_minus_one:
            question = _about_minus_one(column, other)
        if column.header not in declared:
            question = question or _about_exclusion(column)
        if question:
            lines.append(f"column '{column.header}' {question.text}.")
    if lines:
        refuse_columns(table, "can be read in two ways", lines)


def refuse_columns(table: TextTable, problem: str, lines: list[str], *advice: str) -> NoReturn:
    """Stop, with a line about each of the first columns that have the problem."""
    if len(lines) > _MOST_SHOWN:
        lines = [*lines[:_MOST_SHOWN], f"and {len(lines) - _MOST_SHOWN} more"]
    raise InputError("\n  ".join([f"{table.path} has columns that {problem}:", *lines, *advice]))


def question_about(column: ConceptColumn) -> Question | None:
    """None too where a concept list or the recipe has named the doubtful value."""
    if column.binary is not None:
        return None
    header = column.header
    open_values = [value for value in column.distinct if name_key(value) not in column.named]
    otherwise = f'If its values are meant as they stand, add --recipe "groups={header}"'
    for value in open_values:
        if _may_mean_unknown(value, column.distinct):
            return Question(
                f"has '{value}'. If that means unknown, blank those cells or add --recipe "
                f'"unknown={value}". {otherwise}'
            )
    for separator in ("&", "+", "/", "-"):
        if lists := [value for value in _like_lists(column, separator) if value in open_values]:
            return Question(
                f"has '{lists[0]}', which may be a list. If so, add --recipe "
                f'"lists.{header}={separator}". {otherwise}',
                separator,
            )
    if open_values and (alike := lookalike_classes(open_values, "values")):
        return Question(f"may be misspelt: {alike} If not, spell them alike. {otherwise}")
    return None


def excluding_values(column: ConceptColumn) -> list[str]:
    """How it says yes, if it is a flag such as 'Do not use'."""
    if column.binary is None or not _EXCLUDES.search(column.header.replace("_", " ")):
        return []
    return [value for value in column.distinct if yes_or_no([value]) == 1]


def _about_exclusion(column: ConceptColumn) -> Question | None:
    if not (yes := excluding_values(column)):
        return None
    flags = " ".join(f'--recipe "drop.{column.header}={value}"' for value in yes)
    return Question(
        f"seems to mark rows to leave out. If so, add {flags}. If it is a concept, name it in a "
        "concept list"
    )


def _about_minus_one(column: ConceptColumn, other: str) -> Question:
    """`other` is a column in which -1 stands beside 0."""
    return Question(
        f"has {listing(column.distinct)}, but in '{other}' -1 is not no. If -1 means unknown, "
        "blank those cells or add --recipe unknown=-1. If it is no here, add --recipe "
        f'"replace.{column.header}.-1=0"'
    )


def _may_mean_unknown(value: str, values: Sequence[str]) -> bool:
    if value.lower() in MISSING:
        return value.lower() != "none" and not (value == "-" and "+" in values)
    if len(values) > 3 or value == "2":  # 0, 1 and 2 are grades
        return False
    others = [other for other in values if other != value]
    if value == "-1":
        return "0" in others and set(others) <= {"0", "1"}
    answers = yes_or_no(others)
    return answers is not None and set(answers) == {0, 1} and "-1" not in others


def _like_lists(column: ConceptColumn, separator: str) -> list[str]:
    """Values that were left whole, though their parts occur elsewhere in the column."""
    parts = {value: split_cell(name_key(value), [separator]) for value in column.distinct}
    alone = set(map(name_key, column.distinct))
    uses = Counter(part for own in parts.values() for part in set(own))

    def is_like_list(own: Sequence[str]) -> bool:
        if separator in ("&", "+"):
            return any(uses[part] > 1 for part in own)
        if separator == "/":
            return alone.issuperset(own)
        # A hyphen mostly makes one word, as in "non-smooth", unless others here make lists.
        return column.has_hyphened_lists and not alone.isdisjoint(own)

    return [v for v, own in parts.items() if len(own) > 1 and has_words(own) and is_like_list(own)]
