"""Laying one thumbnail over another, to see how far their fine detail agrees."""

from typing import NamedTuple

import numpy as np

from cbmlab.copies.thumbnails import SIDE, blurred, sampled

# Coarse to fine: the blur, the pixels between samples, and the correlation that a pair must reach.
_STAGES = ((3.0, 4, 0.6), (1.5, 3, 0.7))
_STEPS = 5
_MIDDLE = (SIDE - 1) / 2
_CELLS = 8  # along each side
_LEAST_SHARED_CELLS = 20
_FAINTEST = 0.6  # the standard deviation of detail that outlasts compression, in grey levels


class Likeness(NamedTuple):
    """For each of m pairs. All are 0 for a pair that cannot be laid over each other."""

    cells: np.ndarray  # how many of the shared cells have texture in both
    share: np.ndarray  # of the shared cells, that those are
    correlation: np.ndarray  # of the fine detail, on average over those


def compare(first: np.ndarray, second: np.ndarray, warps: np.ndarray) -> Likeness:
    """Of m pairs of thumbnails. `warps`, (m, 2, 3), roughly map each first onto its second."""
    found = Likeness(*np.zeros((3, len(first))))
    pairs = np.arange(len(first))
    for sigma, stride, least in _STAGES:
        templates = _contrast(first[pairs], sigma)
        warps, fits = _aligned(templates, _contrast(second[pairs], sigma), warps, stride)
        pairs = pairs[fits >= least]
        warps = warps[fits >= least]
    for column, values in zip(found, _likeness(first[pairs], second[pairs], warps), strict=True):
        column[pairs] = values
    return found


def _contrast(thumbnails: np.ndarray, sigma: float) -> np.ndarray:
    """One band of frequencies, at the same strength everywhere, so that brightness is no matter."""
    band = blurred(thumbnails, sigma) - blurred(thumbnails, 2.5 * sigma)
    return band / np.sqrt(blurred(band**2, 3 * sigma) + _FAINTEST**2)


def _grid(stride: int) -> np.ndarray:
    """(3, m) rows, columns and ones."""
    places = np.mgrid[stride // 2 : SIDE : stride, stride // 2 : SIDE : stride].reshape(2, -1)
    return np.vstack([places, np.ones(places.shape[1])]).astype(np.float32)


def _is_inside(points: np.ndarray) -> np.ndarray:
    return (np.abs(points - _MIDDLE) <= _MIDDLE - 1).all(axis=-2)


def _aligned(
    templates: np.ndarray, images: np.ndarray, warps: np.ndarray, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    """Better affine warps, by Lucas and Kanade's method; and the correlations that they give."""
    m = len(templates)
    grid = _grid(stride)
    rows, columns = grid[:2].astype(int)
    wanted = templates[:, rows, columns]
    slopes = np.stack([slope[:, rows, columns] for slope in np.gradient(templates, axis=(1, 2))], 1)
    jacobian = (slopes[:, :, None] * grid).reshape(m, 6, grid.shape[1])
    for _ in range(_STEPS):
        points = warps @ grid
        inside = _is_inside(points)
        found = sampled(images, np.arange(m), points) * inside
        used = jacobian * inside[:, None]
        curvature = used @ used.swapaxes(1, 2) + 1e-3 * np.eye(6)
        step = np.linalg.solve(curvature, used @ (wanted - found)[..., None]).reshape(m, 2, 3)
        warps = warps + warps[:, :, :2] @ step.astype(np.float32)
    return warps, _correlation(wanted * inside, found)


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Along the last axis, of values whose mean is about 0."""
    sizes = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return (first * second).sum(axis=-1) / (sizes + 1e-6)


def _likeness(first: np.ndarray, second: np.ndarray, warps: np.ndarray) -> Likeness:
    """Every cell weighs the same, so that a strong outline cannot outvote what lies around it."""
    points = warps @ _grid(1)
    laid_over = sampled(second.astype(np.float32), np.arange(len(first)), points)
    own = _detail(first)
    other = _detail(laid_over.reshape(first.shape))
    is_shared = _in_cells(_is_inside(points)).all(axis=-1)
    counts = is_shared & _has_texture(own) & _has_texture(other)
    counts &= is_shared.sum(axis=1, keepdims=True) >= _LEAST_SHARED_CELLS
    total = (counts * _correlation(_in_cells(own), _in_cells(other))).sum(axis=1)
    cells = counts.sum(axis=1)
    return Likeness(cells, cells / is_shared.sum(axis=1).clip(min=1), total / cells.clip(min=1))


def _detail(thumbnails: np.ndarray) -> np.ndarray:
    return blurred(thumbnails, 0.8) - blurred(thumbnails, 1.6)


def _has_texture(detail: np.ndarray) -> np.ndarray:
    """(m, cells): whether a cell varies in every direction, as a flat one or an edge doesn't."""
    slopes = np.stack([_in_cells(slope) for slope in np.gradient(detail, axis=(1, 2))], axis=-2)
    tensor = slopes @ slopes.swapaxes(-1, -2) / slopes.shape[-1]
    flattest, steepest = np.moveaxis(np.linalg.eigvalsh(tensor), -1, 0)
    return flattest > np.maximum((_FAINTEST / 2) ** 2, 0.05 * steepest)


def _in_cells(values: np.ndarray) -> np.ndarray:
    """(m, cells, pixels)."""
    size = SIDE // _CELLS
    cells = values.reshape(len(values), _CELLS, size, _CELLS, size).swapaxes(2, 3)
    return cells.reshape(len(values), _CELLS**2, size**2)
