"""The inner loops of the bootstrap and of the permutation test."""

import numpy as np

from cbmlab.solvers.runtime import kernel


def resampled_auc(
    rows: np.ndarray, rising: np.ndarray, positive: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """ROC AUC in each resample; NaN where one has no positives or no negatives.

    `rising` holds sorted scores, `positive` their labels, and `rows` their rows in `draws`, which
    says how often each resample drew each row: (n, resamples).
    """
    below, tied, positives = np.zeros((3, draws.shape[1]), np.int32)
    twice_wins = np.zeros(draws.shape[1])
    _count_drawn_pairs(rows, rising, positive, draws, below, tied, positives, twice_wins)
    pairs = 1.0 * positives * below
    return twice_wins / np.where(pairs > 0, 2 * pairs, np.nan)


@kernel
def _count_drawn_pairs(
    rows: np.ndarray,
    rising: np.ndarray,
    positive: np.ndarray,
    draws: np.ndarray,
    below: np.ndarray,
    tied: np.ndarray,
    positives: np.ndarray,
    twice_wins: np.ndarray,
) -> None:
    """The last four are by resample. `below` counts the negatives so far."""
    resamples = draws.shape[1]
    start = 0
    while start < len(rows):
        end, has_positive = start, False
        while end < len(rows) and rising[end] == rising[start]:
            has_positive |= positive[end]
            end += 1
        if end == start + 1 and has_positive:  # without ties, one pass does
            drawn = draws[rows[start]]
            for resample in range(resamples):
                twice_wins[resample] += 2.0 * np.int32(drawn[resample]) * below[resample]
                positives[resample] += drawn[resample]
            start = end
            continue
        negatives = tied if has_positive else below
        for index in range(start, end):
            if not positive[index]:
                drawn = draws[rows[index]]
                for resample in range(resamples):
                    negatives[resample] += drawn[resample]
        if has_positive:
            for index in range(start, end):
                if positive[index]:
                    drawn = draws[rows[index]]
                    for resample in range(resamples):
                        beaten = np.int32(2 * below[resample] + tied[resample])
                        twice_wins[resample] += float(np.int32(drawn[resample])) * beaten
                        positives[resample] += drawn[resample]
            for resample in range(resamples):
                below[resample] += tied[resample]
                tied[resample] = 0
        start = end


def count_larger_spreads(
    values: np.ndarray,
    cells: np.ndarray,
    boundary: int,
    enough: int,
    most_shuffles: int,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Count shuffles of `values` whose cell means spread as far as the real ones.

    Values are shuffled on each side of `boundary` apart. Returns that count, which stops at
    `enough`, and the number of shuffles that it took.
    """
    sizes = np.bincount(cells)
    sums = np.zeros(len(sizes))
    return _shuffle(values.copy(), cells, sizes, sums, boundary, enough, most_shuffles, rng)


@kernel
def _shuffle(
    values: np.ndarray,
    cells: np.ndarray,
    sizes: np.ndarray,
    sums: np.ndarray,
    boundary: int,
    enough: int,
    most_shuffles: int,
    rng: np.random.Generator,
) -> tuple[int, int]:
    observed, larger = 0.0, 0
    for shuffles in range(most_shuffles + 1):
        sums[:] = 0
        for index in range(len(values)):
            if shuffles:
                end = boundary if index < boundary else len(values)
                other = index + int(rng.random() * (end - index))
                values[index], values[other] = values[other], values[index]
            sums[cells[index]] += values[index]
        spread = 0.0
        for cell in range(len(sums)):
            spread += sums[cell] ** 2 / max(sizes[cell], 1)
        if not shuffles:
            observed = spread
        elif spread >= observed * (1 - 1e-9):
            larger += 1
            if larger == enough:
                break
    return larger, shuffles
