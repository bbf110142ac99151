"""The other concepts that a score may be reading in place of its own."""

import numpy as np

from cbmlab.data.levels import is_yes_no
from cbmlab.metrics.base import share
from cbmlab.metrics.concept_tests.within_class import centred_within

_MOST_PROXIES = 3
_LEAST_SHARE = 0.2  # of the score's correlation with its truth, that a proxy could account for
_CLEARLY_BETTER = 0.05  # a correlation
_LEAST_Z = 1.5
_ROWS_FOR_TWINS = 200


def find_proxies(
    scores: np.ndarray, truth: np.ndarray, classes: np.ndarray, concepts: np.ndarray
) -> dict[int, list[int]]:
    """For each of `concepts` that has any, others that go with it within classes, and that its
    score follows too. The best fitting comes first.
    """
    if not len(concepts):
        return {}
    of_scores = _directions(scores[:, concepts], classes)
    of_truth = _directions(truth, classes)
    proxies = {}
    for concept, score in zip(concepts.tolist(), of_scores.T, strict=True):
        fits, likeness = np.stack([score, of_truth[:, concept]]) @ of_truth
        own = fits[concept]
        others = np.flatnonzero(fits * likeness >= _LEAST_SHARE * abs(own)).tolist()
        others = sorted(set(others) - {concept}, key=lambda other: -abs(fits[other]))
        for other in others:
            fits_better = abs(fits[other]) > own + _CLEARLY_BETTER
            if fits_better or not _are_one_attribute(truth[:, concept], truth[:, other]):
                others.remove(other)
                proxies[concept] = _that_add(score, of_truth, concept, [other, *others])
                break
    return proxies


def follows_an_amount_more(
    score: np.ndarray, own: np.ndarray, other: np.ndarray, classes: np.ndarray
) -> bool:
    """A grade is a noisy reading, so holding it equal leaves some of what it reads in the score."""
    if is_yes_no(other):
        return False
    of_score, *truths = _directions(np.column_stack([score, own, other]), classes).T
    return bool(abs(of_score @ truths[1]) > of_score @ truths[0] + _CLEARLY_BETTER)


def _directions(table: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Columns whose products are correlations within classes."""
    centred = centred_within(table, classes)
    return np.nan_to_num(share(centred, np.linalg.norm(centred, axis=0)))


def _are_one_attribute(own: np.ndarray, other: np.ndarray) -> bool:
    """As "big" and "small" are, which no row has together; or one concept under two names."""
    is_known = ~np.isnan(own + other)
    are_twins = is_known.sum() >= _ROWS_FOR_TWINS and (own == other)[is_known].all()
    return bool(are_twins or (is_yes_no(np.append(own, other)) and not (own + other == 2).any()))


def _that_add(score: np.ndarray, truth: np.ndarray, concept: int, others: list[int]) -> list[int]:
    """The first; and those that fit the score as well as the concept does, or still move it with
    the concept and the first held equal.
    """
    chosen = others[:1]
    for other in others[1:]:
        held = truth[:, [concept, *chosen]]
        pair = np.column_stack([score, truth[:, other]])
        left, own = (pair - held @ np.linalg.lstsq(held, pair, rcond=1e-9)[0]).T
        error = np.linalg.norm(left) * np.linalg.norm(own) / np.sqrt(len(score))
        fits_as_well = abs(score @ truth[:, other]) > score @ truth[:, concept] - _CLEARLY_BETTER
        if error > 1e-9 and (fits_as_well or abs(left @ own) > _LEAST_Z * error):
            chosen.append(other)
        if len(chosen) == _MOST_PROXIES:
            break
    return chosen
