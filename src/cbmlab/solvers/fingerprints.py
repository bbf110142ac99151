"""A number for each row of a table that tells it from other rows, several times faster than SHA."""

import numpy as np

from cbmlab.solvers.runtime import kernel


def row_fingerprints(table: np.ndarray) -> np.ndarray:
    """(n,) 64 bits for each row of doubles. They guard against accidents, not against forgery."""
    words = np.ascontiguousarray(table).reshape(len(table), -1).view(np.uint64)
    words.flags.writeable = False  # or numba would compile twice
    found = np.empty(len(words), np.uint64)
    _mix(words, found)
    return found


@kernel
def _mix(words: np.ndarray, found: np.ndarray) -> None:
    """SplitMix64's finaliser, after each word. Columns are the outer loop of a few rows, whose
    multiplications can then overlap.
    """
    for first in range(0, len(words), 16):
        rows, states = words[first : first + 16], found[first : first + 16]
        for row in range(len(rows)):
            states[row] = 0
        for column in range(words.shape[1]):
            for row in range(len(rows)):
                state = (states[row] ^ rows[row, column]) + np.uint64(0x9E3779B97F4A7C15)
                state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
                state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
                states[row] = state ^ (state >> np.uint64(31))
