"""An expert's answers, and the sheets that they come on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.data.cells import MISSING, read_binary, whole
from cbmlab.data.columns import read_column
from cbmlab.data.concept_lists import ListedConcept
from cbmlab.data.data_tables import IMAGE_COLUMNS, column_roles
from cbmlab.data.dataset import Dataset
from cbmlab.data.names import name_key, path_key
from cbmlab.data.tables import Table, read_table
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.errors import InputError, listing, warn

CANNOT_TELL = "?"
_KEYS = (*IMAGE_COLUMNS, "id")
_TAKEN = (*_KEYS, "label", "split", "subject")


@dataclass(frozen=True, eq=False)
class Answers:
    """The images that someone has looked at, in the order of the answers. One may repeat."""

    source: str
    rows: np.ndarray  # (n,) of the data set
    values: np.ndarray  # (n, k): 0, 1 or NaN

    def spread_over(self, n_rows: int) -> np.ndarray:
        labels = np.full((n_rows, self.values.shape[1]), np.nan)
        labels[self.rows] = self.values
        return labels

    def as_table(self, data: Dataset) -> pd.DataFrame:
        """An image with no answer at all is marked, so that it counts as seen."""
        marks = np.where(
            np.isnan(self.values), "", np.nan_to_num(self.values).astype(int).astype(str)
        )
        marks[np.isnan(self.values).all(axis=1)] = CANNOT_TELL
        table = pd.DataFrame(marks, columns=headers_of(data.vocabulary))
        table.insert(0, "image", [data.ids[row] for row in self.rows])
        return table


def headers_of(vocabulary: Vocabulary) -> list[str]:
    return [f"true:{name}" if name_key(name) in _TAKEN else name for name in vocabulary.names]


def questions_of(vocabulary: Vocabulary) -> dict[str, list[int]]:
    """The concepts that each question settles: a whole exclusive group, or one alone."""
    groups = {
        members[0]: (name, members) for name, members in vocabulary.groups.items() if members[1:]
    }
    grouped = {column for _, members in groups.values() for column in members}
    return dict(
        groups.get(j, (name, [j]))
        for j, name in enumerate(vocabulary.names)
        if j in groups or j not in grouped
    )


def read_answers(
    path: Path, data: Dataset, listed: Sequence[ListedConcept] = (), *, is_record: bool = False
) -> Answers:
    """A sheet, or rows of a DATA table. A record of earlier rounds must fit the data exactly."""
    table = read_table(path, (*_KEYS, "true:", *data.vocabulary.names))
    key = table.require(*_KEYS, advice="Name each image as DATA does.")
    values, used = _values(table, data.vocabulary, listed)
    ids = table.filled(key)
    rows = pd.Index(map(path_key, data.ids)).get_indexer([path_key(name) for name in ids])
    seen = ~np.isnan(values).all(axis=1) | (table.cells[used] == CANNOT_TELL).any(axis=1).to_numpy()
    known = {key, table.find("label"), *used, *column_roles(table)}
    unused = [header for header in table.headers if header not in known]
    for strays, what, all_are in (
        (unused, "the columns {}, which are no concepts", not used),
        (ids[seen & (rows < 0)].tolist(), "answers for {}, which are no images", (rows < 0).all()),
    ):
        message = f"{path} has {what.format(listing(strays, 3))} of {data.source}."
        if strays and (is_record or all_are):
            raise InputError(
                f"{message} Use the DATA, --concepts and --limit that it was made with."
            )
        if strays:
            warn(f"{message} They are not used.")

    values = values[kept := seen & (rows >= 0)]
    if np.isnan(values).any() and (values == 1).any() and not (values == 0).any():
        warn(
            f"{path} has only yes among blanks. Outside a group, blank is unknown: write 0 for no."
        )
    return Answers(path.name, rows[kept], values)


def _values(
    table: Table, vocabulary: Vocabulary, listed: Sequence[ListedConcept]
) -> tuple[np.ndarray, list[str]]:
    """From a concept's own column; else from the column that DATA has it in, or its group's."""
    values, used = np.full((len(table), len(vocabulary)), np.nan), dict[str, None]()
    sources = {name_key(entry.concept.name): entry for entry in listed if entry.values}
    for j, (concept, own) in enumerate(zip(vocabulary, headers_of(vocabulary), strict=True)):
        entry = sources.get(name_key(concept.name))
        if header := table.find(own, f"true:{concept.name}"):
            values[:, j] = read_binary(table, header)
        elif entry and entry.column and (header := table.find(entry.column)):
            values[:, j] = read_column(table, header).is_any_of(entry.values)
            values[table.cells[header] == CANNOT_TELL, j] = np.nan
        elif concept.group and (header := table.find(concept.group)):
            values[:, j] = _choices(table, header, vocabulary, concept.name)
        if header:
            used[header] = None
    return values, list(used)


def _choices(table: Table, header: str, vocabulary: Vocabulary, name: str) -> np.ndarray:
    """A cell names a member of the group, in full or by what follows the colon."""
    members = [c.name for c in vocabulary if c.group and name_key(c.group) == name_key(header)]
    spellings = {
        name_key(s): member for member in members for s in (member.partition(":")[2], member)
    }
    cells = table.cells[header].map(whole).map(name_key)
    chosen = cells.map({spelling: member for spelling, member in spellings.items() if spelling})
    table.refuse(header, chosen.isna() & ~cells.isin(MISSING), f"is none of {listing(members, 20)}")
    return np.where(chosen.isna(), np.nan, chosen == name)
