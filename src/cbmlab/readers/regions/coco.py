"""Regions from COCO JSON, as CVAT and Label Studio export it."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from cbmlab.data.images.refs import Size
from cbmlab.data.marks import Box, Mark, Point, Polygon, RunLengths
from cbmlab.errors import InputError, errors_about, listing, refusing
from cbmlab.names import plain_text
from cbmlab.readers.regions.entries import RegionEntry
from cbmlab.tables.text_files import read_text

_UNLABELLED = 0  # a keypoint's flag; 1 says that it is covered
_VISIBLE = 2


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
    iscrowd: bool | None = None
    attributes: Any = None


class _Coco(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def read_coco(path: Path) -> list[RegionEntry]:
    """A category is a region. So is each of its named keypoints, for annotations that have them."""
    coco = _parse(path)
    _check_unique_ids([image.id for image in coco.images], "images", path)
    _check_unique_ids([category.id for category in coco.categories], "categories", path)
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
        category = categories[annotation.category_id]
        with errors_about(place, "Export the file again."):
            keypoints = list(_keypoints(annotation, category))
            outlines = list(_outlines(annotation))
        entry = partial(RegionEntry, place, image.file_name, drawn_on=size)
        is_optional = bool(category.keypoints)
        entries += [entry(plain_text(name), point) for name, point in keypoints]
        entries += [entry(plain_text(category.name), m, is_optional=is_optional) for m in outlines]
    if not entries:
        raise InputError(
            f"{path} marks nothing: it has no annotations, or only unlabelled keypoints."
        )
    return entries


def _parse(path: Path) -> _Coco:
    with refusing(json.JSONDecodeError, problem=f"{path} is not JSON, or is cut short"):
        content = json.loads(read_text(path))
    try:
        return _Coco.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        where = " ".join(map(str, fault["loc"][:3]))
        problem = f"{where}: {fault['msg']}" if where else "it is not one JSON object"
        raise InputError(
            f"{path} is not COCO JSON ({problem}). In the labelling tool, export as COCO."
        ) from error


def _check_unique_ids(ids: Sequence[int | str], key: str, path: Path) -> None:
    if repeated := [each for each, count in Counter(ids).items() if count > 1]:
        raise InputError(
            f"{path}: '{key}' has the id {listing(repeated)} twice, so its annotations cannot be "
            "told apart. If files were merged, number the ids anew."
        )


def _outlines(annotation: _Annotation) -> Iterator[Mark]:
    """The most exact kind that the annotation has. Tools add a bounding box to every kind."""
    if isinstance(annotation.segmentation, _Runs):
        height, width = annotation.segmentation.size
        yield _run_lengths(annotation.segmentation.counts, (width, height))
    elif annotation.segmentation and any(annotation.segmentation):
        for outline in filter(None, annotation.segmentation):
            if len(outline) < 6 or len(outline) % 2:
                raise InputError("its polygon isn't three or more pairs of x and y.")
            yield Polygon(tuple(zip(outline[::2], outline[1::2], strict=True)))
    elif annotation.bbox and len(annotation.bbox) == 4:
        if not _only_bounds_keypoints(annotation.bbox, annotation.keypoints):
            yield _box(annotation.bbox, annotation.attributes)
    elif not annotation.keypoints:
        raise InputError("it has no keypoints, no segmentation and no bbox of four numbers.")


def _only_bounds_keypoints(bbox: Sequence[float], keypoints: Sequence[float] | None) -> bool:
    """Whether a tool computed the box, and nobody drew it."""
    if not keypoints:
        return False
    x, y, width, height = bbox
    if min(width, height) <= 1:
        return True
    rows = np.reshape(keypoints, (-1, 3))
    points = rows[rows[:, 2] != _UNLABELLED, :2]
    if not len(points):
        return False
    corners = [points.min(axis=0), points.max(axis=0)]
    return np.allclose(corners, [[x, y], [x + width, y + height]], rtol=0, atol=1)


def _keypoints(annotation: _Annotation, category: _Category) -> Iterator[tuple[str, Point | None]]:
    """A crowd's keypoints are only placeholders."""
    values = annotation.keypoints
    if not values or annotation.iscrowd:
        return
    names = category.keypoints or [category.name] * (len(values) // 3)
    if len(values) != 3 * len(names):
        raise InputError(f"its keypoints aren't x, y and a flag for each of {len(names)} names.")
    for name, x, y, flag in zip(names, values[::3], values[1::3], values[2::3], strict=True):
        if flag != _UNLABELLED:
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
        raise InputError("its mask's runs don't add up to its size.")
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
