"""The box to crop around a located region."""

from functools import cache

import numpy as np

from cbmlab.data.images.refs import Size

Corners = tuple[int, int, int, int]  # x0, y0, x1, y1
INSIDE = 0.4  # of a window's peak
CONTEXT = 1.6  # times a box's sides
MOST_STRETCH = 1.5  # of its shorter side, towards a square
LEAST_SIDE = 0.25  # of the image's shorter side


def around_point(centre: np.ndarray, size: Size, side: float) -> Corners:
    """A square of `side` times the image's shorter side, moved inwards where it would stick out."""
    length = max(1, round(side * min(size)))
    x0, y0 = np.rint(centre * size - length / 2).clip(0, np.subtract(size, length)).astype(int)
    return int(x0), int(y0), int(x0 + length), int(y0 + length)


def around_area(window: np.ndarray, size: Size) -> Corners:
    """The box with the most patches inside the region, less those outside it.

    A bounding box around a wall would hold whatever stands before the wall.
    """
    grid = round(len(window) ** 0.5)
    gains = (window / window.max() - INSIDE).reshape(grid, grid)
    starts, ends, members = spans(grid)
    totals = members @ gains @ members.T
    down, across = np.unravel_index(totals.argmax(), totals.shape)
    x0, y0 = np.floor(np.array([starts[across], starts[down]]) * size / grid)
    x1, y1 = np.ceil(np.array([ends[across], ends[down]]) * size / grid)
    return int(x0), int(y0), int(x1), int(y1)


def with_context(box: Corners, size: Size) -> Corners:
    """Grown, more along its shorter side, and moved inwards or cut where it would stick out."""
    start, end = np.reshape(box, (2, 2))
    sides = np.maximum(CONTEXT * (end - start), LEAST_SIDE * min(size))
    sides = np.minimum(sides.max(), MOST_STRETCH * sides).clip(1, size).round()
    x0, y0 = np.rint((start + end - sides) / 2).clip(0, size - sides)
    return int(x0), int(y0), int(x0 + sides[0]), int(y0 + sides[1])


@cache
def spans(grid: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every run of a grid's rows: where it starts and ends, and a mask of its rows."""
    starts, ends = np.triu_indices(grid + 1, 1)
    rows = np.arange(grid)
    return starts, ends, (starts[:, None] <= rows) & (rows < ends[:, None])
