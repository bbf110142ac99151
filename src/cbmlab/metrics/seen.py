"""Whether each concept is seen: whether its score follows the concept where the class doesn't.

The test is of the within-class AUC. A model that is unsure of the class can pass that without
seeing anything, since a class's exceptions are the images that look like another class. So a score
that also depends on the class must pass again, once all that a mix of classes explains is removed.
Nor is a score seen that is only a copy of another concept's.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit, ndtri
from scipy.stats import false_discovery_control

from cbmlab.metrics.base import share
from cbmlab.metrics.within_class import WithinClass, within_class
from cbmlab.metrics.within_folds import standardised_within
from cbmlab.solvers.runtime import in_threads

SEEN_FROM = 0.6
_LEVEL = 0.025  # one-sided, as an end of a 95% interval is
_POWER = 0.8
_HOPED_FOR = (0.68, 0.85)  # the within-class AUCs that advice on labels may assume
# Past this share of a score's direction, the other scores cannot tell doubt from sight.
_MOST_LEVERAGE = 0.9
_COPY_FROM, _CLEARLY_BETTER = 0.95, 0.1  # both are correlations


@dataclass(frozen=True, eq=False)
class Sight:
    """Each has an entry for each concept."""

    within: Sequence[WithinClass]
    seen: pd.arrays.BooleanArray  # null where the data cannot tell
    # Where it passed the first test but not the second, that one's within-class AUC; else NaN.
    beyond_doubt: np.ndarray
    copy_of: np.ndarray  # the concept whose score it borrows, or -1

    def more_exceptions(self, concept: int) -> int:
        """About how many more would settle it, if they bear out those that there are."""
        found = self.within[concept]
        tests = max(1, sum(other.exceptions > 0 for other in self.within))
        if found.auc < SEEN_FROM:
            error = (SEEN_FROM - 0.5) / (ndtri(1 - _LEVEL) + ndtri(_POWER))
        else:
            hoped = np.clip(np.nan_to_num(found.auc, nan=1), *_HOPED_FOR)
            error = (hoped - 0.5) / (ndtri(1 - _LEVEL / tests) + ndtri(_POWER))
        if np.isnan(found.auc):
            return int(np.ceil(1 / (12 * error**2)))
        # One that is unsettled in spite of that many gets twice as many.
        times = (found.null_error / error) ** 2
        return int(np.ceil(found.exceptions * (times - 1 if times > 1.5 else 1)))


def judge_sight(
    scores: np.ndarray,
    truth: np.ndarray,
    classes: np.ndarray,
    subjects: np.ndarray | None,
    may_follow_class: np.ndarray,
    folds: np.ndarray | None = None,
) -> Sight:
    """`scores` and `truth` are (n, k); `classes`, `subjects` and `folds` are (n,) numbers from 0.

    `may_follow_class`, (k,), is false for a score that shows no sign of the class, given its truth.
    """

    def measured(table: np.ndarray, concepts: np.ndarray) -> list[WithinClass]:
        return list(
            in_threads(
                lambda j: within_class(table[:, j], truth[:, j], classes, subjects, folds), concepts
            )
        )

    within = measured(scores, np.arange(truth.shape[1]))
    auc = np.array([found.auc for found in within])
    low, high = np.array([found.interval for found in within]).T
    p_values = np.array([found.p_value for found in within])
    passes = (auc >= SEEN_FROM) & (low > 0.5) & (holm(p_values) <= _LEVEL)

    suspects = np.flatnonzero(passes & may_follow_class)
    again = {concept: WithinClass(0) for concept in suspects}  # each one's weakest result
    for form in _forms(scores) if len(suspects) else ():
        rest, leverage = _beyond_class_mixtures(standardised_within(form, folds), classes)
        tested = suspects[leverage[suspects] < _MOST_LEVERAGE]
        for concept, found in zip(tested, measured(rest, tested), strict=True):
            if not found.auc > again[concept].auc:
                again[concept] = found
    beyond_doubt = np.full(len(within), np.nan)
    if again:
        q_values = false_discovery_control(np.nan_to_num([f.p_value for f in again.values()]))
        for concept in suspects[q_values > _LEVEL]:
            beyond_doubt[concept] = again[concept].auc

    copy_of = _copies(standardised_within(scores, folds), truth, classes, np.flatnonzero(passes))
    seen = passes & np.isnan(beyond_doubt) & (copy_of < 0)
    is_settled = seen | (high < SEEN_FROM)
    return Sight(within, pd.arrays.BooleanArray(seen, ~is_settled), beyond_doubt, copy_of)


def _copies(
    scores: np.ndarray, truth: np.ndarray, classes: np.ndarray, concepts: np.ndarray
) -> np.ndarray:
    """(k,) for each of `concepts`, another whose score it follows closely within classes, and
    whose truth it fits better than its own; else -1.
    """

    def directions(table: np.ndarray) -> np.ndarray:
        frame = pd.DataFrame(table)
        centred = (frame - frame.groupby(classes).transform("mean")).fillna(0).to_numpy()
        return np.nan_to_num(share(centred, np.linalg.norm(centred, axis=0)))

    copy_of = np.full(scores.shape[1], -1)
    if not len(concepts):
        return copy_of
    of_scores = directions(scores)
    of_truth = directions(truth)
    for concept in concepts:
        likeness = np.abs(of_scores[:, concept] @ of_scores)
        alike = np.flatnonzero(likeness >= _COPY_FROM)
        fits = np.abs(of_scores[:, concept] @ of_truth[:, alike])
        if fits.max() > of_scores[:, concept] @ of_truth[:, concept] + _CLEARLY_BETTER:
            copy_of[concept] = alike[fits.argmax()]
    return copy_of


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusted over those that aren't NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted


def _forms(scores: np.ndarray) -> list[np.ndarray]:
    """Probabilities may be a mix of the classes' own, or the sigmoid of a mix."""
    if np.nanmin(scores) >= 0 and np.nanmax(scores) <= 1:
        return [scores, logit(scores.clip(1e-9, 1 - 1e-9))]
    return [scores]


def _beyond_class_mixtures(
    scores: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row less the mix of the classes' mean scores that fits it best, (n, k); and the share
    of each score's own direction that went with it, (k,).
    """
    table = pd.DataFrame(scores)
    table = (table - table.mean()) / table.std().where(lambda spread: spread > 0, 1)
    profiles = table.groupby(classes).mean().dropna(how="all").fillna(0).to_numpy()
    standard = table.fillna(table.groupby(classes).transform("mean")).fillna(0).to_numpy()
    _, sizes, directions = np.linalg.svd(profiles - profiles.mean(axis=0), full_matrices=False)
    directions = directions[sizes > 1e-6 * sizes[0]]
    # Rounded, or what is left of a pure mixture would be ranked by its last digits.
    rest = (standard - standard @ directions.T @ directions).round(9)
    return np.where(np.isnan(scores), np.nan, rest), (directions**2).sum(axis=0)
