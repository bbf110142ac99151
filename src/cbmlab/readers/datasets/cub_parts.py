"""CUB's keypoints, as ten regions, and the region that each of its attributes describes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cbmlab.data.dataset import Dataset
from cbmlab.data.images.refs import upright_size
from cbmlab.data.marks import Mark, Point
from cbmlab.data.regions import Regions
from cbmlab.errors import InputError, warn
from cbmlab.readers.datasets.layouts import leading_numbers

_KEYPOINTS = "parts/part_locs.txt"
# By the official ids. The forehead counts as crown, and the eyes are too small to hide alone.
_PARTS = {
    "back": (1,),
    "beak": (2,),
    "belly": (3,),
    "breast": (4,),
    "crown": (5, 6),
    "leg": (8, 12),
    "nape": (10,),
    "tail": (14,),
    "throat": (15,),
    "wing": (9, 13),
}
# The first and last official id of each run of attributes.
_ATTRIBUTES = {
    "back": ((59, 73), (237, 240)),
    "beak": ((1, 9), (150, 152), (279, 293)),
    "belly": ((198, 212), (245, 248)),
    "breast": ((55, 58), (106, 120)),
    "crown": ((153, 167), (294, 308)),
    "leg": ((264, 278),),
    "nape": ((183, 197),),
    "tail": ((74, 94), (168, 182), (241, 244)),
    "throat": ((121, 135),),
    "wing": ((10, 24), (213, 217), (309, 312)),
}
_IMAGES_CHECKED = 200
_MOST_STRAY = 0.05  # the share of images with a keypoint outside them


def region_of(attribute: int) -> str | None:
    for region, runs in _ATTRIBUTES.items():
        if any(first <= attribute <= last for first, last in runs):
            return region
    return None


def read_keypoints(root: Path, images: Sequence[str]) -> Regions | None:
    """For the images with these official ids, if the folder has the keypoints."""
    path = root / _KEYPOINTS
    if not path.is_file():
        return None
    regions = {part: region for region, parts in _PARTS.items() for part in parts}
    marks: dict[float, dict[str, tuple[Mark, ...]]] = {float(image): {} for image in images}
    for image, part, x, y, visible in leading_numbers(path, 5, float).tolist():
        if image in marks and part in regions:
            seen = (Point(x, y),) if visible == 1 else ()
            marks[image][regions[part]] = marks[image].get(regions[part], ()) + seen
    return Regions(tuple(_PARTS), tuple(marks.values()))


def without_misplaced_keypoints(data: Dataset) -> Dataset:
    """Copies of CUB often have smaller photos, and the keypoints of the originals."""
    if data.regions is None:
        return data
    rows = range(0, len(data), max(1, len(data) // _IMAGES_CHECKED))
    stray = 0
    for row in rows:
        marks = (mark for marks in data.regions.marks[row].values() for mark in marks)
        points = [mark for mark in marks if isinstance(mark, Point)]
        with suppress(InputError):  # reported with the other unreadable images
            width, height = upright_size(data.images[row])
            stray += any(point.x > width or point.y > height for point in points)
    if stray <= _MOST_STRAY * len(rows):
        return data
    warn(
        f"The keypoints in {data.source}/{_KEYPOINTS} lie outside the photos, which must have "
        "been resized. They are left out. Give keypoints that fit with --regions."
    )
    return replace(data, regions=None)
