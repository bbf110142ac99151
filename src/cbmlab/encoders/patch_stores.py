"""Where patches wait to be read again: on disk, or on a device that computes them faster."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from cbmlab.cache import VectorCache
from cbmlab.cache_folder import make_room
from cbmlab.encoders.transfers import fetch

if TYPE_CHECKING:
    from torch import Tensor

FORMAT = 1  # on disk: float16, (patches, width), each scaled to variance 1


class PatchesOnDisk:
    """In a full cache they take the place of the oldest, but never of those that are in use."""

    def __init__(self, cache: VectorCache, device: str) -> None:
        self._cache = cache
        self._device = device
        self._in_use: set[str] = set()
        self._may_replace = True

    def holds(self, keys: Iterable[str]) -> set[str]:
        held = self._cache.holds(keys)
        self._in_use |= held
        return held

    def read(self, keys: Iterable[str]) -> dict[str, "Tensor"]:
        import torch

        blobs = self._cache.read_bytes(keys).items()
        values = {key: np.frombuffer(blob, "<f2") for key, blob in blobs}
        return {key: torch.tensor(own, device=self._device) for key, own in values.items()}

    def write(self, patches: Mapping[str, "Tensor"]) -> None:
        self._in_use.update(patches)
        if not make_room(sum(own.nbytes for own in patches.values()), self._cache.path):
            if self._may_replace:
                self._may_replace = self._cache.forget_oldest(len(patches), but=self._in_use)
            if not self._may_replace:
                return
        blobs = {key: fetch(own).astype("<f2").tobytes() for key, own in patches.items()}
        self._cache.write_bytes(blobs)


class PatchesOnDevice:
    """The first that come, up to `room` bytes, for as long as the encoder is in use."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._held: dict[str, Tensor] = {}

    def holds(self, keys: Iterable[str]) -> set[str]:
        return set(self.read(keys))

    def read(self, keys: Iterable[str]) -> dict[str, "Tensor"]:
        return {key: self._held[key] for key in keys if key in self._held}

    def write(self, patches: Mapping[str, "Tensor"]) -> None:
        if (size := sum(own.nbytes for own in patches.values())) <= self._room:
            self._room -= size
            self._held |= patches
