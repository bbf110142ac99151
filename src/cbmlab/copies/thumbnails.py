"""Small grey versions of images, and the filters that compare them."""

from functools import cache

import numpy as np
from PIL import Image

SIDE = 64  # pixels


def thumbnail(image: Image.Image) -> np.ndarray:
    """(SIDE, SIDE) bytes, whatever the image's proportions."""
    grey = image.convert("L")
    return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=2))


def blurred(thumbnails: np.ndarray, sigma: float) -> np.ndarray:
    """(n, SIDE, SIDE), by a Gaussian. At this size, products of matrices beat any filter."""
    weights = _gaussian(sigma)
    return weights @ thumbnails.astype(np.float32, copy=False) @ weights.T


def sampled(images: np.ndarray, which: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., m) bilinear values of the images `which`, (...), at `points`, (..., 2, m).

    A point is a row and a column. Beyond an image's edge, the edge goes on.
    """
    points = points.clip(0, SIDE - 1.001)
    corners = points.astype(np.int32)
    down, right = np.moveaxis(points - corners.astype(np.float32), -2, 0)
    first = (which[..., None] * SIDE + corners[..., 0, :]) * SIDE + corners[..., 1, :]
    values = images.ravel()

    def along_row(start: int) -> np.ndarray:
        left = values[start:].take(first)
        return left + right * (values[start + 1 :].take(first) - left)

    upper = along_row(0)
    return upper + down * (along_row(SIDE) - upper)


@cache
def _gaussian(sigma: float) -> np.ndarray:
    gaps = np.subtract.outer(np.arange(SIDE), np.arange(SIDE))
    weights = np.exp(-0.5 * (gaps / sigma) ** 2) * (np.abs(gaps) <= 4 * sigma)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
