"""`Readout`: each concept's log odds, from the patches where that concept is to be seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cbmlab.data.dataset import content_hash
from cbmlab.data.images.refs import ImageRef
from cbmlab.encoders.patches import PatchEncoder, Patches
from cbmlab.encoders.transfers import fetch, send
from cbmlab.locating.locator import Locator
from cbmlab.models.parts import Part
from cbmlab.solvers.platt import log_odds_within

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class Pooling:
    """A weighted mean of the patches for each site: the locator's regions, then each attention."""

    layers: tuple[int, ...]
    locator: Locator | None
    queries: np.ndarray  # (attentions, width), which weigh the last layer's patches

    @property
    def regions(self) -> tuple[str, ...]:
        return () if self.locator is None else self.locator.regions

    @property
    def digest(self) -> str:
        located = () if self.locator is None else (self.locator.weight, self.locator.is_point)
        return content_hash(self.layers, self.queries, *located)

    def stream_patches(
        self, encoder: PatchEncoder, images: Sequence[ImageRef]
    ) -> Iterator[tuple[slice, Patches]]:
        """Of the layers that it pools, and those that its weights come from."""
        needed = {*self.layers, encoder.depth, *(self.locator.layers if self.locator else ())}
        return encoder.stream_patches(images, sorted(needed))

    def stream(
        self, encoder: PatchEncoder, images: Sequence[ImageRef], sites: np.ndarray
    ) -> Iterator[tuple[slice, "Tensor"]]:
        """Batches of (n, sites, layers * width), on the device."""
        queries = send(self.queries.T, encoder.hardware.device)
        chosen = send(sites, encoder.hardware.device)
        for rows, patches in self.stream_patches(encoder, images):
            attention = (patches[encoder.depth] @ queries).softmax(dim=1).mT
            weights = self.after_windows(patches, attention)[:, chosen]
            yield rows, self.pooled(patches, weights).flatten(2)

    def after_windows(self, patches: Patches, weights: "Tensor") -> "Tensor":
        """(n, sites, patches): the regions' weights, and then those that are given."""
        import torch

        if self.locator is None:
            return weights
        return torch.cat([self.locator.windows(patches), weights], dim=1)

    def pooled(self, patches: Patches, weights: "Tensor") -> "Tensor":
        """(n, sites, layers, width)."""
        import torch

        return torch.stack([weights @ patches[layer] for layer in self.layers], dim=2)


@dataclass(frozen=True, eq=False)
class Readout(Part):
    """For k concepts."""

    kind = "sites"

    pooling: Pooling
    sites: np.ndarray  # (k,) where each is read
    weight: np.ndarray  # (k, layers * width)
    bias: np.ndarray  # (k,)
    choices: np.ndarray  # (k,) numbers the softmaxes: an exclusive group, or a lone concept
    may_be_none: np.ndarray  # for each choice

    def __post_init__(self) -> None:
        if len(self.pooling.layers) * self.pooling.queries.shape[1] != self.weight.shape[1]:
            raise ValueError("the layers don't fit the weights")

    def __call__(self, encoder: PatchEncoder, images: Sequence[ImageRef]) -> np.ndarray:
        """(n, k) log odds."""
        import torch

        device = encoder.hardware.device
        sites, places = np.unique(self.sites, return_inverse=True)
        weight = send(self.weight, device)
        own = send(places, device)
        batches = self.pooling.stream(encoder, images, sites)
        logits = torch.cat([(pooled[:, own] * weight).sum(dim=2) for _, pooled in batches])
        return self.log_odds(fetch(logits) + self.bias.astype(float))

    def blocks(self, encoder: PatchEncoder, images: Sequence[ImageRef]) -> list[np.ndarray]:
        """What it reads from: the embedding, and each layer's patches, averaged over its sites."""
        batches = self.pooling.stream(encoder, images, np.unique(self.sites))
        pooled = np.concatenate([fetch(batch.mean(dim=1)) for _, batch in batches])
        return [encoder.embed(images), *np.split(pooled, len(self.pooling.layers), axis=1)]

    @property
    def digest(self) -> str:
        return content_hash(self.pooling.digest, self.sites)

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        return log_odds_within(logits, self.choices, self.may_be_none)

    @property
    def locator(self) -> Locator | None:
        return self.pooling.locator

    @property
    def concept_regions(self) -> list[str | None]:
        """Where each concept is read; None for one that is read by attention."""
        regions = self.pooling.regions
        return [regions[site] if site < len(regions) else None for site in self.sites]
