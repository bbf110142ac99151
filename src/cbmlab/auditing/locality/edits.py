"""Images with a region hidden or swapped. They are drawn when loaded, so many can be held."""

import base64
import hashlib
import zlib
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from cbmlab.data.images.refs import ImageRef, Size, bears_forking

# Part of each edit's cache key: raise it when an edit is drawn differently.
_DRAWING_VERSION = 1
INSIDE = 1
OTHER_REGION = 2

Corners = tuple[int, int, int, int]


@dataclass(frozen=True)
class Stencil:
    """A small map that is stretched over an image: `INSIDE`, `OTHER_REGION`, or 0."""

    width: int
    packed: str

    @classmethod
    def of(cls, inside: np.ndarray, marked: np.ndarray | None = None) -> "Stencil":
        codes = np.zeros(inside.shape, dtype=np.uint8)
        if marked is not None:
            codes[marked] = OTHER_REGION
        codes[inside] = INSIDE
        return cls(inside.shape[1], base64.b64encode(zlib.compress(codes.tobytes(), 1)).decode())

    def identity(self) -> str:
        return f"Stencil(width={self.width}, packed='{self.packed}')"

    def codes(self, size: Size) -> np.ndarray:
        flat = np.frombuffer(zlib.decompress(base64.b64decode(self.packed)), np.uint8)
        return _stretched(flat.reshape(-1, self.width), size)

    def mask(self, size: Size) -> np.ndarray:
        return self.codes(size) == INSIDE


@dataclass(frozen=True)
class Hidden:
    image: ImageRef
    where: Stencil
    colour: tuple[int, ...]

    @property
    def bears_forking(self) -> bool:
        return bears_forking(self.image)

    def load(self) -> Image.Image:
        image = self.image.load().copy()
        image.paste(self.colour, mask=Image.fromarray(self.where.mask(image.size)))
        return image

    def digest(self) -> str:
        return _digest(f"'hidden', '{self.image.digest()}', {self.where.identity()}, {self.colour}")


@dataclass(frozen=True)
class Swapped:
    """The largest piece of the donor's region is stretched over each piece of the image's.

    It brings its own outline where that takes nothing from another marked region, in either image.
    """

    image: ImageRef
    where: Stencil
    donor: ImageRef
    donor_where: Stencil

    @property
    def bears_forking(self) -> bool:
        return bears_forking(self.image) and bears_forking(self.donor)

    def load(self) -> Image.Image:
        patch, outline = self._patch()
        image = self.image.load().copy()
        codes = self.where.codes(image.size)
        for x0, y0, x1, y1 in _pieces(codes == INSIDE):
            size = x1 - x0, y1 - y0
            under = codes[y0:y1, x0:x1]
            covered = (under == INSIDE) | (_stretched(outline, size) & (under != OTHER_REGION))
            stretched = patch.resize(size, Image.Resampling.BILINEAR)
            image.paste(stretched, (x0, y0), Image.fromarray(covered))
        return image

    def digest(self) -> str:
        own = f"'{self.image.digest()}', {self.where.identity()}"
        return _digest(f"'swapped', {own}, '{self.donor.digest()}', {self.donor_where.identity()}")

    def _patch(self) -> tuple[Image.Image, np.ndarray]:
        donor = self.donor.load()
        codes = self.donor_where.codes(donor.size)
        x0, y0, x1, y1 = max(_pieces(codes == INSIDE), key=_area)
        codes = codes[y0:y1, x0:x1]
        pixels = np.asarray(donor.crop((x0, y0, x1, y1)))
        is_foreign = codes == OTHER_REGION
        if is_foreign.any():  # else a wall would bring the object that stands before it
            nearest = ndimage.distance_transform_edt(
                is_foreign, return_distances=False, return_indices=True
            )
            pixels = pixels[tuple(nearest)]
        return Image.fromarray(pixels), codes == INSIDE


def _pieces(mask: np.ndarray) -> list[Corners]:
    """The box around each connected piece."""
    rows = np.flatnonzero(mask.any(axis=1))
    columns = np.flatnonzero(mask.any(axis=0))
    top = int(rows[0])
    left = int(columns[0])
    labels, _ = ndimage.label(mask[top : rows[-1] + 1, left : columns[-1] + 1], np.ones((3, 3)))
    return [
        (left + across.start, top + down.start, left + across.stop, top + down.stop)
        for down, across in ndimage.find_objects(labels)
    ]


def _area(box: Corners) -> int:
    return (box[2] - box[0]) * (box[3] - box[1])


def _stretched(values: np.ndarray, size: Size) -> np.ndarray:
    if values.shape == size[::-1]:
        return values
    return np.asarray(Image.fromarray(values).resize(size, Image.Resampling.NEAREST))


def _digest(described: str) -> str:
    """Cached embeddings are found by this very text."""
    return hashlib.sha256(f"({_DRAWING_VERSION}, {described})".encode()).hexdigest()
