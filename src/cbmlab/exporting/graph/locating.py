"""Where the regions are, and the boxes to crop around them."""

from typing import TYPE_CHECKING

from cbmlab.encoders.patches import Patches
from cbmlab.exporting.graph.operations import constant
from cbmlab.locating import boxes
from cbmlab.locating.locator import (
    PEAK_BLUR,
    PEAK_STEPS,
    Locator,
    blur_kernel,
    patch_centres,
    patch_logits,
)

if TYPE_CHECKING:
    from torch import Tensor


def find(locator: Locator, patches: Patches) -> tuple["Tensor", "Tensor"]:
    """As `Locator.find`: the (regions, patches) windows, and the (regions, 2) centres."""
    logits = patch_logits(patches, locator.layers, locator.weight, locator.bias)[0]
    windows = locator.windows(patches)[0].double()
    return windows, _modes(logits.double().softmax(dim=1), windows)


def around_point(centre: "Tensor", size: "Tensor", side: float) -> "Tensor":
    """As `boxes.around_point`."""
    length = (constant(side) * size.amin(dim=0)).round().clamp(min=1)
    return _moved_inside(centre * size, length, size)


def around_area(window: "Tensor", size: "Tensor") -> "Tensor":
    """As `boxes.around_area`, and then `boxes.with_context`."""
    import torch

    grid = round(len(window) ** 0.5)
    gains = (window / window.amax(dim=0) - boxes.INSIDE).reshape(grid, grid)
    starts, ends, members = map(constant, boxes.spans(grid))
    best = (members @ gains @ members.T).flatten().argmax(dim=0)
    spans = torch.stack([best % len(starts), best // len(starts)])
    start = (starts[spans] * size / grid).floor()
    end = (ends[spans] * size / grid).ceil()
    least = constant(boxes.LEAST_SIDE) * size.amin(dim=0)
    sides = (constant(boxes.CONTEXT) * (end - start)).maximum(least)
    sides = (constant(boxes.MOST_STRETCH) * sides).minimum(sides.amax(dim=0))
    return _moved_inside((start + end) / 2, sides.clamp(min=1).minimum(size).round(), size)


def _moved_inside(centre: "Tensor", sides: "Tensor", size: "Tensor") -> "Tensor":
    import torch

    corner = (centre - sides / 2).round().clamp(min=0).minimum(size - sides)
    return torch.cat([corner, corner + sides])


def _modes(chances: "Tensor", windows: "Tensor") -> "Tensor":
    count = chances.shape[1]
    centres = constant(patch_centres(count))
    points = centres[(windows @ constant(blur_kernel(count, PEAK_BLUR))).argmax(dim=1)]
    for _ in range(PEAK_STEPS):
        squares = (points[:, None] - centres).square().sum(dim=2)
        nearness = (-(squares / (2 * PEAK_BLUR**2)).clamp(max=30)).exp()
        weights = chances.clamp(min=1e-12) * nearness
        points = weights @ centres / weights.sum(dim=1, keepdim=True)
    return points
