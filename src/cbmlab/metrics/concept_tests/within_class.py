"""AUC among images of one class, where recognising the class is no help, with its uncertainty."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from cbmlab.data.kinds import YES_NO, ConceptKind
from cbmlab.data.levels import is_yes_no
from cbmlab.metrics.intervals import (
    FOLD_INFLATION,
    NULL_FOLD_INFLATION,
    Interval,
    newcombe_interval,
)
from cbmlab.solvers.ordered_pairs import ordered_pairs
from cbmlab.solvers.rows import dense_ranks

# The model's variance weighs as much as this many exceptions' own.
_PRIOR_EXCEPTIONS = 20


@dataclass(frozen=True)
class WithinClass:
    """The figures are NaN without an exception."""

    exceptions: int  # subjects with a row that differs from most of its class
    auc: float = np.nan
    interval: Interval = (np.nan, np.nan)
    null_error: float = np.nan  # the AUC's standard error if the score ignored the concept

    @property
    def p_value(self) -> float:
        """One-sided, of a rank test stratified by class."""
        return float(ndtr((0.5 - self.auc) / self.null_error))


def centred_within(table: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(n, k), less each column's mean in the row's class; 0 where a value is unknown."""
    frame = pd.DataFrame(table)
    centred = table - frame.groupby(classes).transform("mean").to_numpy()
    return np.where(np.isnan(centred), 0, centred)


def within_class(
    score: np.ndarray,
    truth: np.ndarray,
    classes: np.ndarray,
    subjects: np.ndarray | None = None,
    folds: np.ndarray | None = None,
    kind: ConceptKind = YES_NO,
) -> WithinClass:
    """For one concept. All are (n,), and the last three numbers from 0. Pairs stay in a fold."""
    strata = classes if folds is None else classes * (folds.max(initial=0) + 1) + folds
    rows = np.flatnonzero(~np.isnan(score + truth))
    rows = rows[np.argsort(score[rows])]
    # Small integers sort in linear time.
    small = strata[rows].astype(np.min_scalar_type(strata.max(initial=0)))
    rows = rows[np.argsort(small, kind="stable")]
    score = score[rows]
    truth = truth[rows]
    subjects = rows if subjects is None else subjects[rows]
    exceptions = _count_distinct(subjects[kind.exceptions(truth, classes[rows])])
    if not exceptions:
        return WithinClass(0)

    classes = strata[rows]
    if kind.is_ordered:
        wins, pairs = ordered_pairs(score, truth, classes)
    else:
        wins, pairs = _comparisons(score, truth == 1, classes)
    if not pairs.any():
        return WithinClass(exceptions)
    auc = float(wins.sum() / pairs.sum())
    pair_count = pairs.sum() / 2
    null_variance = _null_variance(truth, classes, subjects) / pair_count**2
    # DeLong's variance, with a subject's rows summed as Obuchowski does.
    own_variance = np.sum(np.bincount(subjects, wins - auc * pairs) ** 2) / pair_count**2
    subject_pairs = pair_count * (_count_distinct(subjects) / len(rows)) ** 2

    def modelled(true: float) -> float:
        return _newcombe_variance(true, null_variance, subject_pairs)

    # A few exceptions cannot show their own spread, so Newcombe's model stands in for it.
    ratio = own_variance / modelled(auc) if 0 < auc < 1 else 1.0
    weight = exceptions / (exceptions + _PRIOR_EXCEPTIONS)
    scale = max(ratio, weight * ratio + 1 - weight)
    if folds is not None:
        scale *= FOLD_INFLATION
    interval = newcombe_interval(auc, lambda true: scale * modelled(true))
    null_error = np.sqrt(null_variance * (1 if folds is None else NULL_FOLD_INFLATION))
    return WithinClass(exceptions, auc, interval, float(null_error))


def _count_distinct(numbers: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(numbers)))


def _comparisons(
    score: np.ndarray, present: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, its pairs that are in the right order, and all its pairs.

    Rows are sorted by class, then score. A pair is two rows of a class that differ in truth.
    """
    is_new = (score[1:] != score[:-1]) | (classes[1:] != classes[:-1])
    tie = np.append(0, np.cumsum(is_new))

    def below_and_total(counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        in_tie = np.bincount(tie, counted)
        in_class = np.bincount(classes, counted)
        below = (np.cumsum(in_tie) - in_tie / 2)[tie] - (np.cumsum(in_class) - in_class)[classes]
        return below, in_class[classes]

    absent_below, absent_total = below_and_total(~present)
    present_below, present_total = below_and_total(present)
    wins = np.where(present, absent_below, present_total - present_below)
    return wins, np.where(present, absent_total, present_total)


def _null_variance(truth: np.ndarray, classes: np.ndarray, subjects: np.ndarray) -> float:
    """Of the stratified Mann-Whitney count, if a subject's rows of one value scored alike.

    Ties are not allowed for: that would let one lucky flip of a hard score look like proof.
    """
    size = np.bincount(classes)
    # Twice the centred relative rank of the truth, which for yes and no is the value less its rate.
    levels = dense_ranks(truth)
    cells = dense_ranks(classes * (levels.max() + 1) + levels)
    counts = np.bincount(cells)
    below = (np.cumsum(counts) - counts / 2)[cells] - (np.cumsum(size) - size)[classes]
    leans = 2 * below / size[classes] - 1
    units = 2 * subjects + (truth == 1 if is_yes_no(truth) else leans > 0)
    keys = np.sort(classes * (units.max() + 1) + units)
    unit_count = np.bincount(classes, np.diff(keys, prepend=-1) > 0)  # `classes` is sorted too
    rank_spread = size * np.sqrt((1 + 1 / unit_count.clip(min=1)) / 12)
    return float(np.sum(np.bincount(units, leans * rank_spread[classes]) ** 2))


def _newcombe_variance(auc: float, null_variance: float, pairs: float) -> float:
    """Newcombe's variance of an AUC, written so that it is `null_variance` at 0.5."""
    lone = min(1 / pairs, 4 * null_variance)
    shared = 1.5 * (4 * null_variance - lone)
    return auc * (1 - auc) * (lone + shared * ((1 - auc) / (2 - auc) + auc / (1 + auc)))
