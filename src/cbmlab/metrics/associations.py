"""Which classes each concept goes with, and the weights of a head that say otherwise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cbmlab.metrics.base import share

_CLEAR = 2.0  # standard errors
_SIZEABLE = 0.2  # log odds, which can move a probability by 0.05


@dataclass(frozen=True)
class ContraryWeight:
    concept: int
    favoured_by_data: int  # a class that the concept goes with, and yet counts against
    size: float  # log odds, from absent to present


def class_associations(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(classes, k): how far a class's mean lies above the other rows', in standard errors.

    `values` is (n, k) with NaN for unknown, and `classes` are numbers from 0. Where nothing is
    known, it is 0.
    """
    table = pd.DataFrame(values)
    by_class = (table - table.mean()).groupby(classes)
    counts = by_class.count()
    errors = table.std(ddof=0) * np.sqrt(counts * (1 - counts / counts.sum()))
    found = pd.DataFrame(share(by_class.sum().to_numpy(), errors.to_numpy()), counts.index)
    return found.reindex(range(classes.max() + 1)).fillna(0).to_numpy().round(9)


def contrary_weights(
    weights: np.ndarray, gaps: np.ndarray, associations: np.ndarray
) -> list[ContraryWeight]:
    """The concepts that count more for a class that clearly lacks them than for one that has them.

    Only such a comparison means anything, since adding one number to every class's weight changes
    no prediction. `weights` and `associations` are (classes, k); `gaps`, (k,), is how far each
    score lies between absent and present.
    """
    having = np.where(associations >= _CLEAR, weights, np.inf)
    lacking = np.where(associations <= -_CLEAR, weights, -np.inf)
    sizes = (lacking.max(axis=0) - having.min(axis=0)).clip(min=0) * gaps
    return [
        ContraryWeight(int(concept), int(having[:, concept].argmin()), float(sizes[concept]))
        for concept in np.flatnonzero(sizes >= _SIZEABLE)
    ]
