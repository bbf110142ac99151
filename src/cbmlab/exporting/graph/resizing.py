"""Pillow's resize in ONNX, to the last grey level, for an image of any size.

ONNX's own `Resize` rounds otherwise. With this in the graph, its user has nothing to prepare, and
their version of Pillow changes nothing.
"""

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from cbmlab.data.images.refs import Size
from cbmlab.exporting.graph.operations import constant

if TYPE_CHECKING:
    from torch import Tensor

OPSET = 18
RESAMPLINGS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)
_FIXED_POINT = 2.0**22  # Pillow's weights are whole multiples of its inverse


def size_of(image: "Tensor") -> "Tensor":
    """The width and height of a (rows, columns, 3) image."""
    import torch

    rows, columns, _ = image.shape
    sides = [torch.full((), side, dtype=torch.int64) for side in (columns, rows)]
    return torch.stack(sides).double()


def whole_box(image: "Tensor") -> "Tensor":
    import torch

    return torch.cat([constant([0, 0]), size_of(image)])


def resized(image: "Tensor", box: "Tensor", size: Size, resampling: int) -> "Tensor":
    """(3, height, width) in float64: the `box` of a (rows, columns, 3) image of bytes."""
    return _operator()(image, box, *size, int(resampling))


def translations() -> dict[Any, Any]:
    """For the exporter's table of custom operators."""
    return {_operator(): _in_onnx}


@cache
def _operator() -> Any:
    """Pillow itself, which a trace records as one step."""
    import torch

    @torch.library.custom_op("cbmlab::resize", mutates_args=())
    def resize(
        image: torch.Tensor, box: torch.Tensor, width: int, height: int, resampling: int
    ) -> torch.Tensor:
        corners: Any = tuple(box.tolist())
        found = Image.fromarray(image.numpy()).resize((width, height), resampling, corners)
        return torch.tensor(np.array(found)).permute(2, 0, 1).double().contiguous()

    resize.register_fake(lambda image, box, width, height, _: box.new_empty((3, height, width)))
    return torch.ops.cbmlab.resize.default


def _in_onnx(image: Any, box: Any, width: int, height: int, resampling: int) -> Any:
    op = _opset()
    rows, columns = (op.CastLike(op.Gather(op.Shape(image), axis), box) for axis in (0, 1))
    left, top, right, bottom = (op.Gather(box, place) for place in range(4))
    across, read_columns = _weights(columns, left, right, width, resampling)
    down, read_rows = _weights(rows, top, bottom, height, resampling)
    across = op.Transpose(across)
    part = op.Gather(op.Gather(image, read_rows, axis=0), read_columns, axis=1)
    part = op.Unsqueeze(op.Transpose(part, perm=[2, 0, 1]), [0])

    # Each pass is rounded, so their order matters. The order not taken gets an empty batch.
    most_lost = op.Max(columns - _number(width), _number(0)) * _number(2)
    is_down_first = rows - _number(height) > (most_lost if _may_go_down_first() else rows)
    one, other = (
        op.CastLike(op.Compress(part, op.Unsqueeze(is_taken, [0]), axis=0), box)
        for is_taken in (is_down_first, op.Not(is_down_first))
    )
    both = op.Concat(_as_bytes(down @ one) @ across, down @ _as_bytes(other @ across), axis=0)
    return _as_bytes(op.Reshape(both, [3, height, width]))


def _weights(length: Any, start: Any, end: Any, count: int, resampling: int) -> tuple[Any, Any]:
    """What each of `count` new pixels takes from the old ones in reach; and which those are."""
    op = _opset()
    zero, half, one, two = map(_number, (0, 0.5, 1, 2))
    step = (end - start) / _number(count)
    spread = op.Max(step, one)
    first = op.Max(op.Floor(start - two * spread), zero)
    old = op.Range(first, op.Min(end + two * spread, length), one)
    new = start + _number(np.arange(count)[:, None] + 0.5) * step
    x = op.Abs((old + half - new) / spread)
    if resampling == Image.Resampling.BILINEAR:
        weights = op.Max(one - x, zero)
    else:  # Keys's cubic, with a = -0.5
        near = (_number(1.5) * x - _number(2.5)) * x * x + one
        far = (((x - _number(5)) * x + _number(8)) * x - _number(4)) * -half
        weights = op.Where(x < one, near, op.Where(x < two, far, zero))
    weights = weights / op.ReduceSum(weights, [1])
    fixed_point = _number(_FIXED_POINT)
    return op.Round(weights * fixed_point) / fixed_point, op.CastLike(old, op.Shape(old))


def _as_bytes(values: Any) -> Any:
    op = _opset()
    return op.Clip(op.Floor(values + _number(0.5)), _number(0), _number(255))


@cache
def _may_go_down_first() -> bool:
    """Newer Pillows do, where an image loses over twice as many rows as columns."""
    tall = Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 12), dtype=np.uint8))
    return tall.resize((16, 16)) != tall.resize((16, 64)).resize((16, 16))


def _opset() -> Any:
    import onnxscript

    return getattr(onnxscript, f"opset{OPSET}")


def _number(values: Any) -> Any:
    from onnxscript import ir

    return _opset().Constant(value=ir.tensor(np.asarray(values, dtype=np.float64)))
