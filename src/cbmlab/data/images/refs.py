"""References to images, which are loaded only when they are needed."""

import hashlib
import os
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from cbmlab.data.images import dicom
from cbmlab.data.images.decoded import Place
from cbmlab.data.images.decoding import EarlyReading, Reading, is_ordinary, to_rgb
from cbmlab.data.images.deep_pixels import deep_values, is_deep, is_deep_grey, usual_white
from cbmlab.errors import InputError
from cbmlab.inputs import note_input
from cbmlab.limits import MOST, check_size

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff"}
    | {".webp", *dicom.SUFFIXES}
)
# Part of every cache key: raise it when `to_rgb` gives other pixels for the same digest.
DECODING_VERSION = 1
_ON_ITS_SIDE = (5, 6, 7, 8)  # EXIF orientations

Size = tuple[int, int]  # width, height


@runtime_checkable
class ImageRef(Protocol):
    """An image that is loaded only when it is needed."""

    def load(self) -> Image.Image:
        """The upright RGB image."""

    def digest(self) -> str:
        """A hash of the content, whatever the image is called."""


class Header(NamedTuple):
    """What is known of an image before it is decoded."""

    is_ordinary: bool = True
    is_deep: bool = False
    profile: object = None
    has_window: bool = False  # of its own
    pixels: int = 0


@dataclass(frozen=True, kw_only=True)
class StoredImage(ABC):
    """An image as the user has it: perhaps on its side, transparent, or deeper than 8 bits."""

    reading: Reading = field(default=None, repr=False)

    @property
    @abstractmethod
    def title(self) -> str:
        """What a message calls it."""

    @abstractmethod
    def _open(self) -> AbstractContextManager[Image.Image]: ...

    @abstractmethod
    def _content(self) -> bytes: ...

    def load(self) -> Image.Image:
        with self.opened() as image:
            pixels = to_rgb(image, self.reading)
        vars(self)["_fault"] = None  # so that `fault` needn't decode it again
        return pixels

    @contextmanager
    def opened(self) -> Iterator[Image.Image]:
        """As it is stored, not yet decoded."""
        with self._reading(), self._open() as image:
            check_size("it", pixels=image.width * image.height)
            yield image

    def digest(self) -> str:
        """With the reading, wherever that changes the pixels, so that no cache mixes two."""
        content = self._digest
        if self.header.is_ordinary:
            return content
        if not isinstance(self.reading, EarlyReading):
            how = f"window {self.reading}" if self.header.is_deep else repr(self.header.profile)
        elif self.reading.white is None or self.own_white in (None, self.reading.white):
            return content
        else:
            how = str(self.reading.white)
        return hashlib.sha256(f"{content} {how}".encode()).hexdigest()

    @property
    def fault(self) -> str | None:
        """Why it cannot be used. Only a full decode notices a truncated JPEG."""
        # Not a cached_property, whose lock in Python 3.11 lets one thread decode at a time.
        if "_fault" not in vars(self):
            try:
                self.load()
            except InputError as error:
                return vars(self).setdefault("_fault", str(error))
        return vars(self)["_fault"]

    @cached_property
    def header(self) -> Header:
        return self._read_header()

    def _read_header(self) -> Header:
        try:
            with self.opened() as image:
                profile = image.info.get("icc_profile")
                has_window = image.info.get(dicom.OWN_LEVELS) is not None
                pixels = image.width * image.height
                return Header(is_ordinary(image), is_deep(image), profile, has_window, pixels)
        except InputError:
            return Header()  # reported with the other unreadable images

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """A deep image's lowest and highest finite values."""
        with self.opened() as image:
            values = deep_values(image)[0]
        values = values[np.isfinite(values)]
        return float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))

    @cached_property
    def own_white(self) -> float | None:
        """For an `EarlyReading`. None unless it is grey and deeper than 8 bits."""
        with self.opened() as image:
            return usual_white(image) if is_deep_grey(image) else None

    @cached_property
    def _digest(self) -> str:
        return self._read_digest()

    def _read_digest(self) -> str:
        with self._reading():
            return hashlib.sha256(self._content()).hexdigest()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UnidentifiedImageError as error:
            raise InputError(f"{self.title}: not an image in a known format") from error
        except Image.DecompressionBombError as error:
            raise InputError(
                f"{self.title}: it is over the limit of {MOST['pixels']:,} pixels. Scale it down."
            ) from error
        except (OSError, ValueError, SyntaxError, TypeError, IndexError, struct.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"{self.title}: {cause}") from error


@dataclass(frozen=True)
class ImageFile(StoredImage):
    bears_forking: ClassVar[bool] = True

    path: Path

    def __post_init__(self) -> None:
        note_input(self.path)  # here, since its pixels are read later and by other threads

    @property
    def title(self) -> str:
        return str(self.path)

    def load(self) -> Image.Image:
        place = vars(self).get("_place")
        if place is None:
            return super().load()
        if (image := place.read()) is None:
            image = super().load()
            place.write(image)
        return image

    @property
    def was_offered_a_place(self) -> bool:
        return "_place" in vars(self)

    def keep_at(self, place: Place | None) -> None:
        vars(self)["_place"] = place

    @property
    def has_facts(self) -> bool:
        return "_digest" in vars(self)

    def read_facts(self) -> tuple[str, Header]:
        """For `note_facts`, which another process may have to call."""
        return self._read_digest(), self._read_header()

    def note_facts(self, digest: str, header: Header) -> None:
        vars(self).update(_digest=digest, header=header)

    @property
    def exists(self) -> bool:
        try:
            return self.path.is_file()
        except OSError:  # too long to be a file name
            return False

    @property
    def is_dicom(self) -> bool:
        suffix = self.path.suffix.lower()
        if suffix in IMAGE_SUFFIXES:
            return suffix in dicom.SUFFIXES
        return self.exists and dicom.has_dicom_prefix(self.path)

    def _open(self) -> AbstractContextManager[Image.Image]:
        return dicom.open_dicom(self.path) if self.is_dicom else Image.open(self.path)

    def _content(self) -> bytes:
        return self.path.read_bytes()


@dataclass(frozen=True)
class ImageInMemory(StoredImage):
    image: Image.Image

    @property
    def title(self) -> str:
        return "An image in memory"

    def digest(self) -> str:
        return hashlib.sha256(self._content()).hexdigest()  # its pixels may have been changed

    def _open(self) -> AbstractContextManager[Image.Image]:
        return nullcontext(self.image)

    def _content(self) -> bytes:
        pixels = self.load()
        return f"{pixels.size}".encode() + pixels.tobytes()


@dataclass(frozen=True)
class Crop:
    image: ImageRef
    box: tuple[int, int, int, int]  # x0, y0, x1, y1 in the upright image's pixels

    @property
    def bears_forking(self) -> bool:
        return bears_forking(self.image)

    def load(self) -> Image.Image:
        return self.image.load().crop(self.box)

    def digest(self) -> str:
        return hashlib.sha256(f"{self.image.digest()} {self.box}".encode()).hexdigest()


def bears_forking(image: ImageRef) -> bool:
    """Whether a copy of this process can load it. A user's own data set may read through an open
    file, whose position the copies would share.
    """
    return getattr(image, "bears_forking", False)


def content_digest(image: ImageRef) -> str:
    """A hash that stays the same under any window."""
    return image._digest if isinstance(image, StoredImage) else image.digest()


def as_image_refs(images: object) -> tuple[ImageRef, ...]:
    """One path or PIL image, or any number of them."""
    if isinstance(images, str | os.PathLike) or not isinstance(images, Iterable):
        images = [images]
    return tuple(_as_image_ref(image) for image in images)


def upright_size(image: ImageRef) -> Size:
    """The size of `image.load()`, from the header alone where that is certain."""
    if isinstance(image, ImageFile):
        with image.opened() as file:
            if file.format in ("JPEG", "PNG"):
                is_turned = file.getexif().get(ExifTags.Base.Orientation) in _ON_ITS_SIDE
                return (file.height, file.width) if is_turned else file.size
    return image.load().size


def _as_image_ref(image: object) -> ImageRef:
    if isinstance(image, str | os.PathLike):
        return ImageFile(image if isinstance(image, Path) else Path(image))
    if isinstance(image, Image.Image):
        return ImageInMemory(image)
    if isinstance(image, ImageRef):
        return image
    raise InputError(
        f"An image must be a path or a PIL image, not {type(image).__name__}. Only a model that "
        "was trained on features takes an array."
    )
