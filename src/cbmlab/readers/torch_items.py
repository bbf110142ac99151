"""A torch data set's items as columns: (image, label), with any concepts beside them, or dicts."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbmlab.console import progress
from cbmlab.data.arrays import to_numpy
from cbmlab.data.held_images import HeldImage, is_image
from cbmlab.errors import InputError, warn
from cbmlab.limits import check_size
from cbmlab.readers.arrow_sources import Held, find_name

_CONCEPTS = "concept"


def columns_of_items(
    data: Any, image_names: Sequence[str]
) -> tuple[dict[str, list[Any]], Held | None]:
    """No image is kept. Where the data set lists its `targets`, hardly any is read."""
    if not len(data):
        raise InputError("The data set is empty.")
    check_size("The data set", rows=len(data))
    first = data[0]
    places = _places(first, image_names)
    header = find_name(image_names, list(places))
    held = None
    if header is not None and is_image(first[places[header]]):
        held = Held(header, len(data), _Items(data, places.pop(header)))
        _warn_of_augmentation(held)
    columns = _listed_targets(data, first, places) or _gathered(data, places)

    whole = data
    while hasattr(whole, "indices") and hasattr(whole, "dataset"):  # a Subset
        whole = whole.dataset
    classes = list(getattr(whole, "classes", ()))
    if classes and set(map(repr, columns.get("label", [None]))) <= set(
        map(repr, range(len(classes)))
    ):
        columns["label"] = [classes[number] for number in columns["label"]]
    names = [name for name in getattr(whole, "concept_names", ()) if name]
    vectors = [key for key, cells in columns.items() if np.shape(cells[0]) == (len(names),)]
    if names and len(vectors) == 1:
        if clashes := set(names) & set(columns) - set(vectors):
            raise InputError(f"A concept cannot be called '{min(clashes)}'. Rename it.")
        columns |= dict(
            zip(names, map(list, zip(*columns.pop(vectors[0]), strict=True)), strict=True)
        )
    return columns, held


def _places(item: Any, image_names: Sequence[str]) -> dict[str, Any]:
    """Each column's key or position in an item."""
    if isinstance(item, Mapping):
        return {str(key): key for key in item}
    if isinstance(item, list | tuple) and item:
        image, *rest = item
        shapes = [np.ndim(_plain(part)) for part in rest]
        if (is_image(image) or isinstance(image, str | os.PathLike)) and sorted(shapes) in (
            [0],
            [0, 1],
        ):
            names = (image_names[0], *("label" if not n else _CONCEPTS for n in shapes))
            return {name: place for place, name in enumerate(names)}
    raise InputError(
        "Each item of the data set must be an image and its label, with or without a vector of "
        "concepts; or a dict. For features, give a table of the labels, and features=."
    )


def _listed_targets(data: Any, first: Any, places: Mapping[str, Any]) -> dict[str, list[Any]]:
    """As torchvision's data sets have them."""
    if list(places) != ["label"] or getattr(data, "target_transform", None):
        return {}
    targets = _plain(getattr(data, "targets", []))
    fits = len(targets) == len(data) and _plain(targets[0]) == _plain(first[places["label"]])
    return {"label": list(map(_plain, targets))} if fits else {}


def _gathered(data: Any, places: Mapping[str, Any]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {name: [] for name in places}
    with progress("Reading labels", len(data), passing=True) as advance:
        for row in range(len(data)):
            item = data[row]
            for name, place in places.items():
                columns[name].append(_plain(item[place]))
            advance(1)
    return columns


def _plain(value: Any) -> Any:
    return to_numpy(value, "An item").tolist() if hasattr(value, "tolist") else value


def _warn_of_augmentation(held: Held) -> None:
    reads = [HeldImage("The data set's first image", held.fetch, 0) for _ in range(4)]
    if len({image.digest() for image in reads}) > 1:
        warn(
            "The data set gives another image each time it is read, so results will vary, and "
            "nothing is cached. Give it without random transforms."
        )


@dataclass(frozen=True, eq=False)
class _Items:
    data: Any
    place: Any

    def __call__(self, row: int) -> Any:
        return self.data[row][self.place]
