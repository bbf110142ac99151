"""Whether the folders at the top of DATA are its splits or its classes."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cbmlab.errors import listing, warn
from cbmlab.readers.sources.listings import holds_images, metadata_file, subfolders
from cbmlab.readers.sources.raw_data import unknown_split
from cbmlab.readers.split_names import is_only_split, split_of, splits_of


def split_folders(root: Path) -> dict[Path, str]:
    """Each folder that holds a split, with that split. Empty if they are the classes.

    A name alone cannot tell, since `train` and `test_tube` may be classes. What is inside does.
    """
    top = subfolders(root)
    named = {folder: split for folder in top if (split := split_of(folder.name))}
    if not named:
        return {}
    others = [folder for folder in top if folder not in named and holds_images(folder)]
    plain = {split for folder, split in named.items() if is_only_split(folder.name)}
    if others and len(plain) < 2 and not any(map(_contents, named)):
        return {}

    # Of `train` and `train_masks`, only the first is the split.
    counts = Counter(named.values())
    kept = {f: split for f, split in named.items() if counts[split] == 1 or is_only_split(f.name)}
    others += [folder for folder in named if folder not in kept and holds_images(folder)]
    contents = Counter(name for folder in kept for name in _contents(folder))
    is_divided = max(contents.values(), default=0) > 1
    unclear = [f.name for f in others if not is_divided or _contents(f) & contents.keys()]
    if unclear and (contents or not kept):
        raise unknown_split(root, unclear)
    if others:
        ignored = listing(folder.name for folder in others)
        warn(f"{root}: ignoring {ignored}, beside the train, val and test folders.")
    return {_unwrapped(folder): split for folder, split in kept.items()}


def are_splits(folders: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether the top folders of a table's paths are splits. A class folder holds one class."""
    is_named = pd.notna(splits_of(folders))
    mixes_classes = pd.Series(labels).groupby(list(folders)).nunique().max() > 1
    return bool(is_named.all() or (is_named.any() and mixes_classes))


def _contents(folder: Path) -> set[str]:
    """What splits have in common: their class folders' names, or a metadata file."""
    folder = _unwrapped(folder)
    names = {inner.name for inner in subfolders(folder)}
    return names | {"metadata"} if metadata_file(folder) else names


def _unwrapped(folder: Path) -> Path:
    """Unpacking an archive often gives `seg_train/seg_train`."""
    inner = folder / folder.name
    return inner if subfolders(folder) == [inner] and not metadata_file(folder) else folder
