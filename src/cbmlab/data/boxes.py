"""Boxes, as x0, y0, x1, y1 along the last axis."""

import numpy as np


def overlaps(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Each box's intersection with `box`, over their union; 0 for a box of NaN."""
    sides = np.minimum(boxes[..., 2:], box[2:]) - np.maximum(boxes[..., :2], box[:2])
    shared = sides.clip(min=0).prod(axis=-1)
    union = (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1) + (box[2:] - box[:2]).prod() - shared
    return np.nan_to_num(shared / union.clip(min=1e-12))
