"""For each row, the pairs that a score puts in the order of their true values, in n log n time."""

import numpy as np

from cbmlab.solvers.rows import dense_ranks
from cbmlab.solvers.runtime import kernel


def ordered_pairs(
    score: np.ndarray, truth: np.ndarray, strata: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's pairs in the right order, with a half for a tied score; and all its pairs.

    A pair is two rows of one stratum that differ in truth. All are (n,), without gaps.
    """
    n = len(score)
    of_score = dense_ranks(score)
    of_truth = dense_ranks(truth)

    def alike(ranks: np.ndarray) -> np.ndarray:
        cells = dense_ranks(strata * n + ranks)
        return np.asarray(np.bincount(cells)[cells])

    def beaten(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        # The two keys order the strata in opposite ways, so no row beats one of another stratum.
        keys = first - strata * n
        order = np.argsort(keys, kind="stable")
        counts = np.empty(n)
        counts[order] = _lower_in_both(keys[order], dense_ranks(strata * n + second)[order])
        return counts

    tied = alike(of_score) - alike(dense_ranks(of_score * n + of_truth))
    wins = beaten(of_score, of_truth) + beaten(n - 1 - of_score, n - 1 - of_truth) + tied / 2
    return wins, alike(np.zeros(n, dtype=int)) - alike(of_truth)


@kernel
def _lower_in_both(rising: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """A Fenwick tree counts the ranks of the rows so far. Ties in `rising` enter it together."""
    tree = np.zeros(len(ranks) + 1, np.int64)
    counts = np.zeros(len(ranks))
    entered = 0
    for row in range(len(ranks)):
        while rising[entered] < rising[row]:
            place = ranks[entered] + 1
            while place < len(tree):
                tree[place] += 1
                place += place & -place
            entered += 1
        place = ranks[row]
        while place > 0:
            counts[row] += tree[place]
            place -= place & -place
    return counts
