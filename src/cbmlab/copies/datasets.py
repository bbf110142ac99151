"""Noting a data set's copies, and keeping them on one side of a split that cbmlab drew."""

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.cache import VectorCache
from cbmlab.copies.pictures import same_pictures
from cbmlab.copies.vectors import same_features
from cbmlab.data.cases import in_cases_of
from cbmlab.data.dataset import Dataset, content_hash
from cbmlab.data.features import FeatureRows
from cbmlab.data.images.loader import digests_of
from cbmlab.data.images.refs import ImageRef, StoredImage
from cbmlab.data.inputs import Images, Inputs
from cbmlab.data.splits import codes_of, extend_split
from cbmlab.errors import InputError, counted

_VERSION = 1  # of what is cached: raise it when other pictures would count as copies


def with_copies(data: Dataset) -> Dataset:
    """Only the cases that the drawn split divides are dealt again."""
    groups = _without_edits(find_copies(data.inputs, data), data)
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


def _without_edits(groups: np.ndarray, data: Dataset) -> np.ndarray:
    """An edit is much like its original, and is no copy of it unless it is the very same.

    A family's first row stays in the group, which so remains one case.
    """
    if data.edits is None or len(np.unique(groups)) == len(groups):
        return groups
    rows = pd.DataFrame({"group": groups, "family": data.edits.families})
    rows["digest"] = data.inputs.digests()
    is_first = rows["digest"] == rows.groupby(["group", "family"])["digest"].transform("first")
    return codes_of(np.where(is_first, groups, -1 - rows.groupby(list(rows)).ngroup()))


@singledispatch
def find_copies(inputs: Inputs[Any], data: Dataset) -> np.ndarray:
    """(n,) numbers from 0, which copies share. A kind with near copies registers its own way."""
    return codes_of(np.array(inputs.digests()))


@find_copies.register
def _copies_of_features(inputs: FeatureRows, data: Dataset) -> np.ndarray:
    return same_features(inputs.values, data.labels, data.ties.families)


@find_copies.register
def _copies_of_images(inputs: Images, data: Dataset) -> np.ndarray:
    if any(isinstance(image, StoredImage) for image in inputs):
        return _cached_pictures(inputs.images)
    return np.arange(len(inputs))  # rendered scenes, each from factors of its own


def _cached_pictures(images: Sequence[ImageRef]) -> np.ndarray:
    try:
        key = content_hash(digests_of(images))
    except InputError:  # a missing file, which is reported with the other unreadable images
        return same_pictures(images)
    cache = VectorCache({"input": "copies", "version": _VERSION})
    if (stored := cache.read_bytes([key]).get(key)) is not None:
        return np.frombuffer(stored, "<i4")
    groups = same_pictures(images)
    cache.write_bytes({key: groups.astype("<i4").tobytes()})
    return groups
