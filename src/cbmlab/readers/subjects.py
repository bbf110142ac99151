"""Which rows of a table belong together: its `subject` column, or identifiers that repeat."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from cbmlab.data.cases import linked
from cbmlab.errors import InputError, listing
from cbmlab.readers.cells import (
    is_written_once,
    named_subjects,
    read_identifiers,
    read_subjects,
    yes_or_no,
)
from cbmlab.readers.column_faults import is_named_id
from cbmlab.readers.columns import MOST_VALUES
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


def find_subjects(table: TextTable, others: pd.DataFrame, labels: np.ndarray | None) -> Subjects:
    """From the column `subject`; else from `others`, the columns that have no use yet."""
    if header := table.find("subject"):
        return Subjects(read_subjects(table), (header,))
    kinds = repeating_identifiers(others, labels)
    if certain := {header: kind for header, kind in kinds.items() if kind != "unclear"}:
        return Subjects(_linked(replace(table, cells=others), certain), tuple(certain))
    # A column that the user calls meta has been given a role.
    if unclear := [header for header in kinds if header not in table.prefixed("meta").values()]:
        raise InputError(
            f"{table.path}: the ids in {listing(unclear)} repeat. If rows that share one belong "
            "together, as a patient's do, rename the column 'subject', or for DATA add --recipe "
            f'"subject={unclear[0]}". If all rows are independent, rename it '
            f"'meta:{unclear[0]}', or add --recipe subject=."
        )
    return Subjects()


def repeating_identifiers(cells: pd.DataFrame, labels: np.ndarray | None) -> dict[str, IdKind]:
    """By header, with persons first."""
    found: dict[str, IdKind] = {}
    for header, column in cells.items():
        known = column[column != ""]
        kind = _kind(header, known.unique().tolist())
        if kind is None:
            continue
        if kind == "person" and is_written_once(column) and _blanks_follow(column, labels):
            found[header] = kind  # to be refused
        elif known.is_unique:
            if kind == "person" and len(known) == len(column):
                return {}  # each row is another person's
        elif labels is None or column.groupby(labels).nunique().max() > 1:  # not the class's id
            found[header] = kind
    return dict(sorted(found.items(), key=lambda item: item[1] != "person"))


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


def _linked(table: TextTable, kinds: Mapping[str, IdKind]) -> np.ndarray:
    """Rows that share any of these identifiers have one subject, named after the first."""
    ids = pd.DataFrame({header: read_identifiers(table, header) for header in kinds})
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
    return named_subjects(name_of_group.reindex(groups))
