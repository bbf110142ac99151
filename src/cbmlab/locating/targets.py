"""What a mark asks of the locator: which patches to favour, and what counts as pointing right."""

from collections.abc import Sequence

import numpy as np
import scipy
from scipy.special import softmax

from cbmlab.data.images.refs import Size
from cbmlab.data.marks import Mark, Point
from cbmlab.data.views import View
from cbmlab.locating.locator import patch_centres

# As shares of the image's shorter side.
TOLERANCE = 0.1
_POINT_SPREAD = 0.03
_CLEARANCE = 2  # patches


def target_of(marks: Sequence[Mark], size: Size, grid: int) -> np.ndarray:
    """(patches,) shares that sum to 1; all 0 if the marks cover no pixel."""
    target = np.zeros(grid**2)
    for mark in marks:
        if isinstance(mark, Point):
            offsets = (patch_centres(grid**2) * size - (mark.x, mark.y)) / min(size)
            target += softmax(-(offsets**2).sum(axis=1) / (2 * _POINT_SPREAD**2))
        else:
            target += View.whole(size).coverage(mark.mask(size), (grid, grid)).ravel()
    return target / (target.sum() or 1)


def is_hit(marks: Sequence[Mark], size: Size, x: float, y: float) -> bool:
    """Whether a pixel position is near a marked point, or inside a box or a mask."""
    for mark in marks:
        if isinstance(mark, Point):
            if np.hypot(x - mark.x, y - mark.y) <= TOLERANCE * min(size):
                return True
        elif mark.mask(size)[min(int(y), size[1] - 1), min(int(x), size[0] - 1)]:
            return True
    return False


def elsewhere(target: np.ndarray) -> np.ndarray:
    """(patches,) mask of those that are well clear of the region."""
    side = round(len(target) ** 0.5)
    inside = (target > 0.1 * target.max()).reshape(side, side)
    return ~scipy.ndimage.binary_dilation(inside, np.ones((3, 3)), _CLEARANCE).ravel()
