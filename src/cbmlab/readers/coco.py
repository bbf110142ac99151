"""Regions from COCO JSON, as CVAT and Label Studio export it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from cbmlab.data.images import Size
from cbmlab.data.marks import Box, Mark, Point, Polygon, RunLengths
from cbmlab.errors import InputError
from cbmlab.names import plain_text
from cbmlab.readers.region_entries import RegionEntry
from cbmlab.tables.text_files import read_text

_VISIBLE = 2  # a keypoint's flag; 0 is not labelled, and 1 is covered


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Category(BaseModel):
    id: int | str
    name: str
    keypoints: list[str] | None = None


class _Runs(BaseModel):
    counts: list[int] | str
    size: tuple[int, int]  # height, width


class _Annotation(BaseModel):
    id: int | str | None = None
    image_id: int | str
    category_id: int | str
    bbox: list[FiniteFloat] | None = None
    segmentation: list[list[FiniteFloat]] | _Runs | None = None
    keypoints: list[FiniteFloat] | None = None
    attributes: Any = None


class _Coco(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def read_coco(path: Path) -> list[RegionEntry]:
    """A category is a region. So is each of its named keypoints, for annotations that have them."""
    coco = _parse(path)
    images = {image.id: image for image in coco.images}
    categories = {category.id: category for category in coco.categories}
    entries = []
    for position, annotation in enumerate(coco.annotations):
        place = f"{path}, annotation {position if annotation.id is None else annotation.id}"
        if annotation.image_id not in images:
            raise InputError(f"{place}: 'images' has no id {annotation.image_id!r}.")
        if annotation.category_id not in categories:
            raise InputError(f"{place}: 'categories' has no id {annotation.category_id!r}.")
        image = images[annotation.image_id]
        size = (image.width, image.height) if image.width and image.height else None
        if isinstance(annotation.segmentation, _Runs):
            size = annotation.segmentation.size[::-1]
        try:
            marks = list(_marks(annotation, categories[annotation.category_id]))
        except ValueError as error:
            raise InputError(f"{place}: {error}. Export the file again.") from error
        entries += [
            RegionEntry(place, image.file_name, plain_text(region), mark, size)
            for region, mark in marks
        ]
    if not entries:
        raise InputError(f"{path} marks nothing: it has no annotations.")
    return entries


def _parse(path: Path) -> _Coco:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not JSON, or is cut short: {error}.") from error
    try:
        return _Coco.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        where = " ".join(map(str, fault["loc"][:3]))
        problem = f"{where}: {fault['msg']}" if where else "it is not one JSON object"
        raise InputError(
            f"{path} is not COCO JSON ({problem}). In the labelling tool, export as COCO."
        ) from error


def _marks(annotation: _Annotation, category: _Category) -> Iterator[tuple[str, Mark | None]]:
    """The most exact kind that the annotation has. Tools add a bounding box to every kind."""
    if annotation.keypoints:
        yield from _keypoints(annotation.keypoints, category)
    elif isinstance(annotation.segmentation, _Runs):
        height, width = annotation.segmentation.size
        yield category.name, _run_lengths(annotation.segmentation.counts, (width, height))
    elif annotation.segmentation and any(annotation.segmentation):
        for outline in filter(None, annotation.segmentation):
            if len(outline) < 6 or len(outline) % 2:
                raise ValueError("its polygon isn't three or more pairs of x and y")
            yield category.name, Polygon(tuple(zip(outline[::2], outline[1::2], strict=True)))
    elif annotation.bbox and len(annotation.bbox) == 4:
        yield category.name, _box(annotation.bbox, annotation.attributes)
    else:
        raise ValueError("it has no keypoints, no segmentation and no bbox of four numbers")


def _keypoints(values: Sequence[float], category: _Category) -> Iterator[tuple[str, Mark | None]]:
    names = category.keypoints or [category.name] * (len(values) // 3)
    if len(values) != 3 * len(names):
        raise ValueError(f"its keypoints aren't x, y and a flag for each of {len(names)} names")
    for name, x, y, flag in zip(names, values[::3], values[1::3], values[2::3], strict=True):
        yield name, Point(x, y) if flag == _VISIBLE else None


def _box(bbox: Sequence[float], attributes: object) -> Mark:
    x, y, width, height = bbox
    # CVAT writes a turned box as it was before turning, with its angle clockwise about its centre.
    degrees = attributes.get("rotation") if isinstance(attributes, Mapping) else None
    if not isinstance(degrees, int | float) or not degrees:
        return Box(x, y, x + width, y + height)
    centre = complex(x + width / 2, y + height / 2)
    offsets = np.array([-1, 1, 1, -1]) * width / 2 + 1j * np.array([-1, -1, 1, 1]) * height / 2
    corners = centre + offsets * np.exp(1j * np.radians(degrees))
    return Polygon(tuple((corner.real, corner.imag) for corner in corners.tolist()))


def _run_lengths(counts: list[int] | str, size: Size) -> RunLengths:
    runs = _unpacked(counts) if isinstance(counts, str) else counts
    if sum(runs) != size[0] * size[1] or min(runs, default=-1) < 0:
        raise ValueError("its mask's runs don't add up to its size")
    return RunLengths(tuple(runs))


def _unpacked(text: str) -> list[int]:
    """COCO's compressed runs: signed numbers in characters of five bits, lowest first.

    A sixth bit says that more follow. From the fourth on, each is added to the run two before.
    """
    runs: list[int] = []
    number = 0
    bits = 0
    for character in text:
        code = ord(character) - ord("0")
        number += (code % 32) << bits
        bits += 5
        if code & 32:
            continue
        if code & 16:
            number -= 1 << bits
        runs.append(number + runs[-2] if len(runs) > 2 else number)
        number = 0
        bits = 0
    return runs
