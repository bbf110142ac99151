"""A vision transformer's patches, layer by layer, a batch at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from cbmlab.cache_folder import Kind
from cbmlab.data.images.loader import digests_of
from cbmlab.data.images.refs import DECODING_VERSION, ImageRef
from cbmlab.encoders.checkpoints import Checkpoint, find_checkpoint, shared
from cbmlab.encoders.encoder import FedImage, ImageEncoder
from cbmlab.encoders.hardware import Compute, Hardware
from cbmlab.encoders.patch_stores import FORMAT, PatchesOnDevice, PatchesOnDisk
from cbmlab.encoders.transfers import fetch, fetch_later
from cbmlab.errors import InputError
from cbmlab.futures import in_batches
from cbmlab.storage import PathLike

if TYPE_CHECKING:
    from torch import Tensor

DEFAULT_PATCH_MODEL = "facebook/dinov2-small"
_IMAGES_AT_ONCE = 32

# By layer, counted from 1: (n, patches, width), on the device. Each is scaled to variance 1,
# and they run along the rows of a square grid.
Patches = Mapping[int, "Tensor"]


class PatchEncoder(ImageEncoder):
    """It squeezes each image into its square, so that no region is cropped away.

    An image's embedding is its class token. Computing that also keeps the patches of
    `usual_layers`.
    """

    def __init__(self, checkpoint: Checkpoint, hardware: Hardware) -> None:
        super().__init__(checkpoint, hardware)
        if not self.has_patches or self.input_size is None:
            raise self._no_patches()
        config = self._config
        self.depth: int = config.num_hidden_layers
        self.width: int = config.hidden_size
        self.patch_size: int = config.patch_size
        self.grid: int = self.input_size[0] // self.patch_size
        self.input_size = (self.grid * self.patch_size,) * 2
        if self.preparation is not None:
            self.preparation = replace(self.preparation, size=self.input_size)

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

    def stream(self, images: Sequence[ImageRef]) -> Iterator[tuple[int, np.ndarray]]:
        return self._streamed(images, self.cache(input="class token", decoding=DECODING_VERSION))

    def patches(self, images: Sequence[ImageRef], layers: Sequence[int]) -> dict[int, np.ndarray]:
        """Of a few images: each takes 4 bytes for every number."""
        shape = len(images), self.grid**2, self.width
        found = {layer: np.empty(shape, np.float32) for layer in layers}
        for rows, patches in self.stream_patches(images, layers):
            for layer in layers:
                found[layer][rows] = fetch(patches[layer])
        return found

    def stream_patches(
        self, images: Sequence[ImageRef], layers: Sequence[int], at_once: int | None = None
    ) -> Iterator[tuple[slice, Patches]]:
        """Batch after batch, in order, with none of them held."""
        at_once = at_once or max(_IMAGES_AT_ONCE, self.batch_size)
        digests = digests_of(images)
        stored = self._store.holds(key for own in set(digests) for key in _keys(own, layers))
        is_missing = [not stored.issuperset(_keys(digest, layers)) for digest in digests]
        with closing(self.feed(list(compress(images, is_missing)))) as prepared:
            for start in range(0, len(images), at_once):
                rows = range(start, min(start + at_once, len(images)))
                fed = {row: next(prepared) for row in rows if is_missing[row]}
                found = self._store.read(key for row in rows for key in _keys(digests[row], layers))
                # What was stored may be damaged, or gone by now.
                lacking = [
                    FedImage(digests[row], fed.get(row) or self.prepare(images[row].load()))
                    for row in rows
                    if not all(key in found for key in _keys(digests[row], layers))
                ]
                for batch in in_batches(lacking, self.batch_size):
                    found |= self._encode(batch, layers)[1]
                some = slice(rows.start, rows.stop)
                yield some, {layer: self._stacked(found, digests[some], layer) for layer in layers}

    def _stacked(
        self, found: Mapping[str, "Tensor"], digests: Sequence[str], layer: int
    ) -> "Tensor":
        import torch

        halves = torch.stack([found[_key(digest, layer)] for digest in digests])
        return halves.float().view(len(digests), -1, self.width)

    @property
    def _squeezes(self) -> bool:
        return True

    def _encode_images(self, batch: Sequence[FedImage]) -> Iterator[np.ndarray]:
        return fetch_later(self._encode(batch, self.usual_layers)[0])

    def _encode(
        self, batch: Sequence[FedImage], layers: Sequence[int]
    ) -> tuple["Tensor", dict[str, "Tensor"]]:
        """The class tokens; and the patches by their keys, which it also stores."""
        import torch
        from torch.nn.functional import layer_norm

        network = self._network_for_a_pass()
        tower = getattr(network, "vision_model", network)
        count = self.grid**2

        @torch.no_grad()
        def tokens_of(rows: slice) -> tuple[torch.Tensor, torch.Tensor]:
            inputs = self.inputs((image.prepared for image in batch[rows]), tower.dtype)
            states = tower(
                pixel_values=inputs["pixel_values"], output_hidden_states=True
            ).hidden_states
            if states[self.depth].ndim != 3 or states[self.depth].shape[1] < count:
                raise self._no_patches()
            # Some networks' raw values overflow float16.
            normed = {n: layer_norm(states[n].float(), [self.width]) for n in {*layers, self.depth}}
            last = normed[self.depth]
            embeddings = last[:, 0].clone() if last.shape[1] > count else last.mean(dim=1)
            return embeddings, torch.stack([normed[n][:, -count:].half() for n in layers], dim=1)

        embeddings, parts = zip(*self._in_parts(tokens_of, len(batch)), strict=True)
        keys = (key for image in batch for key in _keys(image.digest, layers))
        each = (own for part in parts for own in part.view(-1, count * self.width))
        patches = dict(zip(keys, each, strict=True))
        self._store.write(patches)
        return torch.cat(embeddings), patches

    def _no_patches(self) -> InputError:
        return InputError(
            f"'{self.checkpoint.name}' is a {self.checkpoint.model_type} model, which has no "
            "fixed grid of patches to find regions in. Use a plain vision transformer, such as "
            f"{DEFAULT_PATCH_MODEL}."
        )

    @cached_property
    def _store(self) -> PatchesOnDisk | PatchesOnDevice:
        if self.hardware.is_fast:
            return PatchesOnDevice(self.hardware.spare_bytes(in_memory=0))
        cache = self.cache(Kind.PATCHES, input="patches", format=FORMAT, decoding=DECODING_VERSION)
        return PatchesOnDisk(cache, self.hardware.device)


def open_patch_encoder(
    name: PathLike, compute: Compute, revision: str | None = None
) -> PatchEncoder:
    """Shared with whoever already holds the same one, so that weights load once."""
    encoder = shared(PatchEncoder, find_checkpoint(name, revision), compute.hardware())
    encoder.needs_screening |= revision is None
    return encoder


def _keys(digest: str, layers: Sequence[int]) -> list[str]:
    return [_key(digest, layer) for layer in layers]


def _key(digest: str, layer: int) -> str:
    return f"{digest} {layer}"
