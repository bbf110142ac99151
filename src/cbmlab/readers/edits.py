"""A table's column `edit_of`: the id of the row that each was edited from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data import arrays
from cbmlab.data.edits import EDIT_OF, Edits
from cbmlab.errors import InputError, counted, listing
from cbmlab.names import path_key
from cbmlab.readers.cells import MISSING, whole, yes_or_no
from cbmlab.readers.ids import IMAGE_COLUMNS, id_key
from cbmlab.tables.table import TextTable

_NO_ORIGINAL = MISSING | {"-1"}


def read_edits(table: TextTable, ids: Sequence[str] | None = None) -> Edits | None:
    """None without edits. A row is named by its `id`, its image, `ids`, or else its position."""
    if (header := table.find(EDIT_OF)) is None:
        return None
    named = table.cells[header].map(whole)
    is_given = ~named.str.lower().isin(_NO_ORIGINAL).to_numpy()
    if not is_given.any():
        return None
    values = named[is_given].unique().tolist()
    if len(named) > 2 and len(values) > 1 and yes_or_no(values) is not None:
        raise InputError(
            f"{table.path}: column '{header}' names the row that each was edited from, but holds "
            "yes and no. If it is a concept, rename it."
        )
    columns = filter(None, map(table.find, ("id", *IMAGE_COLUMNS)))
    choices = [table.cells[column].tolist() for column in columns]
    choices += [] if ids is None else [list(ids)]
    choices = choices or [[str(row) for row in range(len(table))]]
    places = max((_places(named, names) for names in choices), key=lambda p: (p >= 0).sum())
    is_lost = is_given & (places < 0)
    if is_lost.sum() == is_given.sum() and not named[is_lost].duplicated().any():
        raise InputError(
            f"{table.path}: column '{header}' has {listing(values, 3)}, and no row has such an id: "
            f"they are like {listing(choices[0], 3)}. Give the id of the row that each was edited "
            f"from, or rename the column 'meta:{header}'."
        )
    table.refuse(header, is_given & (places == len(table)), "is the id of several rows")
    places[is_lost] = len(table) + pd.factorize(named[is_lost].map(path_key))[0]
    edits = Edits.of(np.where(is_given, places, -1))
    problem = "leads round in a circle of edits. Leave the original's cell blank"
    table.refuse(header, edits.circular, problem)
    return edits


def edits_of_argument(given: Any, n: int) -> Edits | None:
    """From (n,) positions. -1, a missing value or its own position marks an original."""
    if given is None:
        return None
    meaning = f"the position, from 0 to {n - 1:,}, of the row that each was edited from, or -1"
    column = pd.Series(arrays.as_column(given, n, EDIT_OF), dtype=object)
    places = pd.to_numeric(column.where(column.notna(), -1), errors="coerce").to_numpy(float)
    is_flag = column.map(lambda value: isinstance(value, bool | np.bool_)).to_numpy(bool)
    if (is_wrong := is_flag | ~np.isin(places, np.arange(-1, n))).any():
        row = is_wrong.argmax()
        raise InputError(f"{EDIT_OF} is {meaning}. At row {row} it is '{column[row]}'.")
    edits = Edits.of(places.astype(int))
    if edits.circular.any():
        raise InputError(
            f"{EDIT_OF} leads round in a circle from row {edits.circular.argmax()}. Give -1 for "
            "the original."
        )
    return edits if (edits.originals >= 0).any() else None


def describe_edits(table: TextTable, edits: Edits | None) -> str:
    """How the column was read."""
    if edits is None:
        return "no row is an edit"
    is_edit = edits.originals >= 0
    originals = counted(len(set(edits.families[is_edit].tolist())), "original")
    reading = f"{counted(int(is_edit.sum()), 'edit')} of {originals}, with which they stay"
    named = table.optional(EDIT_OF).map(whole)
    own = [table.optional(column).map(whole) == named for column in ("id", *IMAGE_COLUMNS)]
    lost = named[~is_edit & ~named.str.lower().isin(_NO_ORIGINAL) & ~np.any(own, axis=0)]
    if lost.empty:
        return reading
    return f"{reading}; {len(lost):,} more lack theirs, such as '{lost.iloc[0]}', and make no pair"


def _places(named: pd.Series, ids: Sequence[str]) -> np.ndarray:
    """Each name's row: -1 for none, and the number of rows for several."""
    places = np.full(len(named), -1)
    for key in (lambda name: path_key(whole(name)), id_key):
        keys = pd.Series([key(name) for name in ids])
        rows = pd.Series(np.where(keys.duplicated(keep=False), len(ids), keys.index), keys)
        found = named.map(key).map(rows[~rows.index.duplicated()]).fillna(-1).to_numpy(dtype=int)
        places = np.where((places < 0) & (named != ""), found, places)
    return places
