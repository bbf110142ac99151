"""`PartReadout`: an image's features, part by part, which few labels can choose among.

Parts are clusters of patches, such as a cell's nucleus and its cytoplasm. They are found without
any label. A marked region is a site like them, which the locator finds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from cbmlab.data.dataset import content_hash
from cbmlab.data.images.refs import ImageRef
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.encoders.transfers import fetch, send
from cbmlab.locating.locator import Locator
from cbmlab.models.local.readout import Pooling
from cbmlab.models.parts import Part

if TYPE_CHECKING:
    from torch import Tensor

PARTS = 8
_DIRECTIONS = 48  # kept for each site and layer
_CLUSTERED_IMAGES, _CLUSTERED_PATCHES, _STARTS = 128, 8000, 3
_SAMPLED_IMAGES = 1000  # for the principal directions
_SHARPNESS = 4.0  # of a patch's choice among the parts, in standard deviations
ABSENT_PATCHES = 2  # a part that covers fewer is mostly read as zeros
_EMBEDDING_SHARE = 0.15  # of the features' variance


@dataclass(frozen=True, eq=False)
class PartReadout(Part):
    """Its features are the image's embedding, and then a block for each site and layer."""

    kind = "parts"

    pooling: Pooling  # whose queries, with the offsets, give a patch's logit for each part
    offsets: np.ndarray  # (parts,)
    means: np.ndarray  # (sites, layers, width)
    axes: np.ndarray  # (sites, layers, width, directions)
    embedding_mean: np.ndarray  # (width,)
    embedding_scale: np.ndarray  # (1,)
    concept_regions: Sequence[str | None] = ()  # for each concept that is read nowhere else

    def __post_init__(self) -> None:
        sites = len(self.pooling.regions) + len(self.pooling.queries)
        if self.means.shape[:2] != (sites, len(self.pooling.layers)):
            raise ValueError("the sites and layers don't fit the weights")

    def __call__(self, encoder: PatchEncoder, images: Sequence[ImageRef]) -> np.ndarray:
        """(n, features), whose variances sum to about 1."""
        width = len(self.embedding_mean)
        features = np.empty((len(images), width + self.columns.size), dtype=np.float32)
        features[:, :width] = encoder.embed(images) - self.embedding_mean
        features[:, :width] *= self.embedding_scale
        means, axes = (send(own, encoder.hardware.device) for own in (self.means, self.axes))
        for rows, pooled in _pooled(self.pooling, self.offsets, encoder, images):
            blocks = (pooled - means).movedim(0, 2) @ axes
            features[rows, width:] = fetch(blocks.movedim(2, 0).flatten(1))
        return features

    def blocks(self, encoder: PatchEncoder, images: Sequence[ImageRef]) -> list[np.ndarray]:
        return [self(encoder, images)]

    @property
    def digest(self) -> str:
        return content_hash(self.pooling.digest, self.axes)

    @property
    def locator(self) -> Locator | None:
        return self.pooling.locator

    @property
    def columns(self) -> np.ndarray:
        """(sites, layers, directions): where each stands among the features. Regions come first."""
        sites, layers, width, directions = self.axes.shape
        return width + np.arange(sites * layers * directions).reshape(sites, layers, directions)

    def reading_only_at(self, regions: Sequence[str | None]) -> "PartReadout":
        return replace(self, concept_regions=tuple(regions))


def fit_part_readout(
    encoder: PatchEncoder, images: Sequence[ImageRef], locator: Locator | None
) -> PartReadout:
    """It sees no class and no concept, and the order of the images changes nothing."""
    embeddings = encoder.embed(images)
    sample = sorted(images, key=lambda image: image.digest())[:_SAMPLED_IMAGES]
    queries, offsets = _find_parts(encoder, sample[:_CLUSTERED_IMAGES])
    pooling = Pooling(encoder.usual_layers, locator, queries)
    pooled = np.concatenate([fetch(own) for _, own in _pooled(pooling, offsets, encoder, sample)])
    means = pooled.mean(axis=0)
    pooled -= means
    blocks = np.moveaxis(pooled, 0, 2)
    variances, directions = np.linalg.eigh(blocks.swapaxes(2, 3) @ blocks / len(sample))
    kept = variances[..., -_DIRECTIONS:].sum(axis=-1)
    # Every site counts alike. Within one, a layer that varies more counts for more.
    site_variances = kept.sum(axis=1).clip(min=1e-6)
    scales = np.sqrt((1 - _EMBEDDING_SHARE) / len(kept) / site_variances)
    axes = directions[..., -_DIRECTIONS:] * scales[:, None, None, None]
    scale = np.sqrt(_EMBEDDING_SHARE / embeddings.var(axis=0).sum(keepdims=True).clip(min=1e-12))
    return PartReadout(pooling, offsets, means, axes, embeddings.mean(axis=0), scale)


def _find_parts(encoder: PatchEncoder, images: Sequence[ImageRef]) -> tuple[np.ndarray, np.ndarray]:
    """The queries and offsets under which the nearest of k means has the largest logit."""
    from sklearn.cluster import KMeans

    patches = encoder.patches(images, [encoder.depth])[encoder.depth].reshape(-1, encoder.width)
    patches = patches[np.random.default_rng(0).permutation(len(patches))[:_CLUSTERED_PATCHES]]
    count = min(PARTS, len(np.unique(patches, axis=0)))
    centres = KMeans(count, n_init=_STARTS, random_state=0).fit(patches).cluster_centers_
    offsets = -(centres**2).sum(axis=1) / 2
    logits = patches @ centres.T + offsets
    sharpness = _SHARPNESS / (float(np.sqrt(logits.var(axis=1).mean())) or 1.0)
    return sharpness * centres, sharpness * offsets


def _pooled(
    pooling: Pooling, offsets: np.ndarray, encoder: PatchEncoder, images: Sequence[ImageRef]
) -> Iterator[tuple[slice, "Tensor"]]:
    """Batches of (n, sites, layers, width), on the device: each site's mean patch."""
    queries, biases = (send(own, encoder.hardware.device) for own in (pooling.queries.T, offsets))
    for rows, patches in pooling.stream_patches(encoder, images):
        weights = (patches[encoder.depth] @ queries + biases).softmax(dim=2).mT
        weights = weights / (weights.sum(dim=2, keepdim=True) + ABSENT_PATCHES)
        yield rows, pooling.pooled(patches, pooling.after_windows(patches, weights))
