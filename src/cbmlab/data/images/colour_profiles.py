"""Embedded ICC profiles, which say what colours an image's values stand for."""

import io
import itertools
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_COLOUR_MODES = {"L": "L", "LA": "L", "P": "RGB", "RGB": "RGB", "RGBA": "RGB", "CMYK": "CMYK"}
_SAME_COLOUR = 3  # levels of 255, by which the many sRGB profiles differ among themselves


def needs_conversion(image: Image.Image) -> bool:
    return _transform_of(image) is not None


def in_srgb(image: Image.Image) -> Image.Image:
    if (transform := _transform_of(image)) is None:
        return image
    converted = transform.apply(image.convert(_COLOUR_MODES[image.mode]))
    if image.has_transparency_data:
        converted.putalpha(image.convert("RGBA").getchannel("A"))
    return converted


def _transform_of(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    profile = image.info.get("icc_profile")
    if not isinstance(profile, bytes) or image.mode not in _COLOUR_MODES:
        return None
    return _to_srgb(profile, _COLOUR_MODES[image.mode])


@lru_cache(maxsize=64)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if it changes no colour. As in a viewer, a damaged or unfitting profile is ignored."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
    colours = np.array(list(itertools.product(range(0, 256, 51), repeat=len(mode))), np.uint8)
    chart = Image.frombytes(mode, (len(colours), 1), colours.tobytes())
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"), int)
    return transform if np.abs(change).max() > _SAME_COLOUR else None
