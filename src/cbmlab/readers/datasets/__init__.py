"""The paper's three data sets and AwA2, as their authors publish them. cbmlab downloads none."""

import os
from collections.abc import Callable
from pathlib import Path

from cbmlab.data.dataset import Dataset
from cbmlab.readers.datasets import awa2, celeba, cub, shapes, shapes3d
from cbmlab.readers.datasets.layouts import ReadOptions

BUILT_IN = {"shapes": shapes.read, "shapes-pairs": shapes.read_pairs}
_SETS = (cub, celeba, shapes3d)


def reader_for(data: object) -> Callable[[Path, ReadOptions], Dataset] | None:
    """The reader of the data set that DATA names, or whose files it holds, if any."""
    if not isinstance(data, str | os.PathLike):
        return None
    if isinstance(data, str) and data in BUILT_IN:
        return BUILT_IN[data]
    return next((known.read for known in _SETS if known.is_at(Path(data))), None)


def where_to_get(path: Path) -> str | None:
    """Advice for a path that is named like one of the data sets."""
    names = [part.lower() for part in path.parts[-2:]][::-1]
    return next((k.ADVICE for name in names for k in (*_SETS, awa2) if k.NAME.search(name)), None)
