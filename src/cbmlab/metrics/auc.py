"""How well one score ranks one concept: AUC, average precision, and AUC within classes."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from cbmlab.metrics.base import share
from cbmlab.solvers.ordered_pairs import yes_no_pairs
from cbmlab.solvers.resampling import resampled_auc
from cbmlab.solvers.rows import dense_ranks


@dataclass(frozen=True, eq=False)
class Ranking:
    """The figures are NaN unless there are positives and negatives."""

    positives: int
    negatives: int
    auc: float = np.nan
    average_precision: float = np.nan
    class_wins: float = 0.0  # pairs of one class that are in the right order; a tie is a half
    class_pairs: float = 0.0
    resampled: np.ndarray | None = None  # the AUC in each bootstrap resample


def rank_concept(
    score: np.ndarray,
    truth: np.ndarray,
    classes: np.ndarray | None = None,
    draws: np.ndarray | None = None,
) -> Ranking:
    """Rows where the score or the truth is NaN are left out.

    `classes` are numbers from 0; `draws` counts each row in each resample, (n, resamples).
    """
    rows = np.argsort(score)
    if (is_unknown := np.isnan(score) | np.isnan(truth)).any():
        rows = rows[~is_unknown[rows]]
    rising = np.asarray(score[rows], dtype=float)
    positive = (truth == 1)[rows]
    n_yes = int(np.count_nonzero(positive))
    n_no = len(rows) - n_yes
    if not (n_yes and n_no):
        return Ranking(n_yes, n_no)
    strata = np.zeros(len(rows), np.intp) if classes is None else classes[rows].astype(np.intp)
    wins, precisions, class_wins, class_pairs = yes_no_pairs(rising, positive, strata)
    return Ranking(
        n_yes,
        n_no,
        auc=wins / (n_yes * n_no),
        average_precision=precisions / n_yes,
        class_wins=0 if classes is None else class_wins,
        class_pairs=0 if classes is None else class_pairs,
        resampled=None if draws is None else resampled_auc(rows, rising, positive, draws),
    )


def rank_within_folds(
    score: np.ndarray,
    truth: np.ndarray,
    classes: np.ndarray,
    draws: np.ndarray,
    folds: np.ndarray | None,
) -> Ranking:
    """As `rank_concept`, from the pairs within each fold, since each fold has its own scale."""
    if folds is None:
        return rank_concept(score, truth, classes, draws)
    known = ~np.isnan(score)
    whole = Ranking(int(np.sum(known & (truth == 1))), int(np.sum(known & (truth == 0))))
    rankings = []
    drawn_pairs = []
    for fold in np.unique(folds):
        own = known & (folds == fold)
        ranking = rank_concept(np.where(own, score, np.nan), truth, classes, draws)
        if ranking.resampled is not None:
            rankings.append(ranking)
            yes, no = (draws[own & (truth == value)].sum(axis=0, dtype=float) for value in (1, 0))
            drawn_pairs.append(yes * no)
    if not rankings:
        return whole
    pairs = [ranking.positives * ranking.negatives for ranking in rankings]
    drawn_wins = np.nan_to_num([np.asarray(r.resampled) for r in rankings]) * drawn_pairs
    precisions = [ranking.average_precision for ranking in rankings]
    return replace(
        whole,
        auc=float(np.average([ranking.auc for ranking in rankings], weights=pairs)),
        average_precision=float(np.average(precisions, weights=[r.positives for r in rankings])),
        class_wins=sum(ranking.class_wins for ranking in rankings),
        class_pairs=sum(ranking.class_pairs for ranking in rankings),
        resampled=share(drawn_wins.sum(axis=0), np.sum(drawn_pairs, axis=0)),
    )


def mean_auc(rankings: Collection[Ranking]) -> tuple[float, np.ndarray]:
    """And its resamples. One that misses a rare concept's positives keeps that concept's AUC."""
    resampled = [np.nan_to_num(np.asarray(r.resampled), nan=r.auc) for r in rankings]
    return float(np.mean([ranking.auc for ranking in rankings])), np.mean(resampled, axis=0)


def relative_ranks(values: np.ndarray) -> np.ndarray:
    """Mid-ranks, scaled into (0, 1)."""
    level = dense_ranks(values)
    size = np.bincount(level)
    return ((np.cumsum(size) - size / 2) / len(values))[level]
