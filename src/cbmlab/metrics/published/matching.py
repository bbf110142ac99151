"""The best one-to-one matching of unnamed scores to true concepts."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from cbmlab.data import arrays
from cbmlab.metrics import base
from cbmlab.metrics.auc import rank_concept, relative_ranks
from cbmlab.metrics.base import Metric, Result


@dataclass(frozen=True, eq=False, kw_only=True)
class Matching(Result):
    """Each of shape (min(n_scores, n_concepts),), in the order of the concepts."""

    concepts: np.ndarray
    scores: np.ndarray
    signs: np.ndarray  # -1 where the score falls as the concept appears

    def aligned(self, scores: np.ndarray, scale: str) -> np.ndarray:
        """The matched columns, each turned so that it rises with its concept."""
        chosen = scores[:, self.scores]
        top = 1 if scale in ("hard", "probabilities") else 0
        return np.where(self.signs < 0, top - chosen, chosen)


def match(scores: np.ndarray, truth: np.ndarray, train: np.ndarray) -> Matching:
    """Choose pairs and signs on the `train` rows; the value is their mean AUC on the others."""
    labelled = ~np.isnan(truth).all(axis=1)
    fit, scored = labelled & train, labelled & ~train
    lead = np.zeros((truth.shape[1], scores.shape[1]))  # AUC - 0.5: the gap in mean rank
    reason = base.too_few_rows(fit, scored)
    if not reason:
        ranks = np.column_stack(
            [relative_ranks(s) for s in arrays.filled_with_median(scores[fit]).T]
        )
        yes, no = (
            base.share(rows.T @ ranks, rows.sum(0)[:, None])
            for rows in (truth[fit] == 1, truth[fit] == 0)
        )
        lead = np.nan_to_num(yes - no)
    concepts, chosen = linear_sum_assignment(np.abs(lead), maximize=True)
    signs = np.where(lead[concepts, chosen] < 0, -1, 1)
    pairs = (scores[scored][:, chosen] * signs).T, truth[scored][:, concepts].T
    value = base.mean_of_defined(np.array([ranking.auc for ranking in map(rank_concept, *pairs)]))
    if np.isnan(value):
        reason = reason or "needs a concept with both true values among the scored rows"
    n = 0 if reason else int(labelled.sum())
    return Matching(
        np.nan if reason else value, n, reason, concepts=concepts, scores=chosen, signs=signs
    )


METRIC = Metric(
    "matching",
    match,
    "higher",
    label="Matched AUC",
    reading="The mean AUC when each true concept gets the score, and the sign, that suit it best, "
    "no score being used twice.",
    rows="split",
    needs_pairs=False,
    takes_amounts=False,
)
