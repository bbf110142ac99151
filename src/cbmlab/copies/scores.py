"""Which rows of a table of scores repeat each other, where nothing else is known of the inputs."""

import numpy as np
import pandas as pd

from cbmlab.data.splits import codes_of
from cbmlab.solvers.rows import merge_equal_rows

_NOTABLE_REPEATS = 0.05
_LEAST_DISTINCT, _LEAST_UNANIMOUS = 0.1, 0.9


def repeated_scores(
    scores: np.ndarray, classes: np.ndarray, least_share: float = _NOTABLE_REPEATS
) -> np.ndarray | None:
    """A number for each row, shared by its repeats; None if hardly any row is one.

    Hard or saturated scores are often equal by nature, so a repeat must share with its original
    two values that no other row has.
    """
    flat = scores.reshape(len(scores), -1)
    firsts, merged = merge_equal_rows(flat)
    least = max(1, least_share * len(flat))
    if len(flat) - len(firsts) < least or len(firsts) <= classes.max() + 1:
        return None
    own_values = sum(~pd.Series(column).duplicated(keep=False) for column in flat[firsts].T)
    is_telling = (np.asarray(own_values) >= 2)[merged]
    units = codes_of(np.where(is_telling, merged, len(flat) + np.arange(len(flat))))
    return units if len(flat) - units.max() - 1 >= least else None


def copies_by_scores(
    scores: np.ndarray, truth: np.ndarray, labels: np.ndarray
) -> np.ndarray | None:
    """The repeats, if they are of one input. A tree's leaves repeat too, but those are few, and
    the rows in one disagree on the truth.
    """
    classes = codes_of(labels)
    repeats = repeated_scores(scores, classes, least_share=0)
    if repeats is None or repeats.max() + 1 < _LEAST_DISTINCT * len(repeats):
        return None
    known = pd.DataFrame(np.column_stack([classes, truth])).groupby(repeats)
    are_unanimous = ~(known.min() < known.max()).any(axis=1)
    return repeats if are_unanimous[known.size() > 1].mean() >= _LEAST_UNANIMOUS else None
