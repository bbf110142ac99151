"""Blobs in thumbnails, described so that a flip, turn, crop or change of brightness doesn't matter.

The method is Lowe's (2004), cut down to what a thumbnail holds.
"""

from dataclasses import dataclass

import numpy as np

from cbmlab.copies.thumbnails import SIDE, blurred, sampled

PER_IMAGE = 24
_SIGMAS = 1.1 * 2 ** (np.arange(7) / 3)
_MARGIN = 7  # pixels, which a crop may well remove
_FAINTEST = 0.25  # grey levels
_STEP = 1.4  # between a patch's samples, in units of the blob's size
_GRID = np.mgrid[-4:5, -4:5].reshape(2, -1).astype(np.float32)
_DISC = _GRID[:, np.hypot(*_GRID) < 4.2]  # (2, samples)


@dataclass(frozen=True, eq=False)
class Keypoints:
    """The `PER_IMAGE` strongest blobs of each of n thumbnails."""

    descriptors: np.ndarray  # (n, PER_IMAGE, samples) bytes, of one length; 0 where blobs run out
    frames: np.ndarray  # (n, PER_IMAGE, 2, 3): from a blob's own axes to the thumbnail's


def find_keypoints(thumbnails: np.ndarray) -> Keypoints:
    """`thumbnails` is (n, SIDE, SIDE)."""
    n = len(thumbnails)
    smooth = np.stack([blurred(thumbnails, sigma) for sigma in _SIGMAS], axis=1)
    bands = smooth[:, :-1] - smooth[:, 1:]
    strength = _peaks(np.abs(bands)).reshape(n, -1)
    strongest = np.argpartition(-strength, PER_IMAGE, axis=1)[:, :PER_IMAGE]
    level, *centre = np.unravel_index(strongest, bands.shape[1:])
    image = np.arange(n)[:, None] * bands.shape[1] + level
    centres = np.stack(centre, axis=-1)[..., None].astype(np.float32)

    def patches(axes: np.ndarray) -> np.ndarray:
        values = sampled(bands.reshape(-1, SIDE, SIDE), image, axes @ _DISC + centres)
        return values - values.mean(axis=-1, keepdims=True)

    sizes = (_STEP * _SIGMAS[level]).astype(np.float32)[..., None, None]
    axes = sizes * _own_axes(patches(sizes * np.eye(2, dtype=np.float32)))
    descriptors = patches(axes)
    descriptors *= 127 / (np.linalg.norm(descriptors, axis=-1, keepdims=True) + 1e-6)
    descriptors[np.take_along_axis(strength, strongest, axis=1) < _FAINTEST] = 0
    return Keypoints(np.rint(descriptors).astype(np.int8), np.concatenate([axes, centres], axis=-1))


def _peaks(strength: np.ndarray) -> np.ndarray:
    """(n, levels, SIDE, SIDE), and 0 except at the maxima over place and size."""
    highest = strength
    for axis in (1, 2, 3):
        values = np.moveaxis(highest, axis, 0)
        wider = values.copy(order="K")
        np.maximum(wider[1:], values[:-1], out=wider[1:])
        np.maximum(wider[:-1], values[1:], out=wider[:-1])
        highest = np.moveaxis(wider, 0, axis)
    is_inside = np.pad(np.ones((SIDE - 2 * _MARGIN,) * 2, dtype=bool), _MARGIN)
    return strength * ((strength == highest) & is_inside)


def _own_axes(patches: np.ndarray) -> np.ndarray:
    """(..., 2, 2) turns and flips, which are the same for any turn or flip of a patch."""
    angles = np.arctan2(_DISC[1], _DISC[0])
    radii = np.hypot(*_DISC)
    first, second = (patches @ (radii * np.exp(1j * order * angles)) for order in (1, 2))
    towards = np.exp(1j * np.angle(first))
    across = 1j * towards * np.where((second / towards**2).imag < 0, -1, 1)
    columns = np.stack([towards, across], axis=-1)
    return np.stack([columns.real, columns.imag], axis=-2).astype(np.float32)
