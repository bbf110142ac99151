"""The values of an image that has more than 8 bits to a channel."""

import io
import sys
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from cbmlab.errors import InputError

_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_DEEP_COLOUR = ("RGB", "RGBX", "RGBA")


def is_deep(image: Image.Image) -> bool:
    return is_deep_grey(image) or ";16" in _raw_mode(image) or _has_deep_planes(image)


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def deep_values(image: Image.Image) -> tuple[np.ndarray, Image.Image | None]:
    """Upright, (height, width) or (height, width, 3); and the alpha channel, if there is one."""
    if is_deep_grey(image):
        return np.asarray(ImageOps.exif_transpose(image), dtype=np.float64), None
    if _has_deep_planes(image):
        raise InputError(
            "its 16-bit colours lie in separate planes. Save them interleaved, or as PNG"
        )
    # Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
    layout, _, order = _raw_mode(image).partition(";16")
    high = _decoded_as(image, _raw_mode(image))
    alpha = high.getchannel("A") if high.mode == "RGBA" else None
    if layout == "LA":  # four bytes to a pixel, of which the grey's are the first two
        both = np.asarray(_decoded_as(image, "RGBA"))
        return 256.0 * both[..., 0] + both[..., 1], alpha
    if layout not in _DEEP_COLOUR:
        raise InputError(f"16-bit {layout} cannot be read. Save it as RGB or grey")
    low = _decoded_as(image, f"{layout};16{_OTHER_BYTE_ORDER[order]}")
    return (256.0 * np.asarray(high) + np.asarray(low))[..., :3], alpha


def usual_white(image: Image.Image) -> float:
    """The top of the smallest usual range that holds a grey image's values."""
    brightest = float(np.nan_to_num(np.asarray(image, dtype=np.float64)).max())
    usual = ([1] if image.mode == "F" else []) + [2**bits - 1 for bits in (8, 12, 16)]
    return next((float(top) for top in usual if brightest <= top), brightest)


def _has_deep_planes(image: Image.Image) -> bool:
    tags = getattr(image, "tag_v2", {})
    is_planar = tags.get(ExifTags.Base.PlanarConfiguration) == 2
    return is_planar and 16 in tags.get(ExifTags.Base.BitsPerSample, ())


def _raw_mode(image: Any) -> str:
    """How a PNG or TIFF that is not yet decoded lays out its pixels."""
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return ""
    arguments = image.tile[0].args
    return str(arguments if image.format == "PNG" else arguments[0])


def _decoded_as(image: Any, raw_mode: str) -> Image.Image:
    """From a second copy of its file, since an image can be decoded only once."""
    image.fp.seek(0)
    with Image.open(io.BytesIO(image.fp.read())) as opened:
        copy: Any = opened
        copy.seek(image.tell())
        copy.tile = [
            type(tile)(*tile[:3], raw_mode if copy.format == "PNG" else (raw_mode, *tile.args[1:]))
            for tile in copy.tile
        ]
        return ImageOps.exif_transpose(copy)
