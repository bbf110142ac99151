"""`--regions FILE`: its marks, matched to a data set's images and concepts, and checked."""

import difflib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cbmlab.data.dataset import Dataset
from cbmlab.data.images.refs import ImageRef, Size, upright_size
from cbmlab.data.marks import Box, Mark, MaskFile, Point, Polygon
from cbmlab.data.regions import Regions
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.errors import InputError, collecting_warnings, counted, errors_about, listing, warn
from cbmlab.names import absent, name_key
from cbmlab.readers.regions.coco import read_coco
from cbmlab.readers.regions.entries import RegionEntry, find_rows
from cbmlab.readers.regions.tables import read_region_table
from cbmlab.tables.text_files import read_file

_SLACK = 1.0  # pixels by which tools round a mark past the edge
_FEWEST_IMAGES_OF_A_SPARE_REGION = 3


def read_regions(path: Path, data: Dataset, kept: np.ndarray, image_root: Path | None) -> Regions:
    """For the rows `kept` of `data`. Only their images and masks are opened."""
    entries = _read_entries(path, image_root)
    rows = find_rows(entries, data, is_from_tool=_is_coco(path))
    built_in = data.regions.names if data.regions else ()
    names = _region_names(entries, data.vocabulary, built_in, path)
    by_row = defaultdict(list)
    for row, entry in zip(rows, entries, strict=True):
        by_row[row].append(entry)
    _check_in_pixels(entries, path)

    marks = []
    empty = []
    for row in kept:
        found: dict[str, tuple[Mark, ...]] = {}
        size = _size_if_readable(data.images[row]) if row in by_row else None
        for entry in by_row.get(row, ()):
            name = names[name_key(entry.region)]
            found.setdefault(name, ())
            if entry.mark is None or size is None:
                continue
            if _check_fits(entry, size):
                found[name] += (entry.mark,)
            else:
                empty.append(entry.place)
        marks.append(found)
    if empty:
        warn(
            f"{empty[0]}: the mask is empty, so its region counts as not visible there "
            f"({counted(len(empty), 'such mask')} in all)."
        )
    return Regions(tuple(names.values()), tuple(marks))


def check_region_names(path: Path, vocabulary: Vocabulary) -> None:
    """Against a model's concepts, for data that names no regions of its own."""
    with collecting_warnings():  # they were given when the file was first read
        entries = _read_entries(path, None)
    _region_names(entries, vocabulary, (), path)


def _is_coco(path: Path) -> bool:
    return path.suffix.lower() == ".json" or read_file(path, 1) == b"{"


def _read_entries(path: Path, image_root: Path | None) -> list[RegionEntry]:
    return read_coco(path) if _is_coco(path) else read_region_table(path, image_root)


def _region_names(
    entries: Sequence[RegionEntry], vocabulary: Vocabulary, built_in: Sequence[str], path: Path
) -> dict[str, str]:
    """The marked regions by their keys, spelled as the concepts spell them."""
    wanted = {name_key(c.region): c.region for c in vocabulary if c.region}
    known = {name_key(name): name for name in built_in} | wanted
    by_region = defaultdict(list)
    for entry in entries:
        by_region[name_key(entry.region)].append(entry)
    unmarked = absent(list(wanted.values()), list(by_region))
    for key, marked in by_region.items():
        if not known or key in known or all(entry.is_optional for entry in marked):
            continue
        # A region that no concept uses still serves as a control. It is taken for a misspelling
        # if it is rare, if it is like a known name, or if some concept's region has no marks.
        nearest = difflib.get_close_matches(key, list(known), n=1, cutoff=0.75)
        is_rare = len({entry.image for entry in marked}) < _FEWEST_IMAGES_OF_A_SPARE_REGION
        if nearest or is_rare or unmarked:
            hint = f" Did you mean '{known[nearest[0]]}'?" if nearest else ""
            raise marked[0].refusal(
                f"no concept has the region '{marked[0].region}'.{hint} "
                f"The concepts' regions are {listing(known.values(), 20)}."
            )
    if unmarked:
        warn(f"{path} has no marks for {listing(unmarked)}, which some concepts have as region.")
    # Sorted, so that the order of the file's rows changes nothing.
    return {key: known.get(key, by_region[key][0].region) for key in sorted(by_region)}


def _check_in_pixels(entries: Sequence[RegionEntry], path: Path) -> None:
    corners = [_corners(entry.mark) for entry in entries if entry.mark is not None]
    values = np.concatenate([np.empty((0, 2)), *corners])
    if len(values) and values.min() >= 0 and values.max() <= 1 and (values % 1).any():
        raise InputError(
            f"{path}: every coordinate is between 0 and 1. Give them in pixels: multiply x by "
            "the image's width, and y by its height."
        )


def _size_if_readable(image: ImageRef) -> Size | None:
    try:
        return upright_size(image)
    except InputError:
        return None  # reported with the other unreadable images


def _check_fits(entry: RegionEntry, size: Size) -> bool:
    """Refuse a mark that cannot be of this image. False for a mask with nothing in it."""
    mark = entry.mark
    assert mark is not None
    if entry.drawn_on is not None:
        _check_same_size(entry, "it was drawn on an image of", entry.drawn_on, size)
    if isinstance(mark, MaskFile):
        with errors_about(f"{entry.place}: the mask cannot be read"):
            mask = mark.read()
        _check_same_size(entry, "the mask has", (mask.shape[1], mask.shape[0]), size)
        return bool(mask.any())
    if isinstance(mark, Box) and (mark.x1 <= mark.x0 or mark.y1 <= mark.y0):
        raise entry.refusal(
            f"the box {_spelled(mark)} is empty. x1 and y1 are its far corner, not its size."
        )
    corners = _corners(mark)
    if isinstance(mark, Box) and ((corners > 0) & (corners < 1)).all():
        raise entry.refusal(
            f"{_spelled(mark)} looks like shares of the image's sides. Give pixels."
        )
    if isinstance(mark, Point | Box):
        slack = _SLACK if isinstance(mark, Box) else 0
        is_outside = bool(((corners < -slack) | (corners > np.add(size, slack))).any())
    else:  # an outline may run over the edge
        is_outside = isinstance(mark, Polygon) and not mark.mask(size).any()
    if is_outside:
        raise entry.refusal(
            f"the {type(mark).__name__.lower()} {_spelled(mark)} is outside '{entry.image}', "
            f"which is {size[0]} wide and {size[1]} high. Marks are in the upright image's pixels."
        )
    return True


def _check_same_size(entry: RegionEntry, subject: str, found: Size, size: Size) -> None:
    if found == size:
        return
    advice = "Mark the image at the size that DATA has."
    if found == size[::-1]:
        advice = "Mark the upright image, as its EXIF orientation turns it."
    raise entry.refusal(
        f"{subject} {found[0]} by {found[1]} pixels, and '{entry.image}' has "
        f"{size[0]} by {size[1]}. {advice}"
    )


def _corners(mark: Mark) -> np.ndarray:
    """(m, 2); none for a mask."""
    if isinstance(mark, Point):
        return np.array([[mark.x, mark.y]])
    if isinstance(mark, Box):
        return np.array([[mark.x0, mark.y0], [mark.x1, mark.y1]])
    return np.array(mark.corners) if isinstance(mark, Polygon) else np.empty((0, 2))


def _spelled(mark: Mark) -> str:
    return "(" + ", ".join(f"{value:g}" for value in _corners(mark).flat[:4]) + ")"
