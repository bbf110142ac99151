"""Per-class concept lists, which the label-aware protocol holds an annotator to."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from cbmlab.errors import InputError, listing, warn
from cbmlab.names import absent, name_key
from cbmlab.readers.cells import read_binary, read_classes
from cbmlab.readers.concepts.concept_lists import split_items
from cbmlab.storage import PathLike
from cbmlab.tables.table import read_table

ClassConcepts = PathLike | Mapping[str, Collection[str]]


def concepts_by_class(
    source: ClassConcepts, classes: Sequence[str], names: Sequence[str]
) -> dict[str, np.ndarray]:
    """For each class, a mask over `names` of the concepts that are listed for it."""
    given = source if isinstance(source, Mapping) else _read(Path(source))
    origin = "class_concepts" if isinstance(source, Mapping) else source
    listed = {name_key(str(label)): set(map(name_key, given[label])) for label in given}
    if lacking := absent(classes, list(listed)):
        raise InputError(f"{origin} has no list for the classes {listing(lacking)}.")
    if never := absent(names, [name for label in given for name in given[label]]):
        if len(never) == len(names):
            raise InputError(f"{origin} lists none of the concepts {listing(names)}.")
        warn(f"{origin} lists {listing(never)} for no class, so every image gets a no.")
    return {
        label: np.array([name_key(name) in listed[name_key(label)] for name in names])
        for label in classes
    }


def _read(path: Path) -> dict[str, list[str]]:
    """A row for each concept (`name`, `classes`), or for each class (`label`, 0/1 columns)."""
    table = read_table(path, ("name", "classes", "label"))
    lists = dict[str, list[str]]()
    if header := table.find("classes"):
        names = table.filled(table.require("name"))
        for name, cell in zip(names, table.cells[header], strict=True):
            for label in split_items(cell):
                lists.setdefault(label, []).append(name)
        return lists
    advice = "Give a row for each class with 0/1 concept columns, or 'name' and 'classes' columns."
    header = table.require("label", advice=advice)
    labels = read_classes(table, header)
    table.refuse(header, table.cells[header].duplicated(), "has a row already")
    listed = {name: read_binary(table, name) == 1 for name in table.headers if name != header}
    return {label: [n for n in listed if listed[n][row]] for row, label in enumerate(labels)}
