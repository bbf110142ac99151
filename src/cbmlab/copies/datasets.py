"""Noting a data set's copies, and keeping them on one side of a split that cbmlab drew."""

from dataclasses import replace

import numpy as np

from cbmlab.copies.pictures import same_pictures
from cbmlab.copies.vectors import same_features
from cbmlab.data.cases import in_cases_of
from cbmlab.data.dataset import Dataset
from cbmlab.data.features import FeatureRow
from cbmlab.data.images import StoredImage
from cbmlab.data.splits import extend_split
from cbmlab.errors import counted


def with_copies(data: Dataset) -> Dataset:
    """Only the cases that the drawn split divides are dealt again."""
    groups = _groups(data)
    firsts = np.unique(groups, return_index=True)[1][groups]
    repeats = np.flatnonzero(firsts != np.arange(len(data)))
    if not len(repeats):
        return data
    example = f"'{data.ids[repeats[0]]}' of '{data.ids[firsts[repeats[0]]]}'"
    reading = (
        f"copies: {counted(len(repeats), 'row')}, such as {example}. Each counts with its original"
    )
    copies = np.array(data.ids, dtype=object)[firsts]
    data = replace(data, copies=copies, readings=(*data.readings, reading))
    if data.drawn_split is None:
        return data
    sides = sum(in_cases_of(data.split == side, data.cases) for side in set(data.split))
    known = np.where(sides > 1, None, data.split)  # type: ignore[call-overload]
    split = extend_split(known, data.labels, data.cases, data.split_seed)
    return replace(data, split=split, drawn_split=split)


def _groups(data: Dataset) -> np.ndarray:
    vectors = [row.vector for row in data.images if isinstance(row, FeatureRow)]
    if vectors:
        return same_features(np.array(vectors), data.labels)
    if any(isinstance(image, StoredImage) for image in data.images):
        return same_pictures(data.images)
    return np.arange(len(data))  # rendered scenes, each from factors of its own
