"""Which part of an image reaches an encoder, measured on its own preprocessor.

Preprocessors resize and crop by many rules. Sending a picture of coordinates through one
holds for them all.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from cbmlab.data.images.refs import Size
from cbmlab.data.views import View
from cbmlab.encoders.encoder import ImageEncoder
from cbmlab.encoders.transfers import fetch

_SIZES_AT_ONCE = 64
_UNCROPPED = 0.004  # a measured margin under this share of the side is rounding


def views_of(encoder: ImageEncoder, sizes: Sequence[Size]) -> list[View]:
    """The encoder's view of an upright image of each (width, height)."""

    def measure(positions: list[int]) -> list[bytes]:
        return [_measure(encoder, sizes[position]).tobytes() for position in positions]

    keys = [f"{width}x{height}" for width, height in sizes]
    found = dict(encoder.cache(input="view").stream_bytes(keys, measure, batch_size=_SIZES_AT_ONCE))
    return [View(*np.frombuffer(found[row], "<f8").tolist()) for row in range(len(sizes))]


def _measure(encoder: ImageEncoder, size: Size) -> np.ndarray:
    """x0, y0, x1, y1."""
    width, height = size
    ramps = np.zeros((height, width, 3), dtype=np.uint8)
    ramps[..., 0] = np.rint(255 * (np.arange(width) + 0.5) / width)[None, :]
    ramps[..., 1] = np.rint(255 * (np.arange(height) + 0.5) / height)[:, None]
    seen = _pixels(encoder, Image.fromarray(ramps))
    shares = np.array([0.0, 0.0, 1.0, 1.0])
    if seen.ndim == 3:  # else it is cut into patches, which cover the whole image
        # Black and white show how the preprocessor rescales each channel.
        black = _pixels(encoder, Image.new("RGB", (32, 32), "black")).mean(axis=(1, 2))
        white = _pixels(encoder, Image.new("RGB", (32, 32), "white")).mean(axis=(1, 2))
        seen = (seen - black[:, None, None]) / (white - black)[:, None, None]
        shares[[0, 2]] = _ends(seen[0].mean(axis=0))
        shares[[1, 3]] = _ends(seen[1].mean(axis=1))
    shares[shares < _UNCROPPED] = 0
    shares[shares > 1 - _UNCROPPED] = 1
    return (shares * np.tile(size, 2)).astype("<f8")


def _pixels(encoder: ImageEncoder, image: Image.Image) -> np.ndarray:
    return fetch(encoder.inputs([encoder.prepare(image)])["pixel_values"][0]).astype(np.float64)


def _ends(ramp: np.ndarray) -> np.ndarray:
    """Where a line through the ramp starts and ends. Resampling bends it near its edges."""
    places = (np.arange(len(ramp)) + 0.5) / len(ramp)
    inner = (places > 0.1) & (places < 0.9)
    return np.polyval(np.polyfit(places[inner], ramp[inner], 1), [0, 1])
