"""`Locator`: where each region is among an image's patches, and whether it is visible."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.data.images.refs import ImageRef, upright_size
from cbmlab.encoders.patches import PatchEncoder, Patches
from cbmlab.encoders.transfers import fetch, send

if TYPE_CHECKING:
    from torch import Tensor

# A region is drawn only if the locator found this share of at least so many held-out marks.
LEAST_CHECKS, LEAST_HIT_RATE = 3, 0.75
# Lengths are shares of the image's side.
POINT_BLUR, POINT_SHARPNESS = 0.1, 16
AREA_FLOOR = 0.15
PEAK_BLUR, PEAK_STEPS = 0.06, 3
PEAK_FLOOR = 0.02


@dataclass(frozen=True, eq=False)
class Places:
    """Of r regions in n images."""

    windows: np.ndarray  # (n, r, patches): each patch's weight in reading the region; sums to 1
    centres: np.ndarray  # (n, r, 2): x and y, as shares of the image's width and height
    evidence: np.ndarray  # (n, r): the best patch's logit
    visible: np.ndarray  # (n, r) mask


@dataclass(frozen=True, eq=False)
class Locator:
    """A linear map from a patch to a logit for each of r regions. Other arrays are (r,)."""

    regions: tuple[str, ...]
    layers: tuple[int, ...]
    weight: np.ndarray  # (r, layers, width)
    bias: np.ndarray
    is_point: np.ndarray  # it was marked with points, which give it no extent
    least_evidence: np.ndarray  # under which it isn't visible
    marks: np.ndarray  # the images that it was learned from
    checks: np.ndarray  # the images that judged it without having taught it
    hits: np.ndarray  # those of them where it pointed right
    blind_hits: np.ndarray  # the same, for always pointing where the region usually is

    def __post_init__(self) -> None:
        if self.weight.shape[:2] != (len(self.regions), len(self.layers)):
            raise ValueError("the regions and layers don't fit the weights")

    @property
    def is_checked(self) -> np.ndarray:
        return (self.checks >= LEAST_CHECKS) & (self.hits >= LEAST_HIT_RATE * self.checks)

    @property
    def pointing(self) -> pd.DataFrame:
        checks = np.where(self.checks > 0, self.checks, np.nan)
        columns = {
            "marks": self.marks,
            "checks": self.checks,
            "hit_rate": self.hits / checks,
            "blind_hit_rate": self.blind_hits / checks,
            "drawn": self.is_checked,
        }
        return pd.DataFrame(columns, pd.Index(self.regions, name="region"))

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """By region, in JSON's types."""
        counts = {"marks": self.marks, "checks": self.checks, "hits": self.hits}
        return pd.DataFrame(counts, list(self.regions)).to_dict("index")

    def windows(self, patches: Patches) -> "Tensor":
        """As in `Places`, on the patches' device."""
        logits = patch_logits(patches, self.layers, self.weight, self.bias)
        return _windows(logits.softmax(dim=-1), self.is_point)

    def find(self, patches: Patches) -> Places:
        logits = fetch(patch_logits(patches, self.layers, self.weight, self.bias))
        windows, centres = windows_and_centres(softmax(logits, axis=-1), self.is_point)
        evidence = logits.max(axis=-1)
        return Places(windows, centres, evidence, evidence >= self.least_evidence)

    def find_each(self, encoder: PatchEncoder, images: Sequence[ImageRef]) -> Iterator[Places]:
        """Image after image, without the arrays' first axis."""
        encoder.embed(images)  # whatever the cache lacks, under one progress bar
        for _, patches in encoder.stream_patches(images, self.layers):
            yield from map(Places, *vars(self.find(patches)).values())

    def table(self, encoder: PatchEncoder, images: Sequence[ImageRef]) -> pd.DataFrame:
        """A row for each image and region."""
        rows = [
            (position, region, *pixels, is_visible)
            for position, places in enumerate(self.find_each(encoder, images))
            for region, pixels, is_visible in zip(
                self.regions,
                places.centres * upright_size(images[position]),
                places.visible,
                strict=True,
            )
        ]
        return pd.DataFrame(rows, columns=["image", "region", "x", "y", "visible"])


def patch_logits(
    patches: Patches, layers: Sequence[int], weight: np.ndarray, bias: np.ndarray
) -> "Tensor":
    """(n, r, patches)."""
    device = patches[layers[0]].device
    terms = (patches[n] @ send(weight[:, place].T, device) for place, n in enumerate(layers))
    return sum(terms, send(bias, device)).mT


def windows_and_centres(chances: np.ndarray, is_point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (n, r, patches) chances that a patch is the region's."""
    windows = fetch(_windows(send(chances, "cpu"), is_point))
    return windows, _modes(chances, windows)


def _windows(chances: "Tensor", is_point: np.ndarray) -> "Tensor":
    """A window changes smoothly with the chances. One that jumped to the best patch would move
    whenever another part of the image changed, and take the concepts' scores with it.
    """
    blurred = chances @ send(blur_kernel(chances.shape[-1], POINT_BLUR), chances.device)
    around_point = _of_peak(blurred) ** POINT_SHARPNESS
    over_area = (_of_peak(chances).sqrt() - AREA_FLOOR).clip(min=0)
    windows = around_point.where(send(is_point[:, None], chances.device), over_area)
    return windows / windows.sum(dim=-1, keepdim=True)


@cache
def patch_centres(count: int) -> np.ndarray:
    """(count, 2): x and y, as shares of the image's width and height."""
    side = round(count**0.5)
    steps = (np.arange(side, dtype=np.float32) + 0.5) / side
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(count, 2)


def _modes(chances: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Mean shift from the window's densest patch, which points between patches too."""
    centres = patch_centres(chances.shape[-1])
    points = centres[(windows @ blur_kernel(len(centres), PEAK_BLUR)).argmax(axis=-1)]
    for _ in range(PEAK_STEPS):
        weights = chances.clip(min=1e-12) * _nearness(points, centres, PEAK_BLUR)
        points = weights @ centres / weights.sum(axis=-1, keepdims=True)
    return points


@cache
def blur_kernel(count: int, spread: float) -> np.ndarray:
    return _nearness(patch_centres(count), patch_centres(count), spread)


def _nearness(points: np.ndarray, centres: np.ndarray, spread: float) -> np.ndarray:
    squares = (points[..., :1] - centres[:, 0]) ** 2 + (points[..., 1:] - centres[:, 1]) ** 2
    exponents = squares / (2 * spread**2)
    return np.exp(-exponents.clip(max=30))  # smaller numbers make the processor crawl


def _of_peak(values: "Tensor") -> "Tensor":
    return (values / values.amax(dim=-1, keepdim=True)).clip(min=PEAK_FLOOR)
