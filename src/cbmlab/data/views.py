"""The part of an image that a network sees once it has resized and cropped it."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from cbmlab.data.images.refs import Size
from cbmlab.data.marks import Box


@dataclass(frozen=True)
class View:
    """The box, in the upright image's pixels, that fills a network's input."""

    x0: float
    y0: float
    x1: float
    y1: float

    @classmethod
    def whole(cls, size: Size) -> "View":
        return cls(0, 0, *size)

    def coverage(self, mask: np.ndarray, grid: Size) -> np.ndarray:
        """The share of each cell that `mask` covers, (rows, columns), for a grid over the input."""
        image = Image.fromarray(mask.astype(np.float32))
        box = self.x0, self.y0, self.x1, self.y1
        return np.asarray(image.resize(grid, Image.Resampling.BOX, box))

    def mask(self, size: Size) -> np.ndarray:
        """True at the pixels that the network sees."""
        return Box(self.x0, self.y0, self.x1, self.y1).mask(size)
