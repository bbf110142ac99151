"""Which images an expert should label next."""

import numpy as np

from cbmlab.encoders.encoder import unit_rows
from cbmlab.labelling.geometry import Geometry, Kernel
from cbmlab.solvers.gaussian_process import most_informative

_MOST_CANDIDATES = 3000
_KERNEL, _NOISE = Kernel(class_share=0.4), 0.5


def pick(
    geometry: Geometry, free: np.ndarray, asked: np.ndarray, count: int, how: str, seed: int
) -> np.ndarray:
    """Rows in the mask `free`, the most useful first, given that those in `asked` have labels.

    "informative" takes those that tell most about all the others. Every image counts as equally
    uncertain beforehand, or else the oddest would win, and they teach little.
    """
    free = np.random.default_rng(seed).permutation(np.flatnonzero(free))
    if how == "random":
        return free[:count]
    known, candidates = np.flatnonzero(asked)[:_MOST_CANDIDATES], free[:_MOST_CANDIDATES]
    rows = np.concatenate([known, candidates])
    design = unit_rows(geometry.design(rows, _KERNEL)[:, :-1])
    best = most_informative(design @ design.T, len(known), min(count, len(candidates)), _NOISE)
    return np.concatenate([rows[best], free[_MOST_CANDIDATES:]])[:count]
