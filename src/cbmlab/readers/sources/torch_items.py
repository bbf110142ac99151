"""A torch data set's items as columns: (image, label), with any concepts beside them, or dicts."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from operator import getitem
from typing import Any

import numpy as np

from cbmlab.console import progress
from cbmlab.data.arrays import to_numpy
from cbmlab.data.images.held import HeldImage, is_image
from cbmlab.errors import InputError, warn
from cbmlab.limits import check_size
from cbmlab.names import check_unique, find_name, told_apart
from cbmlab.readers.sources.arrow import ImageColumn

_CONCEPTS = "concept"
_MOST_CLASSES_CHECKED = 20

Place = tuple[Any, ...]  # the keys or positions that lead to a part of an item


def columns_of_items(
    data: Any, image_names: Sequence[str]
) -> tuple[dict[str, list[Any]], ImageColumn | None]:
    """No image is kept. Where the data set lists its `targets`, hardly any is read."""
    if not len(data):
        raise InputError("The data set is empty.")
    check_size("The data set", rows=len(data))
    first = data[0]
    places = _places(first, image_names)
    header = find_name(image_names, list(places))
    held = None
    if header is not None and is_image(_part(first, places[header])):
        held = ImageColumn(header, len(data), partial(_part_of_row, data, places.pop(header)))
        _warn_of_augmentation(held)
    columns = _listed_targets(data, places) or _gathered(data, places)

    if (label := find_name(["label"], list(columns))) is not None:
        columns[label] = _with_names(list(map(_unboxed, columns[label])), _classes(data))
    names = [name for name in getattr(_whole(data), "concept_names", ()) if name]
    check_unique(map(str, names), "concept name")
    vectors = [key for key, cells in columns.items() if np.shape(cells[0]) == (len(names),)]
    if names and len(vectors) == 1:
        if clashes := set(names) & set(columns) - set(vectors):
            raise InputError(f"A concept cannot be called '{min(clashes)}'. Rename it.")
        by_concept = map(list, zip(*columns.pop(vectors[0]), strict=True))
        columns |= zip(names, by_concept, strict=True)
    return columns, held


def _whole(data: Any) -> Any:
    while hasattr(data, "indices") and hasattr(data, "dataset"):  # a Subset
        data = data.dataset
    return data


def _classes(data: Any) -> dict[int, str]:
    """The classes' names by their numbers, as far as the data set gives them."""
    whole = _whole(data)
    if isinstance(getattr(whole, "datasets", None), list):  # a ConcatDataset
        first, *rest = map(_classes, whole.datasets)
        if any(first and other and other != first for other in rest):
            raise InputError(
                "The parts of the data set number their classes differently. Give them the same "
                "`classes`, or let each item hold its class's name."
            )
        return first if all(rest) else {}
    given = getattr(whole, "classes", ())
    if not isinstance(given, Mapping):
        given = dict(enumerate(given))
    elif all(isinstance(name, str) for name in given):
        given = {number: name for name, number in given.items()}
    # torchvision's ImageNet has a tuple of synonyms for each.
    names = [str(name[0] if isinstance(name, tuple) else name) for name in given.values()]
    return dict(zip(given, told_apart(names), strict=True))


def _with_names(labels: list[Any], classes: Mapping[int, str]) -> list[Any]:
    are_numbers = all(isinstance(label, int | float) and label in classes for label in labels)
    return [classes[label] for label in labels] if are_numbers else labels


def _unboxed(label: Any) -> Any:
    """MedMNIST gives each label as an array of one."""
    return label[0] if isinstance(label, list) and len(label) == 1 else label


def _places(item: Any, image_names: Sequence[str]) -> dict[str, Place]:
    """Where in an item each column is."""
    if isinstance(item, Mapping):
        return {str(key): (key,) for key in item}
    image, *rest = item if isinstance(item, list | tuple) and item else [None]
    if is_image(image) or isinstance(image, str | os.PathLike):
        places: dict[str, Place] = {image_names[0]: (0,)}
        if len(rest) == 1 and isinstance(rest[0], Mapping):
            return {str(key): (1, key) for key in rest[0]} | places
        shapes = dict(_shapes(rest, start=1))
        labels = [place for place, shape in shapes.items() if shape == ()]
        labels = labels or [place for place, shape in shapes.items() if shape == (1,)]
        vectors = [p for p, shape in shapes.items() if p not in labels and len(shape) == 1]
        if len(labels) == 1 and len(vectors) == len(shapes) - 1 <= 1:
            return places | {"label" if p in labels else _CONCEPTS: p for p in shapes}
    raise InputError(
        "Each item of the data set must be an image and its label, with or without a vector of "
        "concepts; or a dict. For features, give a table of the labels, and features=."
    )


def _shapes(parts: Sequence[Any], start: int = 0) -> Iterator[tuple[Place, tuple[int, ...]]]:
    """Each part's place and shape. A list of arrays, as cem's [label, concepts], is opened."""
    for position, part in enumerate(parts, start):
        plain = _plain(part)
        if isinstance(part, list | tuple) and any(isinstance(each, list) for each in plain):
            yield from (((position, *place), shape) for place, shape in _shapes(part))
        else:
            yield (position,), np.shape(plain)


def _part(item: Any, place: Place) -> Any:
    return reduce(getitem, place, item)


def _part_of_row(data: Any, place: Place, row: int) -> Any:
    return _part(data[row], place)


def _listed_targets(data: Any, places: Mapping[str, Place]) -> dict[str, list[Any]]:
    """As torchvision's data sets have them, unless a subclass gives other labels."""
    if list(places) != ["label"] or getattr(data, "target_transform", None):
        return {}
    targets = _plain(getattr(data, "targets", []))
    if not isinstance(targets, list) or len(targets) != len(data):
        return {}
    last_of_class = {repr(target): row for row, target in enumerate(targets)}
    rows = [0, *list(last_of_class.values())[-_MOST_CLASSES_CHECKED:]]
    fits = all(targets[row] == _plain(_part(data[row], places["label"])) for row in rows)
    return {"label": targets} if fits else {}


def _gathered(data: Any, places: Mapping[str, Place]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {name: [] for name in places}
    with progress("Reading labels", len(data), passing=True) as advance:
        for row in range(len(data)):
            item = data[row]
            for name, place in places.items():
                columns[name].append(_plain(_part(item, place)))
            advance(1)
    return columns


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return to_numpy(value, "An item").tolist() if hasattr(value, "tolist") else value


def _warn_of_augmentation(held: ImageColumn) -> None:
    reads = [HeldImage("The data set's first image", held.fetch, 0) for _ in range(4)]
    if len({image.digest() for image in reads}) > 1:
        warn(
            "The data set gives another image each time it is read, so results will vary, and "
            "nothing is cached. Give it without random transforms."
        )
