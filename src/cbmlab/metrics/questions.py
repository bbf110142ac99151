"""Which concept is worth asking an expert about, for each image."""

import numpy as np

_RIVALS = 4  # classes, beside the likeliest
# An answer is taken to lie about a fifth of the scale from the score, which is the variance of a
# yes or no with this chance.
DOUBT_OF_AN_AMOUNT = 0.04


def question_gains(
    class_probabilities: np.ndarray, effects: np.ndarray, chances: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """(n, units): the information about the class that each answer is expected to give, in nats.

    That is taken to second order: half the variance that the answer has in the log odds of the
    likeliest class against a rival, times both classes' probabilities, summed over the rivals.

    Parameters
    ----------
    class_probabilities : (n, classes)
    effects : (classes, k): what each concept adds to the logits if it is present, and not absent
    chances : (n, k), that each concept is present
    units : (k,) numbers from 0; concepts that share one are the exclusive answers to one question
    """
    order = np.argsort(units, kind="stable")
    starts = np.flatnonzero(np.diff(units[order], prepend=-1))

    def by_unit(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts, axis=1)

    effects = effects[:, order]
    chances = chances[:, order]
    chances = chances / by_unit(chances).clip(min=1)[:, units[order]]
    rows = np.arange(len(chances))
    likeliest, *rivals = np.argsort(-class_probabilities, axis=1)[:, : 1 + _RIVALS].T
    gains = np.zeros((len(rows), len(starts)))
    for rival in rivals:
        moves = effects[likeliest] - effects[rival]
        variances = by_unit(chances * moves**2) - by_unit(chances * moves) ** 2
        doubts = class_probabilities[rows, likeliest] * class_probabilities[rows, rival]
        gains += doubts[:, None] * variances.clip(min=0) / 2
    return gains
