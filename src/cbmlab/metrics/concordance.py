"""How well a score orders a concept's true values, for each kind of concept."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cbmlab.data.kinds import YES_NO, Grade, Number
from cbmlab.data.levels import sides_of
from cbmlab.metrics.auc import Ranking, rank_within_folds
from cbmlab.metrics.concept_tests.within_class import WithinClass, within_class
from cbmlab.solvers.ordered_pairs import ordered_pairs


@dataclass(frozen=True)
class Concordance:
    overall: Callable[..., Ranking]  # with the arguments of `rank_within_folds`
    within_class: Callable[..., WithinClass]  # with those of `within_class`


def rank_amount(
    score: np.ndarray,
    truth: np.ndarray,
    classes: np.ndarray,
    draws: np.ndarray,
    folds: np.ndarray | None,
) -> Ranking:
    """The concordance index: the share of the pairs that differ in truth which a score orders.

    The positives and negatives are the higher and the lower values. A resample's index is taken
    to first order in its counts, which costs one product where each would cost a sort.
    """
    rows = np.flatnonzero(~np.isnan(score + truth))
    sides = sides_of(truth[rows, None])
    counted = Ranking(int(sides.sum()), int((1 - sides).sum()))
    folds = np.zeros(len(rows), dtype=int) if folds is None else folds[rows]
    wins, pairs = ordered_pairs(score[rows], truth[rows], folds)
    if not pairs.any():
        return counted
    index = wins.sum() / pairs.sum()
    influences = np.zeros(len(score), dtype=np.float32)
    influences[rows] = 2 * (wins - index * pairs) / pairs.sum()
    strata = classes[rows] * (folds.max() + 1) + folds
    class_wins, class_pairs = ordered_pairs(score[rows], truth[rows], strata)
    return Ranking(
        counted.positives,
        counted.negatives,
        auc=float(index),
        class_wins=class_wins.sum() / 2,
        class_pairs=class_pairs.sum() / 2,
        resampled=index + np.einsum("n,nr->r", influences, draws) / draws.mean(axis=0),
    )


_OF_AMOUNTS = Concordance(rank_amount, partial(within_class, kind=Number()))
# By a kind's name.
CONCORDANCES = {
    YES_NO.name: Concordance(rank_within_folds, within_class),
    Grade.name: _OF_AMOUNTS,
    Number.name: _OF_AMOUNTS,
}
