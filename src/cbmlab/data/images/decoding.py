"""From an image as it is stored to the 8-bit RGB pixels that a viewer would show."""

from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence

from cbmlab.data.images import dicom
from cbmlab.data.images.colour_profiles import in_srgb, needs_conversion
from cbmlab.data.images.deep_pixels import deep_values, is_deep, is_deep_grey, usual_white
from cbmlab.data.images.windows import Window, robust_window
from cbmlab.errors import InputError


@dataclass(frozen=True)
class EarlyReading:
    """As models of formats 1 to 5 read: from 0 to a white level, the first page, no profile."""

    white: float | None = None  # None is each image's `usual_white`


# With None, a deep image gets the window that its file states, or else one from its own values.
Reading = Window | EarlyReading | None


def to_rgb(image: Image.Image, reading: Reading = None) -> Image.Image:
    """Upright, in sRGB, on white where transparent, and through the window if it is deep."""
    if isinstance(reading, EarlyReading):
        image = _from_zero_to_white(image, reading.white)
    elif _is_stack(image):
        raise InputError("it has several pages or frames. Save the one that you mean by itself")
    elif is_deep(image):
        image = _through_window(image, reading)
    else:
        image = in_srgb(_upright(image))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    image = image.convert("RGB")
    image.info = {}  # a caption or a comment could tell an annotator the class
    return image


def is_ordinary(image: Image.Image) -> bool:
    """Whether every `Reading` gives the same pixels. The header is enough to tell."""
    return not (is_deep(image) or needs_conversion(image) or _is_stack(image))


def _upright(image: Image.Image) -> Image.Image:
    """Pillow would copy an image that is upright already."""
    image.load()
    is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    return image if is_upright else ImageOps.exif_transpose(image)


def _through_window(image: Image.Image, window: Window | None) -> Image.Image:
    is_negative = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
    values, alpha = deep_values(image)
    is_negative = image.info.get(dicom.IS_NEGATIVE, is_negative)
    levels = None if window else image.info.get(dicom.OWN_LEVELS)
    if levels is None:
        levels = (window or robust_window(values)).levels(values)
    shown = Image.fromarray(255 - levels if is_negative else levels)
    if alpha is not None:
        shown.putalpha(alpha)
    return shown


def _from_zero_to_white(image: Image.Image, white: float | None) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if not is_deep_grey(image):
        return image
    values = np.nan_to_num(np.asarray(image, dtype=np.float64)).clip(min=0)
    levels = values * (255 / (white or usual_white(image)))
    return Image.fromarray(np.rint(levels.clip(max=255)).astype(np.uint8))


def _is_stack(image: Image.Image) -> bool:
    """A thumbnail, a pyramid's smaller levels and a phone's depth map are no pages.

    A PIL image that its owner has loaded, or turned to a later page, is that page alone.
    """
    if image.format in (None, "MPO") or image.tell() > 0:
        return False
    is_loaded = image.format in ("GIF", "PNG", "TIFF") and not getattr(image, "tile", None)
    if is_loaded or not getattr(image, "is_animated", False):
        return False
    if image.format != "TIFF":
        return True
    areas = [page.width * page.height for page in ImageSequence.Iterator(image)]
    image.seek(0)
    return max(areas[1:]) >= areas[0]
