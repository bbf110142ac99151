"""How a table's cells lead to the image files beside it, for the draft of a recipe."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from cbmlab.data.images.refs import IMAGE_SUFFIXES, ImageFile
from cbmlab.names import base_name, path_key
from cbmlab.readers.sources.listings import files_under, is_image_file

_MOST_FILES = 300_000
_SAMPLE = 200  # rows
_MASK = re.compile(
    r"(?i)(?<![a-z])(mask|roi|seg|segmentation|annotation|gt|groundtruth)s?(?![a-z])"
)


def find_patterns(
    cells: pd.DataFrame, headers: Sequence[str], chosen: str | None, root: Path
) -> list[tuple[str, str]]:
    """The columns and patterns that find most files, with those of masks last.

    `headers` are tried only if the column `chosen` finds none.
    """
    files = defaultdict(list)
    for path in islice(filter(is_image_file, files_under(root)), _MOST_FILES):
        for key in (path.name, path.stem):
            files[key].append(path.relative_to(root).as_posix())
    found = _found_by(cells[chosen], files, root) if chosen else {}
    for header in () if found else headers:
        found |= _found_by(cells[header], files, root)
    most = max(map(len, found.values()), default=0)
    best = [key for key, paths in found.items() if len(paths) == most]
    return sorted(best, key=lambda key: bool(_MASK.search(f"{key[0]} {min(found[key])}")))


def _found_by(
    column: pd.Series, files: Mapping[str, Sequence[str]], root: Path
) -> dict[tuple[str, str], set[str]]:
    """The files that each pattern finds from a sample of the rows."""
    if column.duplicated().any():
        return {}
    header = str(column.name)
    values = [path_key(cell) for cell in column.iloc[:: max(1, len(column) // _SAMPLE)] if cell]
    paths = [value for value in values if Path(value).suffix.lower() in IMAGE_SUFFIXES]
    existing = {path for path in paths if ImageFile(root / path).exists}
    if len(existing) > len(values) / 2:
        return {(header, f"{{{header}}}"): existing}
    names = list(map(base_name, values))
    names_differ = len(set(names)) == len(names)
    found = defaultdict(set)
    for value, name in zip(values, names, strict=True):
        for path in files.get(name, ()):
            if f"/{value}" in f"/{path}":
                found[header, path.replace(value, f"{{{header}}}")].add(path)
            elif names_differ:  # else several rows would get one file
                found[header, path.replace(name, f"{{{header}.name}}")].add(path)
    return dict(found)
