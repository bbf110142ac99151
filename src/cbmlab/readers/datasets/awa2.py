"""Animals with Attributes 2 (Xian et al., 2018), whose concepts are given for each class."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cbmlab.errors import InputError, listing, warn
from cbmlab.readers.datasets.layouts import check_has, damaged, pairs
from cbmlab.readers.sources.class_folders import class_folders_source
from cbmlab.readers.sources.raw_data import RawData
from cbmlab.tables.text_files import read_text

NAME = re.compile(r"awa_?2|animals_with_attributes")
ADVICE = (
    "Get AwA2-data.zip from https://cvml.ista.ac.at/AwA2/ and unpack it. The folder should hold "
    "JPEGImages/, classes.txt, predicates.txt and predicate-matrix-binary.txt."
)
_MATRIX = "predicate-matrix-binary.txt"


def is_at(path: Path) -> bool:
    return (_home(path) / _MATRIX).is_file()


def source(path: Path) -> RawData:
    root = _home(path)
    needed = ("JPEGImages", "classes.txt", "predicates.txt")
    check_has(root, needed, ADVICE)
    classes, concepts = ([name for _, name in pairs(root / file, ADVICE)] for file in needed[1:])
    rows = [line.split() for line in read_text(root / _MATRIX).splitlines() if line.strip()]
    is_whole = len(rows) == len(classes) and all(len(row) == len(concepts) for row in rows)
    if not is_whole or not {value for row in rows for value in row} <= {"0", "1"}:
        raise damaged(root / _MATRIX, "it doesn't have a 0 or 1 for each class and predicate")

    found = class_folders_source(root / "JPEGImages", {})
    cells = found.table.cells
    folders = set(cells["label"])
    if unknown := sorted(folders - set(classes)):
        raise InputError(f"{root / 'classes.txt'} lacks the folders {listing(unknown)}. {ADVICE}")
    if absent := [name for name in classes if name not in folders]:
        warn(f"{root} is a partial copy. It has no images of {listing(absent)}.")
    truth = pd.DataFrame(rows, classes, concepts).loc[cells["label"]].set_axis(cells.index)
    cells = pd.concat([cells.assign(label=cells["label"].str.replace("+", " ")), truth], axis=1)
    note = "AwA2; concepts are the same within a class, and its zero-shot split is not used"
    table = replace(found.table, path=path, cells=cells, notes=(note,))
    return replace(found, table=table, per_class_columns=tuple(concepts))


def _home(path: Path) -> Path:
    inner = path / "Animals_with_Attributes2"
    return inner if inner.is_dir() else path
