"""`Preparation`: what a checkpoint's preprocessor does to an image, without calling it."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from cbmlab.data.images.refs import Size
from cbmlab.encoders.checkpoints import Checkpoint, load_image_processor
from cbmlab.encoders.transfers import send_stacked

if TYPE_CHECKING:
    from torch import Tensor

Prepared = Mapping[str, np.ndarray]  # one image's part of each of a network's keywords

# These resize, perhaps crop, and scale each channel. The tests compare each with its own class.
_PLAIN = ("Bit", "CLIP", "ConvNext", "Siglip", "ViT")
_SCALING = ("do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std")
# A file that states all of these leaves nothing to its class's defaults.
_STATED = {
    "Siglip": ("do_resize", "size", "resample", *_SCALING),
    "Bit": ("do_resize", "size", "resample", "do_center_crop", "crop_size", *_SCALING),
}


@dataclass(frozen=True)
class Preparation:
    """A network's input is the resized bytes, times `scale`, plus `shift`, by channel."""

    size: Size
    resample: Image.Resampling
    scale: tuple[float, ...]
    shift: tuple[float, ...]

    def resized(self, image: Image.Image) -> np.ndarray:
        """(height, width, 3) bytes."""
        return np.asarray(image.resize(self.size, self.resample))


def processed(processor: Any, image: Image.Image, **settings: object) -> Prepared:
    """By the preprocessor itself."""
    found = processor([image], return_tensors="np", **settings)
    return {name: values[0] for name, values in found.items()}


def batch_on(prepared: Sequence[Prepared], device: str, dtype: Any) -> dict[str, "Tensor"]:
    """A network's keywords. Those that are floats get `dtype`."""
    sent = {name: send_stacked([own[name] for own in prepared], device) for name in prepared[0]}
    return {name: own.to(dtype) if own.is_floating_point() else own for name, own in sent.items()}


def preparation_of(
    checkpoint: Checkpoint, image_size: int | None, squeezes: bool
) -> Preparation | None:
    """None where only the preprocessor itself will do. If it `squeezes`, nothing is cropped."""
    settings = settings_of(checkpoint, image_size)
    if _family(settings) not in _PLAIN or settings.get("do_pad") or not settings["do_resize"]:
        return None
    crops = settings.get("do_center_crop")
    size = settings["crop_size" if crops else "size"]
    keeps_shape = "height" not in size
    if not squeezes and (crops or keeps_shape):
        return None
    sides = ("shortest_edge",) * 2 if keeps_shape else ("width", "height")
    if not all(side in size for side in sides):
        return None
    factor = settings["rescale_factor"] if settings["do_rescale"] else 1
    mean, spread = (
        np.broadcast_to(settings[key] if settings["do_normalize"] else neutral, 3)
        for key, neutral in (("image_mean", 0), ("image_std", 1))
    )
    return Preparation(
        (size[sides[0]], size[sides[1]]),
        Image.Resampling.BICUBIC if squeezes else Image.Resampling(settings["resample"]),
        tuple((factor / spread).tolist()),
        tuple((-mean / spread).tolist()),
    )


def settings_of(checkpoint: Checkpoint, image_size: int | None = None) -> Mapping[str, Any]:
    """The preprocessor's."""
    stated = None if image_size else _stated_settings(checkpoint)
    return stated or load_image_processor(checkpoint, image_size).to_dict()


def _stated_settings(checkpoint: Checkpoint) -> Mapping[str, Any] | None:
    """None unless its file gives them all. Asking transformers takes seconds."""
    if (checkpoint.folder / "processor_config.json").exists():  # which would come first
        return None
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        stated = json.loads((checkpoint.folder / "preprocessor_config.json").read_bytes())
        size = stated["crop_size" if stated.get("do_center_crop") else "size"]
        if "height" in size and all(stated[key] is not None for key in _STATED[_family(stated)]):
            return dict(stated)
    return None


def _family(settings: Mapping[str, Any]) -> str:
    return str(settings.get("image_processor_type")).partition("ImageProcessor")[0]
