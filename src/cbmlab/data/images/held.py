"""Images inside a frame, a data set or a Parquet file, which are fetched when they are needed."""

import io
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
from PIL import Image

from cbmlab.data.arrays import to_numpy
from cbmlab.data.images.refs import StoredImage
from cbmlab.errors import InputError

_CHANNELS = (1, 3, 4)
_fetching = RLock()  # a user's data set may not bear two threads at once


@dataclass(frozen=True, eq=False)
class HeldImage(StoredImage):
    name: str
    # From a row, whatever `is_image` accepts, or a path.
    fetch: Callable[[int], Any] = field(repr=False)
    row: int

    @property
    def title(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return self is other

    __hash__ = object.__hash__

    def _open(self) -> AbstractContextManager[Image.Image]:
        found = self._fetched()
        return Image.open(io.BytesIO(found)) if isinstance(found, bytes) else nullcontext(found)

    def _content(self) -> bytes:
        """A file's own bytes, so that its copy on disk shares the cache."""
        if isinstance(found := self._fetched(), bytes):
            return found
        return f"{found.size} {found.mode} {found.getpalette()}".encode() + found.tobytes()

    def _fetched(self) -> bytes | Image.Image:
        with _fetching:
            found = self.fetch(self.row)
        if isinstance(found, Mapping):  # as Hugging Face stores it
            found = found.get("bytes") or found.get("path")
        if found is None:
            raise InputError("it is missing")
        if isinstance(found, str | os.PathLike):
            return Path(found).read_bytes()
        return found if isinstance(found, bytes | Image.Image) else _from_array(found)


def is_image(value: object) -> bool:
    is_stored = isinstance(value, Mapping) and set(value) == {"bytes", "path"}
    return is_stored or isinstance(value, bytes | Image.Image) or getattr(value, "ndim", 0) > 1


def _from_array(given: Any) -> Image.Image:
    pixels = to_numpy(given, "The image")
    if pixels.ndim == 3 and pixels.shape[0] in _CHANNELS and pixels.shape[2] not in _CHANNELS:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.ndim != 2 and not (pixels.ndim == 3 and pixels.shape[2] in _CHANNELS):
        raise InputError(f"an array of shape {tuple(given.shape)} is not an image")
    if pixels.dtype == np.uint16 and pixels.ndim == 2:
        return Image.fromarray(pixels)
    white = 255 if pixels.dtype.kind in "iu" else 1
    if not (pixels.min() >= 0 and pixels.max() <= white):
        raise InputError(
            f"its values run from {pixels.min():.3g} to {pixels.max():.3g}, not from 0 to {white}. "
            "Give the images without Normalize, since each model prepares them in its own way. "
            "Give measurements, such as a CT's, as PIL images of the mode I or F"
        )
    return Image.fromarray(np.rint(pixels * (255 / white)).astype(np.uint8))
