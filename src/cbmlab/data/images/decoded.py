"""Decoded pixels in a nameless temporary file, which forked processes fill and read together."""

import os
import shutil
import struct
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from PIL import Image

MOST_BYTES = 4 * 10**9
_SHARE_OF_FREE = 0.25
_SIZE = struct.Struct("<II")  # opens a place. It is written last, and reads as 0 before


class _File:
    def __init__(self) -> None:
        with tempfile.TemporaryFile() as file:
            self.number = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.number)


@dataclass(frozen=True)
class Place:
    """Room for one RGB image."""

    file: _File
    offset: int
    pixels: int

    def read(self) -> Image.Image | None:
        """None until it is written."""
        opening = os.pread(self.file.number, _SIZE.size, self.offset)
        if not any(opening):
            return None
        values = os.pread(self.file.number, 3 * self.pixels, self.offset + _SIZE.size)
        return Image.frombytes("RGB", _SIZE.unpack(opening), values)

    def write(self, image: Image.Image) -> None:
        if image.width * image.height != self.pixels:
            return
        values = image.tobytes()
        with suppress(OSError):  # on a full disk, it is decoded again
            if os.pwrite(self.file.number, values, self.offset + _SIZE.size) == len(values):
                os.pwrite(self.file.number, _SIZE.pack(*image.size), self.offset)

    def __reduce__(self) -> tuple[Any, ...]:
        """An image that is sent to another process has no place there."""
        return type(None), ()


def places_for(pixel_counts: Iterable[int]) -> Iterator[Place]:
    """For as many of the images as fit."""
    if not hasattr(os, "pwrite"):
        return
    file = _File()
    room = min(MOST_BYTES, _SHARE_OF_FREE * shutil.disk_usage(tempfile.gettempdir()).free)
    offset = 0
    for pixels in pixel_counts:
        end = offset + _SIZE.size + 3 * pixels
        if end > room:
            return
        yield Place(file, offset, pixels)
        offset = end
