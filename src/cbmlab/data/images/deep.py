"""One window for all of a data set's images that are deeper than 8 bits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cbmlab.data.dataset import Dataset
from cbmlab.data.images.decoding import EarlyReading, Reading
from cbmlab.data.images.deep_pixels import deep_values
from cbmlab.data.images.held import HeldImage
from cbmlab.data.images.refs import ImageFile, ImageRef, StoredImage
from cbmlab.data.images.windows import Window, robust_window
from cbmlab.data.inputs import Images
from cbmlab.errors import InputError

_NEVER_DEEP = frozenset({".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".webp"})
_SAMPLED_IMAGES = 500
_SAMPLED_VALUES = 10_000  # of each


def with_window(data: Dataset, chosen: Window | None) -> Dataset:
    """The user's window, or else one from the train images."""
    deep = _deep_rows(data.images)
    if not deep:
        if chosen is not None:
            raise InputError(
                f"--window is for images deeper than 8 bits, and {data.source} has none. "
                "Leave it out."
            )
        return data
    if chosen is None and all(image.header.has_window for image in deep.values()):
        reading = "DICOM files: each is shown through its own window (--window changes that)"
        return replace(data, readings=(*data.readings, reading))
    window = chosen
    if window is None:
        rows = [row for row in deep if data.split[row] == "train"] or list(deep)
        rows.sort(key=data.ids.__getitem__)
        stride = -(-len(rows) // _SAMPLED_IMAGES)
        window = robust_window(np.concatenate([_sample(deep[row]) for row in rows[::stride]]))
    images = list(data.images)
    for row, image in deep.items():
        images[row] = replace(image, reading=window)
    if chosen is not None:
        _check_shows_something([images[row] for row in deep], chosen)
    reading = f"images deeper than 8 bits: {window.low:.12g} is black, and {window.high:.12g} is "
    reading += "white" if chosen else "white (--window changes that)"
    return replace(data, inputs=Images(tuple(images)), readings=(*data.readings, reading))


def window_of(images: Sequence[ImageRef]) -> Window | None:
    """That their data set gave them."""
    readings = (image.reading for image in images if isinstance(image, StoredImage))
    return next((reading for reading in readings if isinstance(reading, Window)), None)


def read_as(images: Sequence[ImageRef], reading: Reading) -> tuple[ImageRef, ...]:
    """An image that it doesn't affect stays the same object, with all that is known of it."""

    def is_affected(image: StoredImage) -> bool:
        if image.reading == reading:
            return False
        if isinstance(reading, EarlyReading) or image.reading is not None:
            return not image.header.is_ordinary
        return _is_deep(image)

    return tuple(
        replace(image, reading=reading)
        if isinstance(image, StoredImage) and is_affected(image)
        else image
        for image in images
    )


def outside_window(images: Sequence[ImageRef]) -> np.ndarray:
    """A mask of those whose window makes them all black or all white, though their values vary."""
    return np.array([_is_outside(image) for image in images], dtype=bool)


def count_brighter(images: Sequence[ImageRef], white: float) -> int:
    deep = (image for image in images if isinstance(image, StoredImage) and _is_deep(image))
    return sum((image.own_white or 0) > white for image in deep)


def _check_shows_something(images: Sequence[ImageRef], window: Window) -> None:
    sample = images[:: -(-len(images) // _SAMPLED_IMAGES)]
    readable = [image for image in sample if not getattr(image, "fault", None)]
    if 2 * outside_window(readable).sum() > len(readable):
        raise InputError(
            f"The window {window} leaves most images all black or all white, since their values "
            "lie outside it. Give it in the images' own units, or leave --window out."
        )


def _is_outside(image: ImageRef) -> bool:
    if not (isinstance(image, StoredImage) and isinstance(image.reading, Window)):
        return False
    lowest, highest = image.extremes
    return lowest < highest and (highest <= image.reading.low or lowest >= image.reading.high)


def _deep_rows(images: Sequence[ImageRef]) -> dict[int, StoredImage]:
    if images and isinstance(images[0], HeldImage) and not _is_deep(images[0]):
        return {}  # looking at the others would fetch them all
    stored = ((row, image) for row, image in enumerate(images) if isinstance(image, StoredImage))
    return {row: image for row, image in stored if _is_deep(image)}


def _is_deep(image: StoredImage) -> bool:
    if isinstance(image, ImageFile) and image.path.suffix.lower() in _NEVER_DEEP:
        return False
    return image.header.is_deep


def _sample(image: StoredImage) -> np.ndarray:
    with suppress(InputError), image.opened() as opened:  # reported with other unreadable images
        values = deep_values(opened)[0].ravel()
        count = min(values.size, _SAMPLED_VALUES)
        return np.random.default_rng(0).choice(values, count, replace=False)
    return np.empty(0)
