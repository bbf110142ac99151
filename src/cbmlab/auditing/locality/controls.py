"""What to hide in place of a region: as many pixels, somewhere else.

Every argument and result is a mask of one image. `view` is what the model sees of it.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

_SAME_SIZE = 0.05
_GAP = 0.02  # of the shorter side, between a region and its moved shape
_PLACES_TRIED = 128


def area_of(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask))


def same_size(first: int, second: int) -> bool:
    return abs(first - second) <= _SAME_SIZE * max(first, second)


def matchable_part(region: np.ndarray, view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The region; or, if it fills over half of the view, as much of it as the rest can match."""
    room = area_of(view & ~region)
    return region if area_of(region) <= room else _patch_of(region, room, rng)


def from_other_regions(
    area: int, others: Sequence[np.ndarray], room: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`area` pixels from each of `others` in turn; if they run out, from the `room` around."""
    control = np.zeros_like(room)
    for other in others:
        lacking = area - area_of(control)
        unused = other & ~control
        if area_of(unused) >= lacking:
            return control | _patch_of(unused, lacking, rng)
        control |= other
    lacking = area - area_of(control)
    return control | _nearest(room & ~control, lacking, _any_pixel(control, rng))


def moved_off(
    shape: np.ndarray, region: np.ndarray, view: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`shape` moved clear of `region`; or, where it fits nowhere, a patch of its area.

    Networks heed the middle of an image most, so it keeps its distance from there if it can.
    """
    down, across = _bounds(shape)
    piece = shape[down, across]
    height, width = piece.shape
    gap = max(1, round(_GAP * min(shape.shape)))
    barred = ndimage.maximum_filter(region, size=2 * gap + 1) | ~view

    seen = _bounds(view)
    first = np.array([side.start for side in seen])
    last = np.array([side.stop for side in seen]) - piece.shape
    places = rng.integers(first, last, size=(_PLACES_TRIED, 2), endpoint=True)
    middle = (first + last) / 2
    wanted = np.linalg.norm(np.array([down.start, across.start]) - middle)
    mismatch = np.abs(np.linalg.norm(places - middle, axis=1) - wanted)
    for top, left in places[np.argsort(mismatch, kind="stable")]:
        if not (barred[top : top + height, left : left + width] & piece).any():
            control = np.zeros_like(shape)
            control[top : top + height, left : left + width] = piece
            return control
    return _patch_of(view & ~region, area_of(shape), rng)


def _bounds(mask: np.ndarray) -> tuple[slice, slice]:
    return ndimage.find_objects(mask.view(np.uint8))[0]


def _patch_of(mask: np.ndarray, area: int, rng: np.random.Generator) -> np.ndarray:
    return _nearest(mask, area, _any_pixel(mask, rng))


def _any_pixel(mask: np.ndarray, rng: np.random.Generator) -> tuple[int, int]:
    return divmod(int(rng.choice(np.flatnonzero(mask))), mask.shape[1])


def _nearest(mask: np.ndarray, count: int, pixel: tuple[int, int]) -> np.ndarray:
    """The `count` pixels of `mask` that are nearest to `pixel`."""
    flat = np.flatnonzero(mask)
    if count < len(flat):
        rows, columns = np.divmod(flat, mask.shape[1])
        distances = (rows - pixel[0]) ** 2 + (columns - pixel[1]) ** 2
        # Ties go by position, so that every computer makes the same edit.
        flat = flat[np.argpartition(distances * mask.size + flat, count)[:count]]
    chosen = np.zeros(mask.shape, dtype=bool)
    chosen.flat[flat] = True
    return chosen
