"""An expert's answers, and the sheets that they come on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.data.dataset import Dataset
from cbmlab.data.image_codes import rows_by_name
from cbmlab.data.ratings import by_reader, mean_rating
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.errors import InputError, listing, warn
from cbmlab.names import absent, name_key, path_key
from cbmlab.readers.cells import MISSING, cell_key, read_binary, read_numbers, whole
from cbmlab.readers.concepts.columns import read_column
from cbmlab.readers.concepts.concept_lists import ListedConcept
from cbmlab.readers.data_tables import column_roles
from cbmlab.readers.ids import IMAGE_COLUMNS
from cbmlab.report.questions import questions_of
from cbmlab.tables.table import TextTable, is_index_header, read_table

CANNOT_TELL = "?"
_FEWEST_BLANKS_AMONG_TICKS = 3  # fewer are taken for questions that were skipped
_KEYS = (*IMAGE_COLUMNS, "id")
_TAKEN = re.compile(
    "|".join((*_KEYS, "label", "split", "subject", "rater", "edit_of", "(meta|true):.*"))
)


@dataclass(frozen=True, eq=False)
class Answers:
    """The images that someone has looked at, in the order of the answers. One may repeat."""

    source: str
    rows: np.ndarray  # (n,) of the data set
    values: np.ndarray  # (n, k): 0, 1, an amount, or NaN
    unsure: np.ndarray  # (n, k) mask of the NaNs that are "can't tell", and not blank
    raters: np.ndarray  # (n,) names; blank for the one expert that most repairs have

    @classmethod
    def certain(cls, source: str, rows: np.ndarray, values: np.ndarray) -> "Answers":
        unsure = np.zeros(values.shape, dtype=bool)
        return cls(source, rows, values, unsure, np.full(len(rows), "", dtype=object))

    def take(self, kept: np.ndarray) -> "Answers":
        parts = self.rows, self.values, self.unsure, self.raters
        return Answers(self.source, *(part[kept] for part in parts))

    def ratings(self, n_rows: int) -> np.ndarray:
        """(n_rows, readers, k)."""
        return by_reader(self.values, self.rows, self.raters, n_rows)

    def spread_over(self, n_rows: int) -> np.ndarray:
        """(n_rows, k): the readers' mean."""
        return mean_rating(self.ratings(n_rows))

    def as_table(self, data: Dataset) -> pd.DataFrame:
        marks = np.where(np.isnan(self.values), "", np.char.mod("%.12g", self.values))
        marks[self.unsure] = CANNOT_TELL
        table = pd.DataFrame(marks, columns=headers_of(data.vocabulary))
        table.insert(0, "image", [data.ids[row] for row in self.rows])
        if any(self.raters):
            table.insert(1, "rater", self.raters)
        return table


def headers_of(vocabulary: Vocabulary) -> list[str]:
    return [
        f"true:{name}" if _TAKEN.fullmatch(name_key(name)) or is_index_header(name) else name
        for name in vocabulary.names
    ]


def read_answers(
    path: Path, data: Dataset, listed: Sequence[ListedConcept] = (), *, is_record: bool = False
) -> Answers:
    """A sheet, or rows of a DATA table. A record of earlier rounds must fit the data exactly."""
    table = read_table(path, ("true:", *data.vocabulary.names), required=[_KEYS])
    if table.find("region") and table.find("visible") and absent(["region"], data.vocabulary.names):
        raise InputError(f"{path} holds marks, not answers. Give it with --regions.")
    key = table.require(*_KEYS, advice="Name each image as the sheet or DATA does.")
    values, unsure, used = _values(table, data.vocabulary, listed)
    ids = table.filled(key)
    row_of = rows_by_name(data.ids)
    rows = np.array([row_of.get(path_key(name), -1) for name in ids], dtype=int)
    seen = ~np.isnan(values).all(axis=1) | unsure.any(axis=1)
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

    raters = table.optional("rater").map(cell_key).to_numpy(dtype=object)
    answers = Answers(path.name, rows, values, unsure, raters).take(seen & (rows >= 0))
    if not is_record:
        _check_not_ticked(answers, data.vocabulary, path)
    return answers


def _check_not_ticked(answers: Answers, vocabulary: Vocabulary, path: Path) -> None:
    """If blank was meant as no, a model would learn that these concepts are always there."""
    asked = questions_of(vocabulary)
    lone = [q.columns[0] for q in asked if len(q.columns) == 1 and q.amount is None]
    values = answers.values[:, lone]
    has_blanks = np.isnan(values).sum(axis=0) >= _FEWEST_BLANKS_AMONG_TICKS
    ticked = np.compress(has_blanks & (values == 1).any(axis=0), lone)
    if len(ticked) and not (values == 0).any() and not answers.unsure[:, lone].any():
        raise InputError(
            f"{path} has only yes among blanks for {listing(vocabulary.take(ticked).names, 3)}. "
            f"Write 0 where a blank means no, and {CANNOT_TELL} where it means unknown."
        )


def _values(
    table: TextTable, vocabulary: Vocabulary, listed: Sequence[ListedConcept]
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """From a concept's own column; else from the column that DATA has it in, or its group's."""
    values = np.full((len(table), len(vocabulary)), np.nan)
    unsure = np.zeros(values.shape, dtype=bool)
    used = dict[str, None]()
    sources = {name_key(entry.concept.name): entry for entry in listed if entry.values}
    columns = {entry.concept.name: [entry.column] for entry in listed if entry.column}
    for j, (concept, own) in enumerate(zip(vocabulary, headers_of(vocabulary), strict=True)):
        entry = sources.get(name_key(concept.name))
        if concept.kind.is_ordered:
            if header := table.find(own, f"true:{concept.name}", *columns.get(concept.name, ())):
                values[:, j] = read_numbers(table, [header])[:, 0]
                is_wrong = ~concept.kind.admits(values[:, j])
                table.refuse(header, is_wrong, f"is not {concept.kind.values_in_words}")
        elif header := table.find(own, f"true:{concept.name}"):
            values[:, j] = read_binary(table, header)
        elif entry and entry.column and (header := table.find(entry.column)):
            named = [value for e in listed if e.column == entry.column for value in e.values]
            values[:, j] = read_column(table, header, named).is_any_of(entry.values)
            values[table.cells[header] == CANNOT_TELL, j] = np.nan
        elif concept.group and (header := table.find(concept.group)):
            values[:, j] = _choices(table, header, vocabulary, concept.name)
        if header:
            used[header] = None
            unsure[:, j] = table.cells[header] == CANNOT_TELL
    return values, unsure, list(used)


def _choices(table: TextTable, header: str, vocabulary: Vocabulary, name: str) -> np.ndarray:
    """A cell names a member of the group, in full or by what follows the colon."""
    members = [c.name for c in vocabulary if c.group and name_key(c.group) == name_key(header)]
    spellings = {
        name_key(s): member for member in members for s in (member.partition(":")[2], member)
    }
    cells = table.cells[header].map(whole).map(name_key)
    chosen = cells.map({spelling: member for spelling, member in spellings.items() if spelling})
    table.refuse(header, chosen.isna() & ~cells.isin(MISSING), f"is none of {listing(members, 20)}")
    return np.where(chosen.isna(), np.nan, chosen == name)
