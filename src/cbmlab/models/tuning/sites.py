"""`Site`: the part of an image from which a tuned network reads some concepts, and its pictures."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from cbmlab.data.images.loader import is_worth_forking
from cbmlab.data.images.refs import ImageRef, Size, upright_size
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.encoders.transfers import send, send_stacked
from cbmlab.futures import ahead_in_chunks
from cbmlab.locating.boxes import around_area, around_point, with_context
from cbmlab.locating.locator import Locator, Places

if TYPE_CHECKING:
    from torch import Tensor

# The flips and quarter turns of a square. Each maps a picture's x and y to those of the image.
VIEWS = np.array(
    [
        [[1, 0], [0, 1]],
        [[-1, 0], [0, 1]],
        [[0, 1], [-1, 0]],
        [[0, -1], [-1, 0]],
        [[-1, 0], [0, -1]],
        [[1, 0], [0, -1]],
        [[0, -1], [1, 0]],
        [[0, 1], [1, 0]],
    ]
)
UPRIGHT = 0
MIRRORED = 1
TURNED = 2
GEOMETRY = 5  # numbers that say where a picture was taken: x, y, log width, log height and angle
_OVERSAMPLING = 1.25  # of a cut-out, so that resampling it again blurs little


@dataclass(frozen=True)
class Site:
    columns: tuple[int, ...]  # the concepts that are read here
    region: int | None  # among the locator's; None for the whole image
    size: int  # of its pictures, in pixels
    side: float = 1.0  # of the square around a point, as a share of the image's shorter side
    magnification: float = 1.0  # of its centre. The edges are squeezed, and nothing is cut off
    views: int = 1  # it learned from this many of `VIEWS`

    @property
    def cut_out_size(self) -> int:
        return round(self.size * max(self.magnification, _OVERSAMPLING))


class CutOuts(NamedTuple):
    """Of one image, site by site."""

    boxes: np.ndarray
    pixels: list[np.ndarray]


@dataclass(frozen=True, eq=False)
class Pictures:
    """n pictures of one site."""

    pixels: "Tensor"  # (n, 3, size, size), from 0 to 255
    views: np.ndarray  # (n,) positions in `VIEWS`
    geometry: np.ndarray  # (n, GEOMETRY); all 0 for the whole image as it is


def find_boxes(
    sites: Sequence[Site],
    locator: Locator | None,
    encoder: PatchEncoder,
    images: Sequence[ImageRef],
) -> np.ndarray:
    """(n, sites, 4): x0, y0, x1 and y1, as shares of each image's width and height."""
    boxes = np.tile([0.0, 0.0, 1.0, 1.0], (len(images), len(sites), 1))
    located = [place for place, site in enumerate(sites) if site.region is not None]
    if locator is not None and located:
        for row, found in enumerate(locator.find_each(encoder, images)):
            size = upright_size(images[row])
            for place in located:
                boxes[row, place] = _box(sites[place], locator, found, size) / np.tile(size, 2)
    return boxes


def cut_out(image: ImageRef, sites: Sequence[Site], boxes: np.ndarray) -> list[np.ndarray]:
    """For each site, its box squeezed into a square of bytes."""
    decoded = image.load()
    cut_outs = []
    for site, box in zip(sites, boxes * np.tile(decoded.size, 2), strict=True):
        side = site.cut_out_size
        square = decoded.resize((side, side), Image.Resampling.BICUBIC, tuple(box))
        cut_outs.append(np.asarray(square))
    return cut_outs


def each_cut_out(
    images: Sequence[ImageRef], sites: Sequence[Site], boxes: np.ndarray
) -> Generator[CutOuts, None, None]:
    """By the loader."""

    def of_row(row: int) -> CutOuts:
        return CutOuts(boxes[row], cut_out(images[row], sites, boxes[row]))

    return ahead_in_chunks(of_row, range(len(images)), is_worth_forking(images))


def take_pictures(
    site: Site,
    cut_outs: Sequence[np.ndarray],
    boxes: np.ndarray,
    views: np.ndarray,
    device: str,
    jitter: np.ndarray | None = None,
) -> Pictures:
    """`jitter` is (n, 4): shifts in x and y as shares of the box, a log scale, and an angle."""
    import torch
    from torch.nn.functional import grid_sample

    jitter = np.zeros((len(views), 4)) if jitter is None else jitter
    shifts = jitter[:, :2]
    log_scales, angles = jitter[:, 2:].T
    rotations = np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]])
    maps = np.exp(log_scales)[:, None, None] * np.moveaxis(rotations, 2, 0) @ VIEWS[views]

    def tensor(values: np.ndarray) -> "Tensor":
        return send(values, device)

    grids = torch.einsum("nij,hwj->nhwi", tensor(maps), tensor(sampling_grid(site)))
    grids += tensor(2 * shifts)[:, None, None]
    sources = send_stacked(cut_outs, device).permute(0, 3, 1, 2).float()
    pixels = grid_sample(sources, grids, padding_mode="reflection", align_corners=False)

    extents = boxes[:, 2:] - boxes[:, :2]
    centres = boxes[:, :2] + extents * (0.5 + shifts) - 0.5
    geometry = np.column_stack([centres, np.log(extents) + log_scales[:, None], angles])
    return Pictures(pixels, views, geometry)


def _box(site: Site, locator: Locator, found: Places, size: Size) -> np.ndarray:
    if locator.is_point[site.region]:
        return np.array(around_point(found.centres[site.region], size, site.side))
    return np.array(with_context(around_area(found.windows[site.region], size), size))


def sampling_grid(site: Site) -> np.ndarray:
    """(size, size, 2): where each pixel lies in the box, from -1 to 1."""
    even = (np.arange(site.size) + 0.5) / site.size * 2 - 1
    steps = even / site.magnification + even**5 * (1 - 1 / site.magnification)
    return np.stack(np.meshgrid(steps, steps), axis=-1)
