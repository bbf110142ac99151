"""Whether a score holds the model's doubt about the class, and what is left of it without that.

A class's exceptions are the images that look like another class. So a model that only mixes the
classes' usual values by their probabilities ranks them well, without seeing any concept.
"""

import numpy as np
import pandas as pd
from scipy.special import bdtrc, softmax

from cbmlab.data.levels import sides_of
from cbmlab.data.splits import codes_of
from cbmlab.metrics.base import share
from cbmlab.metrics.concept_tests.within_class import centred_within

# Past this share of a score's direction, the concepts are too few to estimate class probabilities.
_MOST_LEVERAGE = 0.9
# Past this share of a score's variance within classes, the probabilities may be made of the score.
_MOST_EXPLAINED = 0.6
_LEAST_ROWS_PER_COLUMN = 3
_CLEAR_Z, _SLIGHT_Z, _SLIGHT_BY_CHANCE = 3, 1, 0.16
_POOLED_LEVEL, _POOLED_Z = 0.005, 2.6
_LEFT_OVER_Z = 1.5
_MOST_POOLED = 24  # concepts
_MOST_ROWS = 2000


def leans_on_class(
    scores: np.ndarray, truth: np.ndarray, classes: np.ndarray, concepts: np.ndarray
) -> np.ndarray:
    """For each of `concepts`: whether, among rows of equal truth, its score follows the usual
    value of the row's class, or of the class that the other scores point to.

    Few rows can hide that in one score. So where most scores lean a little, all are taken to.
    """
    tested = np.union1d(concepts, np.random.default_rng(0).permutation(len(truth.T))[:_MOST_POOLED])
    errors = np.column_stack([_residuals(scores[:, j], truth[:, j]) for j in tested])
    leanings = _leanings(errors, scores, truth, classes, tested)
    if any(_lean_together(column[~np.isnan(column)]) for column in leanings.T):
        return np.ones(len(concepts), dtype=bool)
    return np.asarray((leanings[np.searchsorted(tested, concepts)] > _CLEAR_Z).any(axis=1))


def beyond_class_mixtures(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(n, k): each row less the mix of the classes' mean scores that fits it best.

    A column is NaN where nearly all of it would go, as with more classes than concepts.
    """
    table = _standardised(scores)
    profiles = table.groupby(classes).mean().dropna(how="all").fillna(0).to_numpy()
    standard = table.fillna(table.groupby(classes).transform("mean")).fillna(0).to_numpy()
    _, sizes, directions = np.linalg.svd(profiles - profiles.mean(axis=0), full_matrices=False)
    directions = directions[sizes > 1e-6 * sizes[0]]
    # Rounded, or what is left of a pure mixture would be ranked by its last digits.
    rest = (standard - standard @ directions.T @ directions).round(9)
    leverage = (directions**2).sum(axis=0)
    return np.where(np.isnan(scores) | (leverage >= _MOST_LEVERAGE), np.nan, rest)


def beyond_probabilities(
    scores: np.ndarray,
    truth: np.ndarray,
    classes: np.ndarray,
    probabilities: np.ndarray,
    concepts: np.ndarray,
) -> np.ndarray:
    """(n, concepts): each score less what the class probabilities, and their logs, explain.

    A column is NaN where they cannot stand for the model's doubt: they were computed from the
    score, or it leans on the class in a way that they don't account for.
    """
    rest = np.full((len(scores), len(concepts)), np.nan)
    if len(scores) < _LEAST_ROWS_PER_COLUMN * 3 * probabilities.shape[1]:
        return rest
    logs = np.log(probabilities.clip(min=1e-12))
    members = pd.get_dummies(classes).to_numpy(float)
    doubt = np.column_stack([members, probabilities, logs - logs.mean(axis=1, keepdims=True)])
    doubt = np.nan_to_num(doubt)
    own = np.hstack([scores[:, concepts], truth[:, concepts]])
    centred = centred_within(own, classes)
    left = centred - doubt @ np.linalg.lstsq(doubt, centred, rcond=1e-9)[0]
    of_scores, of_truth = np.split(np.where(np.isnan(own), np.nan, left.round(9)), 2, axis=1)
    errors = np.column_stack(list(map(_residuals, of_scores.T, of_truth.T)))
    leanings = _leanings(errors, scores, truth, classes, concepts)[:, 1]
    if _lean_together(leanings[~np.isnan(leanings)]):
        return rest
    unexplained = share(*(np.sum(part**2, axis=0)[: len(concepts)] for part in (left, centred)))
    is_testable = (unexplained > 1 - _MOST_EXPLAINED) & (leanings < _LEFT_OVER_Z)
    return np.where(is_testable, of_scores, rest)


def _leanings(
    errors: np.ndarray,
    scores: np.ndarray,
    truth: np.ndarray,
    classes: np.ndarray,
    concepts: np.ndarray,
) -> np.ndarray:
    """(concepts, 2) z-scores, of how far each column of `errors` follows the concept's usual value:
    in the row's own class, and in the classes that its other scores point to.
    """
    rows = np.sort(np.random.default_rng(0).permutation(len(classes))[:_MOST_ROWS])
    truth = truth[rows]
    classes = codes_of(classes[rows])
    standard = _standardised(scores[rows]).fillna(0)
    profiles = standard.groupby(classes).mean().to_numpy()
    values = standard.to_numpy()
    usual = pd.DataFrame(truth).groupby(classes).mean().fillna(0.5).to_numpy()
    has = (sides_of(truth) == 1).astype(np.float32)

    def nearness(columns: np.ndarray | slice) -> np.ndarray:
        own = profiles[:, columns]
        return np.asarray(values[:, columns] @ own.T - (own**2).sum(axis=1) / 2)

    of_all = nearness(slice(None))
    shared_rows = has[:, concepts].T @ has
    leanings = []
    for concept, error, together in zip(concepts, errors[rows].T, shared_rows, strict=True):
        together[concept] = 0  # left out with its alternatives, whose scores may be made of its own
        looks = softmax(2 * (of_all - nearness(together == 0)), axis=1)
        expected = usual[classes, concept], looks @ usual[:, concept]
        leanings.append([_z_score(error, _residuals(e, truth[:, concept])) for e in expected])
    return np.array(leanings)


def _lean_together(z_scores: np.ndarray) -> bool:
    """Whether most of them lean, or those that are not clear by themselves do so as a whole."""
    count = int((z_scores > _SLIGHT_Z).sum())
    is_most = 3 * count >= 2 * len(z_scores)
    if is_most and bdtrc(count - 1, len(z_scores), _SLIGHT_BY_CHANCE) < _POOLED_LEVEL:
        return True
    unclear = z_scores[z_scores <= _CLEAR_Z]
    return bool(unclear.sum() > _POOLED_Z * np.sqrt(len(unclear)))


def _z_score(first: np.ndarray, second: np.ndarray) -> float:
    """Of the correlation of two centred columns, whose spreads may differ from row to row."""
    products = (first * second).round(12)
    return float(share(np.nansum(products), np.sqrt(np.nansum(products**2))))


def _standardised(scores: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(scores)
    return (table - table.mean()) / table.std().where(lambda spread: spread > 0, 1)


def _residuals(values: np.ndarray, predictor: np.ndarray) -> np.ndarray:
    """From a straight line; NaN where either is unknown."""
    known = ~np.isnan(values + predictor)
    design = np.column_stack([np.ones(len(values)), predictor])
    return np.asarray(values - design @ np.linalg.lstsq(design[known], values[known], 1e-9)[0])
