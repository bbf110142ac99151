"""Pillow's resize, to the last grey level, for an image of any size.

ONNX's own `Resize` rounds otherwise. With this in the graph, its user has nothing to prepare, and
their version of Pillow changes nothing.
"""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from cbmlab.data.images.refs import Size
from cbmlab.exporting.graph.operations import constant

if TYPE_CHECKING:
    from torch import Tensor

RESAMPLINGS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)
_FIXED_POINT = 2.0**22  # Pillow's weights are whole multiples of its inverse


def size_of(image: "Tensor") -> "Tensor":
    """The width and height of a (3, rows, columns) image."""
    import torch

    _, rows, columns = image.shape
    return torch.stack(
        [torch.full((), side, dtype=torch.int64) for side in (columns, rows)]
    ).double()


def whole_box(image: "Tensor") -> "Tensor":
    import torch

    return torch.cat([constant([0, 0]), size_of(image)])


def resized(image: "Tensor", box: "Tensor", size: Size, resampling: int) -> "Tensor":
    """The `box` of a (3, rows, columns) image of bytes, squeezed to a width and a height."""
    import torch

    _, rows, columns = image.shape
    across, read_columns = _weights(columns, box[0], box[2], size[0], resampling)
    down, read_rows = _weights(rows, box[1], box[3], size[1], resampling)
    part = image.index_select(1, read_rows).index_select(2, read_columns).double()
    # Each pass is rounded, so their order matters.
    across_first = _as_bytes(down @ _as_bytes(part @ across.T))
    if not _may_go_down_first():
        return across_first
    down_first = _as_bytes(_as_bytes(down @ part) @ across.T)
    lost_columns, lost_rows = size_of(image) - constant(size)
    return torch.where(lost_rows > 2 * lost_columns.clamp(min=0), down_first, across_first)


def _weights(
    length: int, start: "Tensor", end: "Tensor", count: int, resampling: int
) -> tuple["Tensor", "Tensor"]:
    """What each of `count` new pixels takes from the old ones in reach; and which those are."""
    import torch

    step = (end - start) / count
    spread = step.clamp(min=1)
    old = torch.arange(length).double() + 0.5
    in_reach = ((old > start - 2 * spread) & (old < end + 2 * spread)).nonzero()[:, 0]
    torch._check(in_reach.shape[0] > 0)
    new = start + (constant(np.arange(count)) + 0.5) * step
    distances = ((in_reach.double() + 0.5 - new[:, None]) / spread).abs()
    if resampling == Image.Resampling.BILINEAR:
        weights = (1 - distances).clamp(min=0)
    else:
        near = (1.5 * distances - 2.5) * distances * distances + 1
        far = (((distances - 5) * distances + 8) * distances - 4) * -0.5
        weights = torch.where(distances < 1, near, far * (distances < 2))
    weights = weights / weights.sum(dim=1, keepdim=True)
    return (weights * _FIXED_POINT).round() / _FIXED_POINT, in_reach


def _as_bytes(values: "Tensor") -> "Tensor":
    return (values + 0.5).floor().clamp(0, 255)


@cache
def _may_go_down_first() -> bool:
    """Newer Pillows do, where an image loses over twice as many rows as columns."""
    tall = Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 12), dtype=np.uint8))
    return tall.resize((16, 16)) != tall.resize((16, 64)).resize((16, 16))
