"""A vision transformer's patches, layer by layer, streamed from the cache."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from cbmlab.cache import VectorCache
from cbmlab.data.images.refs import DECODING_VERSION, ImageRef
from cbmlab.encoders.checkpoints import Checkpoint, find_checkpoint, shared
from cbmlab.encoders.encoder import ImageBatch, ImageEncoder
from cbmlab.encoders.hardware import Compute, Hardware
from cbmlab.errors import InputError
from cbmlab.futures import ahead, in_batches
from cbmlab.storage import PathLike

DEFAULT_PATCH_MODEL = "facebook/dinov2-small"
FORMAT = 1  # of the cached patches: float16, (patches, width), each scaled to variance 1
_IMAGES_AT_ONCE = 32

# By layer, counted from 1: (n, patches, width). Patches run along the rows of a square grid.
Patches = Mapping[int, np.ndarray]


class PatchEncoder(ImageEncoder):
    """It squeezes each image into its square, so that no region is cropped away.

    An image's embedding is its class token. Computing that also caches the patches of
    `usual_layers`.
    """

    def __init__(self, checkpoint: Checkpoint, hardware: Hardware) -> None:
        super().__init__(checkpoint, hardware)
        if not self.has_patches:
            raise self._no_patches()
        config = self._config
        self.depth: int = config.num_hidden_layers
        self.width: int = config.hidden_size
        self.patch_size: int = config.patch_size
        self.grid: int = self._blank_input.shape[-1] // self.patch_size

    def quarters(self, *which: int) -> tuple[int, ...]:
        """The layers that end these quarters of the network."""
        return tuple(sorted({-(-self.depth * quarter // 4) for quarter in which}))

    @property
    def usual_layers(self) -> tuple[int, ...]:
        return self.quarters(1, 2, 3, 4)

    def check_layers(self, layers: Sequence[int]) -> None:
        if layers and max(layers) > self.depth:
            raise InputError(
                f"'{self.checkpoint.name}' has no layer {max(layers)}. Choose layers from 1 to "
                f"{self.depth}."
            )

    def stream_images(self, images: Sequence[ImageRef]) -> Iterator[tuple[int, np.ndarray]]:
        return self._streamed(images, self.cache(input="class token", decoding=DECODING_VERSION))

    def patches(self, images: Sequence[ImageRef], layers: Sequence[int]) -> Patches:
        """Of a few images at a time: each takes 4 bytes for every number."""
        import torch

        keys = [_keys(image, layers) for image in images]
        found = self._store.read_bytes(key for of_image in keys for key in of_image)
        missing = [images[row] for row, own in enumerate(keys) if not found.keys() >= set(own)]
        for batch in ahead(self.batch_of, in_batches(missing, self.batch_size)):
            found |= self._encode(batch, layers)[1]
        patches = {}
        for layer, of_layer in zip(layers, zip(*keys, strict=True), strict=True):
            halves = np.stack([np.frombuffer(found[key], "<f2") for key in of_layer])
            values = torch.from_numpy(halves).float().numpy()  # many times faster than numpy
            patches[layer] = values.reshape(len(images), -1, self.width)
        return patches

    def stream_patches(
        self, images: Sequence[ImageRef], layers: Sequence[int]
    ) -> Iterator[tuple[slice, Patches]]:
        """ImageBatch after batch, in order, with none of them held."""
        for start in range(0, len(images), _IMAGES_AT_ONCE):
            rows = slice(start, start + _IMAGES_AT_ONCE)
            yield rows, self.patches(images[rows], layers)

    def preprocessed(self, images: Sequence[Image.Image]) -> Any:
        side = self.grid * self.patch_size
        return self._squeezed(images, (side, side))

    def _encode_images(self, batch: ImageBatch) -> np.ndarray:
        return self._encode(batch, self.usual_layers)[0]

    def _encode(
        self, batch: ImageBatch, layers: Sequence[int]
    ) -> tuple[np.ndarray, dict[str, bytes]]:
        """The class tokens; and the patches by their keys, which it also stores."""
        import torch
        from torch.nn.functional import layer_norm

        tower = getattr(self._network, "vision_model", self._network)

        @torch.inference_mode()
        def tokens_of(rows: slice) -> torch.Tensor:
            pixels = batch.inputs.pixel_values[rows].to(self.hardware.device, tower.dtype)
            states = tower(pixel_values=pixels, output_hidden_states=True).hidden_states
            # Some networks' raw values overflow float16.
            tokens = torch.stack([states[layer] for layer in (*layers, self.depth)], dim=1)
            return layer_norm(tokens.float(), tokens.shape[-1:]).cpu()

        tokens = torch.cat(list(self._in_parts(tokens_of, len(batch.images))))
        count = self.grid**2
        if tokens.ndim != 4 or tokens.shape[2] < count:
            raise self._no_patches()
        last = tokens[:, -1]
        embeddings = last[:, 0] if last.shape[1] > count else last.mean(dim=1)
        patches = tokens[:, :-1, -count:].half().numpy()
        blobs = {
            key: values.astype("<f2").tobytes()
            for image, of_image in zip(batch.images, patches, strict=True)
            for key, values in zip(_keys(image, layers), of_image, strict=True)
        }
        self._store.write_bytes(blobs)
        return embeddings.numpy(), blobs

    def _no_patches(self) -> InputError:
        return InputError(
            f"'{self.checkpoint.name}' is a {self.checkpoint.model_type} model, which has no "
            "fixed grid of patches to find regions in. Use a plain vision transformer, such as "
            f"{DEFAULT_PATCH_MODEL}."
        )

    @cached_property
    def _store(self) -> VectorCache:
        return self.cache(input="patches", format=FORMAT, decoding=DECODING_VERSION)


def open_patch_encoder(
    name: PathLike, compute: Compute, revision: str | None = None
) -> PatchEncoder:
    """Shared with whoever already holds the same one, so that weights load once."""
    encoder = shared(PatchEncoder, find_checkpoint(name, revision), compute.hardware())
    encoder.needs_screening |= revision is None
    return encoder


def _keys(image: ImageRef, layers: Sequence[int]) -> list[str]:
    digest = image.digest()
    return [f"{digest} {layer}" for layer in layers]
