"""Models of the colours of `shapes` that read known pixels, for checking the locality test."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from cbmlab.readers.datasets.shapes import COLOURS

Model = Callable[[Sequence[Image.Image]], np.ndarray]

# Pixels that show the same surface in nearly every scene.
FLOOR = np.s_[-8:]
WALL = np.s_[:8]
OBJECT = np.s_[78:84, 62:66]
EVERYWHERE = np.s_[:]
_LIT_COLOURS = 0.9 * np.array(list(COLOURS.values()))


def colours_of(*surfaces: str) -> list[str]:
    return [f"{colour} {surface}" for surface in surfaces for colour in COLOURS]


def reading(*places: object) -> Model:
    """Ten scores for each place: how near its mean is to each colour."""

    def model(images: Sequence[Image.Image]) -> np.ndarray:
        means = [[np.asarray(i)[place].mean(axis=(0, 1)) for place in places] for i in images]
        distances = np.linalg.norm(np.array(means)[:, :, None] - _LIT_COLOURS, axis=3)
        return -distances.reshape(len(images), -1)

    return model
