"""The inner loops of the bootstrap and of the permutation test."""

import numpy as np

from cbmlab.solvers.runtime import kernel


@kernel
def resampled_auc(
    rows: np.ndarray, rising: np.ndarray, positive: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """ROC AUC in each resample; NaN where one has no positives or no negatives.

    `rising` holds sorted scores, `positive` their labels, and `rows` their rows in `draws`, which
    says how often each resample drew each row: (n, resamples).
    """
    resamples = draws.shape[1]
    below, tied = np.zeros(resamples, np.int32), np.zeros(resamples, np.int32)
    positives, twice_wins = np.zeros(resamples, np.int32), np.zeros(resamples)
    start = 0
    while start < len(rows):
        end, has_positive = start, False
        while end < len(rows) and rising[end] == rising[start]:
            has_positive |= positive[end]
            end += 1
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
    for resample in range(resamples):
        twice_wins[resample] /= 2.0 * positives[resample] * below[resample]
    return twice_wins


@kernel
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
    values, sizes, sums = values.copy(), np.zeros(cells.max() + 1), np.zeros(cells.max() + 1)
    for cell in cells:
        sizes[cell] += 1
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
