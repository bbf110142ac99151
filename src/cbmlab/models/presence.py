"""From a model's concept scores to the probability that each concept is really there."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit

from cbmlab.data.score_tables import Scale
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.metrics.base import share

# Priors, in log odds for a standard deviation of the score. A concept with few held-out labels
# borrows the slope that all concepts share.
_USUAL_SLOPE, _SHARED_DOUBT, _OWN_DOUBT, _OFFSET_DOUBT = 1.0, 4.0, 0.7, 2.0


@dataclass(frozen=True, eq=False)
class Presence:
    """Platt's scaling for each concept. All are (k,)."""

    slopes: np.ndarray
    intercepts: np.ndarray
    is_exhaustive: np.ndarray  # it is in a group of which every image has a member
    is_from_truth: np.ndarray  # else it is the probability that the annotator would say yes
    typical: np.ndarray  # the mean score

    def probabilities(
        self, scores: np.ndarray, scale: Scale, vocabulary: Vocabulary, settings: np.ndarray
    ) -> np.ndarray:
        """(n, k). `settings` holds 0 or 1 where a concept was set by hand, and else NaN."""
        chances = expit(_unbounded(scores, scale) * self.slopes + self.intercepts)
        chances = np.where(np.isnan(settings), chances, settings)
        for members in vocabulary.groups.values():
            total = chances[:, members].sum(axis=1, keepdims=True)
            chances[:, members] /= total.clip(min=1e-300 if self.is_exhaustive[members[0]] else 1)
        return chances

    def replacing(self, concepts: np.ndarray, other: "Presence") -> "Presence":
        """With the other's scaling for a mask of concepts."""
        return Presence(*(np.where(concepts, vars(other)[k], v) for k, v in vars(self).items()))


def fit_presence(
    scores: np.ndarray,
    scale: Scale,
    vocabulary: Vocabulary,
    labels: np.ndarray,
    held_out: np.ndarray,
    is_from_truth: bool,
) -> Presence:
    """`scores` and `labels` are (n, k), the second of 0, 1 and NaN.

    A score looks surer on the rows that taught it, so slopes come from the mask `held_out`. Every
    row shows how common a concept is, and the intercept makes the mean probability that.
    """
    values = _unbounded(scores, scale)
    mean = values.mean(axis=0)
    spread = np.where(values.std(axis=0) > 1e-12, values.std(axis=0), np.inf)
    standard = (values - mean) / spread
    known = ~np.isnan(labels)
    rates = (np.nansum(labels, axis=0) + 0.5) / (known.sum(axis=0) + 1)
    slopes = _fit_slopes(standard[held_out], labels[held_out], logit(rates))
    offsets = np.array(list(map(_offset_for_rate, (standard * slopes).T, known.T, rates)))
    return Presence(
        slopes=slopes / spread,
        intercepts=offsets - slopes * mean / spread,
        is_exhaustive=_in_exhaustive_group(labels, vocabulary),
        is_from_truth=np.full(len(mean), is_from_truth),
        typical=scores.mean(axis=0),
    )


def _unbounded(scores: np.ndarray, scale: Scale) -> np.ndarray:
    return logit(scores.clip(1e-6, 1 - 1e-6)) if scale == "probabilities" else scores


def _fit_slopes(values: np.ndarray, labels: np.ndarray, usual_offsets: np.ndarray) -> np.ndarray:
    """Never negative: a score that runs backwards says no more than how common its concept is."""
    known = ~np.isnan(labels)
    targets = np.nan_to_num(labels)
    k = labels.shape[1]

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        shared, slopes, offsets = np.split(parameters, [1, 1 + k])
        logits = values * slopes + offsets
        errors = known * (expit(logits) - targets)
        of_shared = (shared - _USUAL_SLOPE) / _SHARED_DOUBT
        of_slopes = (slopes - shared) / _OWN_DOUBT
        of_offsets = (offsets - usual_offsets) / _OFFSET_DOUBT
        surprise = np.concatenate([of_shared, of_slopes, of_offsets])
        value = (known * (np.logaddexp(0, logits) - targets * logits)).sum()
        gradients = [
            of_shared / _SHARED_DOUBT - of_slopes.sum() / _OWN_DOUBT,
            (errors * values).sum(axis=0) + of_slopes / _OWN_DOUBT,
            errors.sum(axis=0) + of_offsets / _OFFSET_DOUBT,
        ]
        return value + surprise @ surprise / 2, np.concatenate(gradients)

    start = np.append(np.full(1 + k, _USUAL_SLOPE), usual_offsets)
    bounds = [(0, None)] * (1 + k) + [(None, None)] * k
    return minimize(loss, start, jac=True, bounds=bounds).x[1 : 1 + k]


def _offset_for_rate(logits: np.ndarray, known: np.ndarray, rate: float) -> float:
    logits = logits[known] if known.any() else logits
    reach = np.abs(logits).max() + abs(logit(rate)) + 1
    return brentq(lambda offset: expit(logits + offset).mean() - rate, -reach, reach, xtol=1e-6)


def _in_exhaustive_group(labels: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    found = np.zeros(len(vocabulary), dtype=bool)
    for members in vocabulary.groups.values():
        totals = labels[:, members].sum(axis=1)
        found[members] = len(members) > 1 and share(np.sum(totals >= 1), np.sum(totals >= 0)) == 1
    return found
