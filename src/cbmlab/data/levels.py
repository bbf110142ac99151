"""True values of any kind, in the two forms that tests need. A yes and a no stay as they are."""

import numpy as np

_MOST_LEVELS = 20
_MOST_CUTS = 3


def is_yes_no(truth: np.ndarray) -> np.ndarray:
    """For each column of (n, k), or for one (n,): whether it holds only 0, 1 and NaN."""
    return np.asarray(((truth == 0) | (truth == 1) | np.isnan(truth)).all(axis=0))


def levels_of(truth: np.ndarray) -> np.ndarray:
    """(n, k) numbers from 0, which rows share if their values are the same or very near."""
    levels = truth.copy()
    for column in np.flatnonzero(~is_yes_no(truth)):
        known = ~np.isnan(truth[:, column])
        values, codes, counts = np.unique(
            truth[known, column], return_inverse=True, return_counts=True
        )
        if len(values) > _MOST_LEVELS:
            codes = (_MOST_LEVELS * (counts.cumsum() - counts / 2) // known.sum())[codes]
        levels[known, column] = codes
    return levels


def sides_of(truth: np.ndarray) -> np.ndarray:
    """(n, k): 1 for the higher values and 0 for the lower, parted as evenly as ties allow."""
    sides = truth.copy()
    for column in np.flatnonzero(~is_yes_no(truth)):
        (cut,) = _cuts(truth[:, column], 1)
        sides[:, column] = _above(truth[:, column], cut)
    return sides


def as_yes_no_questions(truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, questions), each of whether a concept is above a quartile; and each one's concept."""
    plain = is_yes_no(truth)
    if plain.all():
        return truth, np.arange(truth.shape[1])
    asked = [
        (column, own if plain[column] else _above(own, cut))
        for column, own in enumerate(truth.T)
        for cut in ([0.0] if plain[column] else _cuts(own, _MOST_CUTS))
    ]
    concepts, answers = zip(*asked, strict=True)
    return np.column_stack(answers), np.array(concepts)


def mean_by_concept(figures: np.ndarray, concepts: np.ndarray) -> np.ndarray:
    """From a last axis of `as_yes_no_questions` to one of concepts. NaN is passed over."""
    if len(concepts) == concepts[-1] + 1:
        return figures
    starts = np.flatnonzero(np.diff(concepts, prepend=-1))
    totals = np.add.reduceat(np.nan_to_num(figures), starts, axis=-1)
    counts = np.add.reduceat(1.0 * ~np.isnan(figures), starts, axis=-1)
    return np.asarray(totals / np.where(counts > 0, counts, np.nan))


def _cuts(values: np.ndarray, count: int) -> np.ndarray:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 2:
        return distinct
    shares = counts.cumsum()[:-1] / counts.sum()
    wanted = np.arange(1, count + 1) / (count + 1)
    return np.unique(distinct[np.abs(shares[:, None] - wanted).argmin(axis=0)])


def _above(values: np.ndarray, cut: float) -> np.ndarray:
    return np.where(np.isnan(values), np.nan, values > cut)
