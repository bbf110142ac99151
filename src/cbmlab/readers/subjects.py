"""Which rows of a table belong together: its `subject` column, or identifiers that repeat."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from cbmlab.data.cases import linked
from cbmlab.errors import InputError, listing, warn
from cbmlab.names import plain_text
from cbmlab.readers.cells import MISSING, wholes, yes_or_no
from cbmlab.readers.concepts.column_faults import is_named_id
from cbmlab.readers.concepts.columns import MOST_VALUES
from cbmlab.tables.table import TextTable

# These match a header in lower case, without its spaces and punctuation.
_PERSON = re.compile(
    r".*(patient|subject|participant|person|donor|individual|animal|mouse)u?id"
    r"|(patient|subject|participant)(no|nr|num|number|name|code)|mrn|ptid|patid|subjid"
)
_CASE = re.compile(
    r".*(lesion|case|study|series|scan|exam|slide|specimen|video)(instance)?u?id"
    r"|case(no|nr|num|number)|patient|participant|donor"
)
_CODE = re.compile(r"(?=.*\d)([A-Za-z][\w-]*|(?=.*[A-Za-z])[\w-]{8,})")  # such as P017, or a hash
_LEAST_VALUES = 5  # with fewer, a column names sites or cohorts, or counts a patient's lesions

IdKind = Literal["person", "case", "unclear"]


@dataclass(frozen=True, eq=False)
class Subjects:
    values: np.ndarray | None = None  # (n,)
    headers: tuple[str, ...] = ()


def find_subjects(
    table: TextTable, others: pd.DataFrame, labels: np.ndarray | None, *, is_strict: bool = False
) -> Subjects:
    """From the column `subject`; else from `others`, the columns that have no use yet.

    Names such as `P01` and `p1` count as one subject, or with `is_strict` are refused. An audit
    table cannot be strict, since it may hold the results of a run that allowed them.
    """
    if header := table.find("subject"):
        return Subjects(read_subjects(table, is_strict), (header,))
    kinds = repeating_identifiers(others, labels)
    if certain := {header: kind for header, kind in kinds.items() if kind != "unclear"}:
        with_ids = replace(table, cells=table.cells.assign(**others[list(certain)]))
        return Subjects(_linked(with_ids, certain, is_strict), tuple(certain))
    # A column that the user calls meta has been given a role.
    if unclear := [header for header in kinds if header not in table.prefixed("meta").values()]:
        raise InputError(
            f"{table.path}: the ids in {listing(unclear)} repeat. If rows that share one belong "
            "together, as a patient's do, rename the column 'subject', or for DATA add --recipe "
            f'"subject={unclear[0]}". If all rows are independent, rename it '
            f"'meta:{unclear[0]}', or add --recipe subject=."
        )
    return Subjects()


def read_subjects(table: TextTable, is_strict: bool = False) -> np.ndarray | None:
    """(n,) from the column `subject`, if there is one."""
    if (header := table.find("subject")) is None:
        return None
    subjects = _read_identifiers(table, header, is_strict)
    found = subjects.dropna().unique().tolist()
    if len(subjects) > 2 and len(found) > 1 and yes_or_no(found) is not None:
        raise InputError(
            f"{table.path}: column '{header}' names the rows that stay together, but holds yes and "
            "no. If it is a concept, rename it."
        )
    return _with_blanks_named(subjects)


def repeating_identifiers(cells: pd.DataFrame, labels: np.ndarray | None) -> dict[str, IdKind]:
    """By header, with persons first."""
    found: dict[str, IdKind] = {}
    for header, column in cells.items():
        known = column[column != ""]
        kind = _kind(header, known.unique().tolist())
        if kind is None:
            continue
        if kind == "person" and _is_written_once(column) and _blanks_follow(column, labels):
            found[header] = kind  # to be refused
        elif known.is_unique:
            if kind == "person" and len(known) == len(column):
                return {}  # each row is another person's
        elif labels is None or column.groupby(labels).nunique().max() > 1:  # not the class's id
            found[header] = kind
    return dict(sorted(found.items(), key=lambda item: item[1] != "person"))


def _read_identifiers(table: TextTable, header: str, is_strict: bool) -> pd.Series:
    """With None for a blank."""
    column = table.cells[header]
    if _is_written_once(column):
        problem = (
            "is blank, and no subject repeats. Name the subject in each of its rows, or if they "
            "are all independent, leave the column out"
        )
        table.refuse(header, column == "", problem)
    codes, written = pd.factorize(column)
    names = wholes([plain_text(name) for name in written])
    known = [None if name.lower() in MISSING else name for name in names]
    subjects = pd.Series(np.array(known, dtype=object)[codes], dtype=object)
    firsts = _first_spellings(filter(None, known))
    if not (respelled := [name for name, first in firsts.items() if name != first]):
        return subjects

    place = f"{table.path}, column '{header}'"
    pair = f"'{firsts[respelled[0]]}' and '{respelled[0]}'"
    advice = "give them names that differ by more than case, punctuation or leading zeros"
    if is_strict:
        raise InputError(
            f"{place}: are {pair} one subject? If so, spell them alike. If not, {advice}."
        )
    merged = subjects.map(firsts)
    # One subject in two folds would be refused, and the folds cannot be dealt again.
    if table.optional("fold").groupby(merged.to_numpy()).nunique().max() > 1:
        warn(f"{place}: names such as {pair} count as two subjects, since their folds differ.")
        return subjects
    warn(f"{place}: names such as {pair} count as one subject. If they are two, {advice}.")
    return merged


def _first_spellings(names: Iterable[str]) -> dict[str, str]:
    """For each name, the first that differs from it only in case, punctuation or leading zeros."""
    by_parts: dict[tuple[str, ...], str] = {}
    firsts = {}
    for name in names:
        parts = re.findall(r"\d+|[^\W\d_]+", name.casefold())
        firsts[name] = by_parts.setdefault(tuple(part.lstrip("0") for part in parts), name)
    return firsts


def _is_written_once(column: pd.Series) -> bool:
    """Whether its blanks may mean "as above", where a patient is named in their first row only."""
    blank = column == ""
    return bool(blank.any() and not blank.iloc[0] and column[~blank].is_unique)


def _with_blanks_named(subjects: pd.Series) -> np.ndarray:
    """Each row without a subject becomes one of its own."""
    names = subjects.to_numpy(dtype=object, copy=True)
    blank = np.flatnonzero(subjects.isna())
    names[blank] = [f"(none, row {row + 1})" for row in blank]
    return names


def _blanks_follow(column: pd.Series, labels: np.ndarray | None) -> bool:
    """Whether rows where it is blank have the class of the row above, as one patient's would."""
    blank = np.flatnonzero(column == "")
    return labels is not None and bool((labels[blank] == labels[blank - 1]).mean() > 0.9)


def _kind(header: str, values: list[str]) -> IdKind | None:
    name = re.sub(r"^meta\s*:|[\W_]", "", header.lower())
    if _PERSON.fullmatch(name) and yes_or_no(values) is None:
        return "person"
    if len(values) < _LEAST_VALUES:
        return None
    if _CASE.fullmatch(name):
        return "case"
    has_codes = len(values) > MOST_VALUES and all(map(_CODE.fullmatch, values))
    return "unclear" if has_codes or is_named_id(header) else None


def _linked(table: TextTable, kinds: Mapping[str, IdKind], is_strict: bool) -> np.ndarray:
    """Rows that share any of these identifiers have one subject, named after the first."""
    ids = pd.DataFrame({header: _read_identifiers(table, header, is_strict) for header in kinds})
    first, *later = kinds
    for header in later:
        if kinds[first] == "person" and kinds[header] == "case":
            # A number that several patients have counts within each, as in "lesion 2".
            persons = ids.groupby(header)[first].transform("nunique")
            ids[header] = ids[header].mask(persons > 1)
        ids[header] = ids[header].map(f"{header} ".__add__, na_action="ignore")

    rows, columns = np.nonzero(ids.notna().to_numpy())
    codes, names = pd.factorize(ids.to_numpy(dtype=object)[rows, columns])
    groups = linked(len(ids) + len(names), rows, len(ids) + codes)[: len(ids)]
    name_of_group = pd.Series(names[codes]).groupby(groups[rows]).first()
    return _with_blanks_named(name_of_group.reindex(groups))
