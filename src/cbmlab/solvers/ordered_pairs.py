"""The pairs of rows that a score puts in the order of their true values, in n log n time."""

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


def yes_no_pairs(
    rising: np.ndarray, positive: np.ndarray, strata: np.ndarray
) -> tuple[float, float, float, float]:
    """From sorted scores: the pairs in the right order, with a half for a tie; the sum of the
    precisions at the positives; the right pairs within strata; and all pairs within strata.
    """
    no, yes = np.zeros((2, strata.max() + 1), np.int64)
    twice_wins, precisions, twice_within = _count_pairs(rising, positive, strata, no, yes)
    return twice_wins / 2, precisions, twice_within / 2, float(yes @ no)


@kernel
def _count_pairs(
    rising: np.ndarray, positive: np.ndarray, strata: np.ndarray, no: np.ndarray, yes: np.ndarray
) -> tuple[int, float, int]:
    """From the top down, a run of ties at a time. `no` and `yes` count each stratum's rows."""
    twice_wins, precisions, twice_within, all_yes = 0, 0.0, 0, 0
    end = len(rising)
    while end:
        start = end - 1
        while start and rising[start - 1] == rising[start]:
            start -= 1
        tied_yes = 0
        for row in range(start, end):
            twice_within += (1 - positive[row]) * yes[strata[row]]
        for row in range(start, end):
            yes[strata[row]] += positive[row]
            no[strata[row]] += 1 - positive[row]
            tied_yes += positive[row]
        for row in range(start, end):
            twice_within += (1 - positive[row]) * yes[strata[row]]
        twice_wins += (end - start - tied_yes) * (2 * all_yes + tied_yes)
        all_yes += tied_yes
        precisions += tied_yes * all_yes / (len(rising) - start)
        end = start
    return twice_wins, precisions, twice_within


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
