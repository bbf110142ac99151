"""What a recipe takes from other files: more columns, the split, and the classes' concepts."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.errors import InputError, counted, listing, unknown_name, warn
from cbmlab.names import absent, base_name, name_key
from cbmlab.readers.cells import cell_key, whole
from cbmlab.readers.ids import id_key, read_ids
from cbmlab.readers.split_names import SPLITS, split_of
from cbmlab.tables.table import TextTable, read_table
from cbmlab.tables.text_files import read_text

_LABEL_HEADERS = ("label", "class")


def joined_columns(table: TextTable, file: Path, on: Sequence[str]) -> pd.DataFrame:
    """The columns of `file` that `table` lacks, for its rows, with NaN where `file` has no row.

    `on` is their key, or each one's.
    """
    if len(on) not in (1, 2):
        raise InputError(
            "The recipe's 'join' needs 'join_on': the column that both tables have, or DATA's and "
            "then the other's."
        )
    other = read_table(file, (), required=[on[-1:]])
    ours = table.require(on[0])
    theirs = other.require(on[-1])
    keys = pd.Index(map(id_key, read_ids(other, theirs, id_key)))
    rows = keys.get_indexer(table.cells[ours].map(id_key))
    if unmatched := table.cells[ours][rows < 0].tolist():
        message = (
            f"{file} has no row for {counted(len(unmatched), 'row')} ({listing(unmatched, 3)})"
        )
        if len(unmatched) == len(table):
            raise InputError(f"{message}. Its '{theirs}' holds {listing(other.filled(theirs), 3)}.")
        warn(f"{message}, so its columns are blank there.")
    columns = other.cells.drop(columns=theirs).iloc[rows].set_axis(table.cells.index)
    columns.loc[rows < 0] = None
    shared = {header: own for header in columns if (own := table.find(header))}
    for header, own in shared.items():
        differs = (rows >= 0) & (
            table.cells[own].map(whole) != columns[header].fillna("").map(whole)
        )
        table.refuse(own, differs, f"is not what {file} says. Remove or rename one of the columns")
    return columns.drop(columns=list(shared))


def split_by_ids(ids: pd.Series, files: Mapping[str, str]) -> np.ndarray:
    """Each row's split, or "". A file may name an image without its folder or suffix."""
    full = ids.map(id_key)
    bare = full.map(base_name)
    splits = np.full(len(ids), "", dtype=object)
    for split, file in _files_of_splits(files):
        listed = {id_key(line): line for line in _entries(file, str(ids.name))}
        keys = full if full.isin(listed).any() or bare.nunique() < full.nunique() else bare
        if not (chosen := keys.isin(listed).to_numpy()).any():
            raise InputError(
                f"{file} lists {listing(listed.values(), 3)}, and the column '{ids.name}' holds "
                f"{listing(ids, 3)}. Name the ids' column with 'split_ids'; or for row numbers, "
                "set 'split_rows_from' to 0 or 1."
            )
        known = set(keys)
        if strays := [line for key, line in listed.items() if key not in known]:
            warn(f"{file} lists {listing(strays, 3)}, which no row of DATA has.")
        _assign(splits, chosen, split, file, ids.to_numpy())
    return splits


def split_by_numbers(count: int, files: Mapping[str, str], first: int) -> np.ndarray:
    """Each row's split, or "". The row under the header has the number `first`."""
    numbers = np.arange(first, first + count)
    splits = np.full(count, "", dtype=object)
    for split, file in _files_of_splits(files):
        lines = [whole(line) for line in _entries(file, "")]
        lines = lines[bool(lines) and not lines[0].isdecimal() :]  # under any header
        if wrong := [n for n in lines if not (n.isdecimal() and first <= int(n) < first + count)]:
            raise InputError(
                f"{file} lists {listing(wrong, 3)}, and DATA's rows are numbered {first} to "
                f"{numbers[-1]}. Check 'split_rows_from'."
            )
        _assign(splits, np.isin(numbers, list(map(int, lines))), split, file, numbers)
    return splits


def concepts_of_classes(labels: pd.Series, file: Path) -> pd.DataFrame:
    """Each row's concepts, from a matrix with a row, or else a column, for each class."""
    classes = labels.unique().tolist()
    table = read_table(file, (), required=[_LABEL_HEADERS])
    key = table.find(*_LABEL_HEADERS) or table.headers[0]
    table.refuse(key, table.cells[key].map(name_key).duplicated(), "has a row already")
    matrix = table.cells.drop(columns=key).set_axis(table.filled(key))
    if not absent(classes, list(matrix.columns)):
        matrix = matrix.T
    names = [whole(name) for name in matrix.index]
    if lacking := absent([whole(name) for name in classes], names):
        raise InputError(f"{file} has no row for {listing(lacking)}; it has {listing(names)}.")
    rows = pd.Index(map(name_key, names)).get_indexer(labels.map(cell_key))
    return matrix.iloc[rows].set_axis(labels.index)


def _files_of_splits(files: Mapping[str, str]) -> list[tuple[str, Path]]:
    found = []
    for name, file in files.items():
        if (split := split_of(name)) is None:
            raise unknown_name("split", name, SPLITS)
        found.append((split, Path(file)))
    return found


def _entries(file: Path, header: str) -> list[str]:
    """One to a line; or a table's column, where the file has that header."""
    lines = [line.strip(' \t,;"') for line in read_text(file).splitlines()]
    lines = list(filter(None, lines))
    headers = [
        name_key(cell.strip(' "')) for line in lines[:1] for cell in re.split("[,;\t]", line)
    ]
    if header and name_key(header) in headers:
        table = read_table(file, (), required=[[header]])
        return table.filled(table.require(header)).tolist()
    return lines


def _assign(
    splits: np.ndarray, chosen: np.ndarray, split: str, file: Path, ids: np.ndarray
) -> None:
    if (twice := chosen & (splits != "")).any():
        raise InputError(
            f"{file} lists {listing(ids[twice], 3)}, and so does the file for {splits[twice][0]}. "
            "Put each on one side."
        )
    splits[chosen] = split
