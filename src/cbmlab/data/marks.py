"""The ways to say where a region is in one image.

Coordinates are the upright image's pixels, from its top left corner. The pixel in column i spans
x = i to i + 1. A size is (width, height), as in Pillow, and a mask is (height, width).
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from cbmlab.data.images.refs import ImageFile, Size

POINT_RADIUS = 0.08  # of the image's shorter side


class Mark(Protocol):
    def identity(self) -> tuple[object, ...]:
        """Plain values, which differ if the mask does."""

    def mask(self, size: Size) -> np.ndarray:
        """True inside the mark, for an image of this size."""


@dataclass(frozen=True)
class Point:
    x: float
    y: float

    def identity(self) -> tuple[object, ...]:
        return "point", self.x, self.y

    def mask(self, size: Size) -> np.ndarray:
        across, down = _pixel_centres(size)
        radius = max(POINT_RADIUS * min(size), 0.75)  # never less than the point's own pixel
        return (across - self.x) ** 2 <= radius**2 - (down - self.y) ** 2


@dataclass(frozen=True)
class Box:
    x0: float
    y0: float
    x1: float
    y1: float

    def identity(self) -> tuple[object, ...]:
        return "box", self.x0, self.y0, self.x1, self.y1

    def mask(self, size: Size) -> np.ndarray:
        across, down = _pixel_centres(size)
        columns = (across > np.floor(self.x0)) & (across < np.ceil(self.x1))
        rows = (down > np.floor(self.y0)) & (down < np.ceil(self.y1))
        return columns & rows


@dataclass(frozen=True)
class Polygon:
    corners: tuple[tuple[float, float], ...]

    def identity(self) -> tuple[object, ...]:
        return "polygon", self.corners

    def mask(self, size: Size) -> np.ndarray:
        canvas = Image.new("1", size)
        ImageDraw.Draw(canvas).polygon(self.corners, fill=1)
        return np.array(canvas)


@dataclass(frozen=True)
class RunLengths:
    """COCO's masks: runs of outside and inside in turn, down each column."""

    counts: tuple[int, ...]

    def identity(self) -> tuple[object, ...]:
        return "run lengths", self.counts

    def mask(self, size: Size) -> np.ndarray:
        inside = np.arange(len(self.counts)) % 2 == 1
        return np.repeat(inside, self.counts).reshape(size).T


@dataclass(frozen=True)
class MaskFile:
    path: Path

    def identity(self) -> tuple[object, ...]:
        return "mask", ImageFile(self.path).digest()

    def mask(self, size: Size) -> np.ndarray:
        return self.read()

    def read(self) -> np.ndarray:
        with ImageFile(self.path).opened() as file:
            is_lossy = file.format == "JPEG"
            image = ImageOps.exif_transpose(file)
        values = np.atleast_3d(np.asarray(image))
        if image.mode in ("RGBA", "LA"):
            alpha = values[..., -1]
            if not alpha.all():  # painted on a clear layer, in any colour
                return alpha > 0
            values = values[..., :-1]
        if is_lossy:  # compression leaves faint ripples around every edge
            return values.max(axis=2) > values.max() / 2
        return (values != 0).max(axis=2)


def _pixel_centres(size: Size) -> tuple[np.ndarray, np.ndarray]:
    """A row of x and a column of y, which broadcast to the image."""
    width, height = size
    return np.arange(width)[None, :] + 0.5, np.arange(height)[:, None] + 0.5
