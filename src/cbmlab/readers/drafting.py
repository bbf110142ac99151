"""A first recipe for a table that cannot be read as it is. Here guesses are welcome, since the
user reads each one before it has any effect.
"""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data.images import IMAGE_SUFFIXES
from cbmlab.data.splits import SPLIT_SPELLINGS
from cbmlab.names import name_key, path_key
from cbmlab.readers.cells import MISSING, as_binary, yes_or_no
from cbmlab.readers.column_faults import Fault, excludes_rows, find_faults, is_named_id
from cbmlab.readers.columns import MOST_VALUES, ConceptColumn, concept_column
from cbmlab.readers.data_tables import column_roles
from cbmlab.readers.lists import SEPARATORS, plain_lists, split_cell
from cbmlab.readers.recipes import Recipe
from cbmlab.readers.reshaping import IMAGE_COLUMNS
from cbmlab.readers.sources import Source

_LABEL_WORDS = ("label", "class", "dx", "diagnos", "target", "categor", "species", "patholog")
_SUBJECT_WORDS = re.compile(r"(?i)patient|subject|lesion|case|person|participant|study")
_UNKNOWN = MISSING - {"", "none", "-"}
_MOST_FILES, _SAMPLE, _LEAST_CLASS, _WIDTH = 300_000, 200, 5, 96


class Draft:
    """`given` holds what the user has said already; of that, the draft keeps image and label."""

    def __init__(self, source: Source, given: Recipe, root: Path, needs_images: bool) -> None:
        self.table = source.table
        self.cells = source.table.cells
        self.lines: list[str] = []
        self._separators: dict[str, list[str]] = {}
        self._settled = set(column_roles(self.table))

        self._image(given, root if needs_images and source.images is None else None)
        labels = self._label(given)
        self._split()
        self._unknown()
        columns = self._lists()
        self._sort_out(columns, find_faults(columns, labels))

    def __str__(self) -> str:
        return "\n".join(self.lines)

    @property
    def _open(self) -> list[str]:
        return [header for header in self.table.headers if header not in self._settled]

    def _write(self, key: str, value: Any, comment: str = "") -> None:
        line = f"{key} = {json.dumps(value, ensure_ascii=False)}"
        if len(line) > _WIDTH and isinstance(value, list):
            rows = [""]
            for item in (json.dumps(item, ensure_ascii=False) for item in value):
                rows += [""] * (len(rows[-1]) + len(item) > _WIDTH - 6)
                rows[-1] += f" {item},"
            line = "\n".join([f"{key} = [", *(f" {row}" for row in rows if row), "]"])
        self.lines.append(f"{line}  # {comment}" if comment else line)

    def _image(self, given: Recipe, root: Path | None) -> None:
        usual = self.table.find(*IMAGE_COLUMNS)
        if root is None:
            self._settled.add(given.image or usual or self.table.find("id") or "")
            return
        files = defaultdict(list)
        for path in islice(_image_files(root), _MOST_FILES):
            name = path.rpartition("/")[2]
            for key in (name, name.rpartition(".")[0]):
                files[key].append(path)
        chosen = self.table.find(given.image or "") or usual
        found = [(h, *p) for h in [chosen] if h for p in self._patterns(h, files).most_common(1)]
        found = found or [
            (h, *p) for h in self._open for p in self._patterns(h, files).most_common(1)
        ]
        if not found:
            self._settled.add(chosen or "")
            hint = "no image was found beside the table: say where, or give --image-root"
            self._write("image", given.image or chosen or "FOLDER/{COLUMN}.jpg", hint)
            return
        header, pattern, _ = max(found, key=lambda each: each[2])
        self._settled.add(header)
        if pattern != f"{{{usual}}}":
            self._write("image", header if pattern == f"{{{header}}}" else pattern)

    def _patterns(self, header: str, files: dict[str, list[str]]) -> Counter[str]:
        """How often each way of making a path from the column finds a file."""
        patterns = Counter[str]()
        if self.cells[header].duplicated().any():
            return patterns
        for value in map(path_key, self.cells[header].iloc[:: max(1, len(self.cells) // _SAMPLE)]):
            name = value.rpartition("/")[2]
            for path in files.get(name, ()):
                part, field = (value, header) if value in path else (name, f"{header}.name")
                patterns[path.replace(part, f"{{{field}}}")] += 1
        return patterns

    def _label(self, given: Recipe) -> np.ndarray | None:
        named = [header for name in given.label if (header := self.table.find(name))]
        fitting = [h for h in self._open if 1 < self.cells[h].nunique() <= len(self.cells) / 2]
        by_name = [h for word in _LABEL_WORDS for h in fitting if word in name_key(h)]
        headers = named or [h for h in [self.table.find("label")] if h] or by_name[:1]
        comment = "" if named or not by_name[1:] else f"or {' or '.join(by_name[1:3])}"
        if not headers:
            headers = self._one_hot() or fitting[-1:] or ["COLUMN"]
            comment = "a guess: name the classes' column"
        self._settled.update(headers)
        if headers != [self.table.find("label")]:
            self._write("label", headers if headers[1:] else headers[0], comment)
        if headers[1:] or headers[0] not in self.cells:
            return None
        counts = self.cells[headers[0]].value_counts()
        rare = [name for name, count in counts.items() if count < _LEAST_CLASS or not name]
        if rare and len(counts) - len(rare) > 1:
            self._write("drop_classes", rare, f"blank, or of under {_LEAST_CLASS} rows")
            self.cells = self.cells[~self.cells[headers[0]].isin(rare)]
        return self.cells[headers[0]].to_numpy(dtype=object)

    def _one_hot(self) -> list[str]:
        """Neighbouring columns of which exactly one is marked in each row."""
        headers = self._open
        marked = [_marked(self.cells[header]) for header in headers]
        for start in range(len(headers)):
            total = np.zeros(len(self.cells))
            for end in range(start, len(headers)):
                total = total + marked[end]
                if not (total <= 1).all():
                    break
                if total.all() and end > start:
                    return headers[start : end + 1]
        return []

    def _split(self) -> None:
        for header in [] if self.table.find("split") else self._open:
            if set(map(str.lower, self.cells[header].unique())) <= SPLIT_SPELLINGS.keys():
                self._settled.add(header)
                return self._write("split", header)
        return None

    def _unknown(self) -> None:
        found = {cell for header in self._open for cell in self.cells[header].unique()}
        if words := sorted(cell for cell in found if cell.lower() in _UNKNOWN):
            self._write("unknown", words)
            self.cells = self.cells.mask(self.cells.isin(words), "")

    def _lists(self) -> list[ConceptColumn]:
        columns = []
        for header in self._open:
            cells = self.cells[header]
            values = [value for value in cells.unique() if value]
            marks = [
                m for m in SEPARATORS if any(re.search(rf"\D{re.escape(m)}", v) for v in values)
            ]
            if marks and plain_lists(values) is None:
                # As in "not smooth - rough&jagged", where a heading stands before the items.
                marks += [" - "] * any(" - " in value for value in values)
                lists = {value: split_cell(value, marks) for value in values}
                if len(set().union(*lists.values())) <= MOST_VALUES:
                    self._separators[header] = marks
                    cells = cells.map({"": "", **{v: json.dumps(lists[v]) for v in values}})
            columns.append(concept_column(header, cells))
        return columns

    def _sort_out(self, columns: Sequence[ConceptColumn], faults: dict[str, Fault]) -> None:
        kinds = {header: fault.kind for header, fault in faults.items()}
        for column in filter(excludes_rows, columns):
            yes = [value for value in column.distinct if yes_or_no([value]) == 1]
            if yes:
                self._write(f"drop.{_key(column.header)}", yes)
                kinds[column.header] = "id"
                self._settled.add(column.header)
        repeating = [h for h in kinds if h in self._open and self.cells[h].duplicated().any()]
        subjects = [h for h in repeating if is_named_id(h) and _SUBJECT_WORDS.search(h)]
        if subjects and not self.table.find("subject"):
            self._write("subject", subjects[0], "its rows stay on one side of the split")
            repeating.remove(subjects[0])
        if marks := [header for header in kinds if kinds[header] == "marks"]:
            self._write("marks", marks, "a blank is then a no")
        concepts = [c.header for c in columns if kinds.get(c.header) in (None, "marks", "stray")]
        for header in concepts:
            if header in self._separators:
                self._write(f"lists.{_key(header)}", self._separators[header])
        for column in (c for c in columns if kinds.get(c.header) == "stray"):
            for stray in (value for value in column.distinct if _is_stray(value, column)):
                self._write(f"replace.{_key(column.header)}.{_key(stray)}", "", "or what it means")
        if meta := [h for h in repeating if kinds[h] in ("measurements", "id", "label")]:
            self._write("meta", meta, "carried along, for --by")
        self._write("concepts", concepts, "keep what is seen; drop diagnoses and grades")


def _image_files(root: Path) -> Iterator[str]:
    for folder, inner, names in os.walk(root):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        home = Path(folder).relative_to(root)
        yield from (
            (home / name).as_posix()
            for name in names
            if Path(name).suffix.lower() in IMAGE_SUFFIXES
        )


def _marked(cells: pd.Series) -> np.ndarray:
    """NaN throughout for a column that is neither yes and no nor marks among blanks."""
    if (answers := as_binary(cells)) is not None:
        return answers == 1
    is_marks = cells.nunique() == 2 and (cells == "").any()
    return (cells != "").to_numpy() if is_marks else np.full(len(cells), np.nan)


def _is_stray(value: str, column: ConceptColumn) -> bool:
    is_zero_one = {"0", "1"} <= set(column.distinct)
    return value.startswith("#") or (is_zero_one and value not in ("0", "1"))


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)
