"""A draft recipe for a table that cannot be read as it is. It may guess: the user reviews it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.errors import counted
from cbmlab.names import name_key
from cbmlab.readers.cells import SURELY_UNKNOWN, as_binary, where_minus_one_is_not_no, whole
from cbmlab.readers.concepts.amounts import likely_kind
from cbmlab.readers.concepts.column_faults import ColumnFault, find_column_faults, is_named_id
from cbmlab.readers.concepts.column_questions import excluding_values, question_about
from cbmlab.readers.concepts.columns import MOST_VALUES, ConceptColumn, concept_column
from cbmlab.readers.concepts.lists import SEPARATORS, plain_lists, split_cell
from cbmlab.readers.concepts.vectors import with_vectors_spread
from cbmlab.readers.data_tables import column_roles
from cbmlab.readers.ids import IMAGE_COLUMNS
from cbmlab.readers.recipes.image_patterns import find_patterns
from cbmlab.readers.recipes.recipe import Recipe
from cbmlab.readers.sources.raw_data import RawData
from cbmlab.readers.split_names import is_split_column
from cbmlab.readers.subjects import repeating_identifiers

_LABEL_WORDS = (
    "label",
    "class",
    "dx",
    "diagnos",
    "target",
    "categor",
    "species",
    "patholog",
    "stars",
)
_ENDS_AS_LABEL = re.compile(rf"({'|'.join(_LABEL_WORDS)})[a-z]*[^a-z]*$")
_NAMES_A_READER = re.compile(r"(rater|reader|radiologist|annotator|observer|grader)[ _]?(id)?")
_LEAST_CLASS = 5
_LEAST_TICKED = 0.9  # of the rows, by one-hot columns
_WIDTH = 96
_LEAST_SPACES = 3  # in a typical cell of free text


class Draft:
    """`given` holds what the user has said already; of that, the draft keeps image and label."""

    def __init__(self, source: RawData, given: Recipe, root: Path, needs_images: bool) -> None:
        self.table, _ = with_vectors_spread(source.table, but=given.label)
        self.cells = self.table.cells
        self.lines: list[str] = []
        self._separators: dict[str, list[str]] = {}
        self._settled = set(column_roles(self.table))

        self._has_raters = self._rater()
        self._image(given, root if needs_images and source.images is None else None)
        labels = self._label(given)
        self._split()
        self._subject(labels)
        self._unknown()
        self._amounts()
        columns = self._lists()
        self._sort_out(columns, find_column_faults(columns, labels))

    def __str__(self) -> str:
        return "\n".join(self.lines)

    @property
    def _open(self) -> list[str]:
        return [header for header in self.table.headers if header not in self._settled]

    def _write(self, key: str, value: Any, comment: str = "") -> None:
        line = f"{key} = {_toml(value)}"
        if len(line) > _WIDTH and isinstance(value, list):
            rows = [""]
            for item in map(_toml, value):
                rows += [""] * (len(rows[-1]) + len(item) > _WIDTH - 6)
                rows[-1] += f" {item},"
            line = "\n".join([f"{key} = [", *(f" {row}" for row in rows if row), "]"])
        self.lines.append(f"{line}  # {comment}" if comment else line)

    def _image(self, given: Recipe, root: Path | None) -> None:
        usual = self.table.find(*IMAGE_COLUMNS)
        if not (usual or given.image) and (text := self.table.find(given.text or "text")):
            self._settled |= {text, self.table.find("id") or ""}
            return
        if root is None:
            self._settled.add(given.image or usual or self.table.find("id") or "")
            return
        chosen = self.table.find(given.image or "") or usual
        cells = self.cells.drop_duplicates(chosen) if self._has_raters and chosen else self.cells
        found = find_patterns(cells, self._open, chosen, root)
        if not found and not chosen and (text := self._wordiest()):
            self._settled |= {text, self.table.find("id") or ""}
            self._write("text", text, "a guess: name the column that the model is to read")
            return
        if not found:
            self._settled.add(chosen or "")
            hint = "no image was found beside the table: say where, or give --image-root"
            self._write("image", given.image or chosen or "FOLDER/{COLUMN}.jpg", hint)
            return
        self._settled.add(found[0][0])
        best, *others = (h if pattern == f"{{{h}}}" else pattern for h, pattern in found)
        if best != usual:
            self._write("image", best, _alternatives(others))

    def _wordiest(self) -> str | None:
        """The column that looks most like free text, if any does."""
        varied = [h for h in self._open if 2 * self.cells[h].nunique() > len(self.cells)]
        spaces = {header: self.cells[header].str.count(" ").median() for header in varied}
        best = max(spaces, key=spaces.__getitem__, default=None)
        return best if best and spaces[best] >= _LEAST_SPACES else None

    def _rater(self) -> bool:
        named = [header for header in self._open if _NAMES_A_READER.fullmatch(name_key(header))]
        if named and not self.table.find("rater"):
            self._settled.add(named[0])
            self._write("rater", named[0], "each image has a row for each reader")
        return bool(named or self.table.find("rater"))

    def _label(self, given: Recipe) -> np.ndarray | None:
        headers = [header for name in given.label or ["label"] if (header := self.table.find(name))]
        comment = ""
        if not headers:
            headers, comment = self._guess_label()
        self._settled.update(headers)
        if headers != [self.table.find("label")]:
            self._write("label", headers if headers[1:] else headers[0], comment)
        if headers[1:]:
            ticks = np.array([_ticked(self.cells[header]) for header in headers])
            if unticked := int((ticks.sum(axis=0) == 0).sum()):
                self._write("drop_classes", [""], f"{counted(unticked, 'row')} with no mark")
            return None
        if headers[0] not in self.cells:
            return None
        labels = self.cells[headers[0]]
        if kind := likely_kind(labels.unique()):
            self._write("target", kind.name, "leave this out if they are unordered classes")
            if blanks := int((labels == "").sum()):
                self._write("drop_classes", [""], f"{counted(blanks, 'row')} with no label")
            return None
        if dropped := _classless(labels):
            gone = labels.isin(dropped)
            share = f"{gone.sum():,} of {counted(len(labels), 'row')}"
            self._write("drop_classes", dropped, f"blank, or of under {_LEAST_CLASS} rows: {share}")
            self.cells = self.cells[~gone]
        return self.cells[headers[0]].to_numpy(dtype=object)

    def _guess_label(self) -> tuple[list[str], str]:
        """The classes' columns, and a comment. Most rows must have a class in them."""
        fitting = [h for h in self._open if 1 < self.cells[h].nunique() <= len(self.cells) / 2]
        fitting += [
            h for h in self._open[-1:] if h not in fitting and likely_kind(self.cells[h].unique())
        ]
        shares = {header: _share_with_class(self.cells[header]) for header in fitting}
        by_name = {h: None for word in _LABEL_WORDS for h in fitting if word in name_key(h)}
        full = [header for header in by_name if shares[header] > 0.5]
        # "diagnosis" comes before "diagnosis_method", and then the fuller before the emptier.
        full.sort(key=lambda h: (not _ENDS_AS_LABEL.search(name_key(h)), shares[h] < 0.9))
        if full:
            return full[:1], _alternatives(full[1:])
        guess = self._one_hot()
        if by_name and not guess:
            return ["COLUMN"], f"name the classes' column: most rows have none in {list(by_name)}"
        guess = guess or [header for header in fitting if shares[header] > 0.5][-1:]
        return guess or ["COLUMN"], "a guess: name the classes' column"

    def _one_hot(self) -> list[str]:
        """Neighbouring columns of which exactly one is ticked in each row, or nearly each."""
        headers = self._open
        ticked = [_ticked(self.cells[header]) for header in headers]
        best: list[str] = []
        most = _LEAST_TICKED
        for start in range(len(headers)):
            total = np.zeros(len(self.cells))
            for end in range(start, len(headers)):
                total = total + ticked[end]
                if not (total <= 1).all():
                    break
                if total.mean() > most and end > start:
                    best = headers[start : end + 1]
                    most = total.mean()
        return best

    def _split(self) -> None:
        for header in [] if self.table.find("split") else self._open:
            if is_split_column(self.cells[header]):
                self._settled.add(header)
                return self._write("split", header)
        return None

    def _subject(self, labels: np.ndarray | None) -> None:
        if self.table.find("subject"):
            return
        kinds = repeating_identifiers(self.cells[self._open], labels)
        certain = [header for header, kind in kinds.items() if kind != "unclear"]
        self._settled.update(certain or list(kinds)[:1])
        if certain[1:]:  # which `subject` cannot say
            self.lines.append(f"# Rows that share one of {certain} stay on one side of the split.")
        elif certain:
            self._write("subject", certain[0], "its rows stay on one side of the split")
        elif kinds:
            self._write("subject", next(iter(kinds)), 'a guess: "" if all rows are independent')

    def _unknown(self) -> None:
        found = {cell for header in self._open for cell in self.cells[header].unique()}
        words = sorted(cell for cell in found if cell.lower() in SURELY_UNKNOWN)
        if mixed := where_minus_one_is_not_no(self.cells):
            words += sorted(cell for cell in found if whole(cell) == "-1")
        if words:
            self._write("unknown", words, f"-1 stands beside 0 in {mixed!r}" if mixed else "")
            self.cells = self.cells.mask(self.cells.isin(words), "")

    def _amounts(self) -> None:
        kinds = {h: likely_kind(self.cells[h].unique()) for h in self._open if not is_named_id(h)}
        for key, name, comment in (
            ("grades", "grade", "move any that has no order to groups"),
            ("numbers", "number", "or measured, if it is known at prediction; or meta"),
        ):
            if headers := [header for header, kind in kinds.items() if kind and kind.name == name]:
                self._settled.update(headers)
                self._write(key, headers, comment)

    def _lists(self) -> list[ConceptColumn]:
        columns = []
        for header in self._open:
            cells = self.cells[header]
            values = [value for value in cells.unique() if value]
            separators = [
                m for m in SEPARATORS if any(re.search(rf"\D{re.escape(m)}", v) for v in values)
            ]
            if separators and plain_lists(values) is None:
                # As in "not smooth - rough&jagged", where a heading stands before the items.
                separators += [" - "] * any(" - " in value for value in values)
                lists = {value: split_cell(value, separators) for value in values}
                if len(set().union(*lists.values())) <= MOST_VALUES:
                    self._separators[header] = separators
                    cells = cells.map({"": "", **{v: json.dumps(lists[v]) for v in values}})
            columns.append(concept_column(header, cells))
        return columns

    def _sort_out(self, columns: Sequence[ConceptColumn], faults: dict[str, ColumnFault]) -> None:
        kinds = {header: fault.kind for header, fault in faults.items()}
        for column in columns:
            if yes := excluding_values(column):
                self._write(f"drop.{_key(column.header)}", yes)
                kinds[column.header] = "id"
                self._settled.add(column.header)
        repeating = [h for h in kinds if h in self._open and self.cells[h].duplicated().any()]
        if ticked := [header for header in kinds if kinds[header] == "ticks"]:
            self._write("marks", ticked, "a blank is then a no")
        concepts = [c.header for c in columns if kinds.get(c.header) in (None, "ticks", "stray")]
        groups = []
        for column in (c for c in columns if kinds.get(c.header) in (None, "ticks")):
            question = question_about(column)
            separators = self._separators.get(column.header, [])
            if question and question.separator:
                separators = [*separators, question.separator]
            elif question:
                groups.append(column.header)
            if separators:
                self._write(f"lists.{_key(column.header)}", separators)
        if groups:
            self._write("groups", groups, "unless a value of theirs means unknown, or is misspelt")
        for column in (c for c in columns if kinds.get(c.header) == "stray"):
            for stray in (value for value in column.distinct if _is_stray(value, column)):
                self._write(f"replace.{_key(column.header)}.{_key(stray)}", "", "or what it means")
        if meta := [h for h in repeating if kinds[h] in ("measurements", "id", "label")]:
            self._write("meta", meta, "carried along, for --by")
        self._write("concepts", concepts, "keep what is seen; drop diagnoses")


def _toml(value: Any) -> str:
    """For text and lists of text, TOML is written as JSON is."""
    return json.dumps(value, ensure_ascii=False)


def _alternatives(names: Sequence[str]) -> str:
    return " ".join(f"or {_toml(name)}" for name in names[:2])


def _classless(cells: pd.Series) -> list[str]:
    """The values that would make no class: blanks, and the rare."""
    counts = cells.value_counts()
    rare = [name for name, count in counts.items() if count < _LEAST_CLASS or not name]
    return rare if len(counts) - len(rare) > 1 else [name for name in rare if not name]


def _share_with_class(cells: pd.Series) -> float:
    if likely_kind(cells.unique()):
        return float((cells != "").mean())
    return float((~cells.isin(_classless(cells)) & ~cells.str.lower().isin(SURELY_UNKNOWN)).mean())


def _ticked(cells: pd.Series) -> np.ndarray:
    """NaN throughout for a column that is neither yes and no nor ticks among blanks."""
    if (answers := as_binary(cells)) is not None:
        return answers == 1
    is_ticks = cells.nunique() == 2 and (cells == "").any()
    return (cells != "").to_numpy() if is_ticks else np.full(len(cells), np.nan)


def _is_stray(value: str, column: ConceptColumn) -> bool:
    is_zero_one = {"0", "1"} <= set(column.distinct)
    return value.startswith("#") or (is_zero_one and value not in ("0", "1"))


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)
