"""How much of a head's F1 rests on the class's shift of each score."""

from collections.abc import Callable

import numpy as np

from cbmlab.metrics.f1_y import class_counts

_WORTH_SHARING_OUT = 0.02  # of F1
_MOST_CELLS = 3 * 10**7  # that the head reads while the loss is shared out


def leak_use(
    scores: np.ndarray,
    shifts: np.ndarray,
    classes: np.ndarray,
    head: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """(k,) parts of the F1 that the head loses when every shift is taken out of its score.

    Leaks can stand in for each other, so taking out one at a time would find none. The loss is
    shared by what each shift adds to the true class's lead over the class that would then win.

    Parameters
    ----------
    scores, shifts : (n, k), without gaps
    classes : (n,) columns of the logits
    head : from scores, and the positions of their rows, to logits
    """
    n, k = scores.shape
    logits = head(scores, np.arange(n))
    winners = head(scores - shifts, np.arange(n)).argmax(axis=1)
    predicted = logits.argmax(axis=1)
    loss = class_counts(classes, predicted).macro_f1 - class_counts(classes, winners).macro_f1
    if loss < _WORTH_SHARING_OUT:
        return np.zeros(k)

    lost = np.flatnonzero((predicted == classes) & (winners != classes))
    rows = np.random.default_rng(0).permutation(lost)[: max(20, _MOST_CELLS // k**2)]

    def lead(own: np.ndarray) -> float:
        found = head(own, rows)
        places = np.arange(len(rows))
        return float(np.sum(found[places, classes[rows]] - found[places, winners[rows]]))

    def without(concept: int) -> np.ndarray:
        own = scores[rows]
        own[:, concept] -= shifts[rows, concept]
        return own

    if not len(rows):
        return np.zeros(k)
    parts = lead(scores[rows]) - np.array([lead(without(concept)) for concept in range(k)])
    parts = np.nan_to_num(parts).clip(min=0)
    return np.asarray(loss * parts / (parts.sum() or 1))
