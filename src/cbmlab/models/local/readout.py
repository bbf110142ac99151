"""`Readout`: each concept's log odds, from the patches where that concept is to be seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from cbmlab.data.dataset import content_hash
from cbmlab.data.images.refs import ImageRef
from cbmlab.encoders.patches import PatchEncoder, Patches
from cbmlab.locating.locator import Locator
from cbmlab.models.parts import Part
from cbmlab.solvers.platt import log_odds_within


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
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Batches of (n, sites, layers * width)."""
        for rows, patches in self.stream_patches(encoder, images):
            weights = softmax(patches[encoder.depth] @ self.queries.T, axis=1).swapaxes(1, 2)
            if self.locator is not None:
                weights = np.hstack([self.locator.find(patches).windows, weights])
            weights = weights[:, sites]
            yield rows, np.dstack([weights @ patches[layer] for layer in self.layers])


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
        logits = np.empty((len(images), len(self.sites)))
        sites = np.unique(self.sites)
        for rows, pooled in self.pooling.stream(encoder, images, sites):
            for place, site in enumerate(sites):
                own = self.sites == site
                logits[rows, own] = pooled[:, place] @ self.weight[own].T + self.bias[own]
        return self.log_odds(logits)

    def blocks(self, encoder: PatchEncoder, images: Sequence[ImageRef]) -> list[np.ndarray]:
        """What it reads from: the embedding, and each layer's patches, averaged over its sites."""
        batches = self.pooling.stream(encoder, images, np.unique(self.sites))
        pooled = np.concatenate([batch.mean(axis=1) for _, batch in batches])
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
