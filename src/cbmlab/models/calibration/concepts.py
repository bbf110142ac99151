"""From a model's concept scores to the probability that each concept is really there."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import expit, logit

from cbmlab.data.score_tables import Scale
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.models.layers.extractor import exclusive_groups_of
from cbmlab.solvers.platt import fit_pooled_slopes


@dataclass(frozen=True, eq=False)
class ConceptCalibration:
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
        return self.consistent(np.where(np.isnan(settings), chances, settings), vocabulary)

    def consistent(self, chances: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
        """With each group's summing to 1, or if it may have no member to at most 1."""
        chances = chances.copy()
        for members in vocabulary.groups.values():
            total = chances[:, members].sum(axis=1, keepdims=True)
            chances[:, members] /= total.clip(min=1e-300 if self.is_exhaustive[members[0]] else 1)
        return chances

    def replacing(self, concepts: np.ndarray, other: "ConceptCalibration") -> "ConceptCalibration":
        """With the other's scaling for a mask of concepts."""
        return ConceptCalibration(
            *(np.where(concepts, vars(other)[k], v) for k, v in vars(self).items())
        )


def fit_calibration(
    scores: np.ndarray,
    scale: Scale,
    vocabulary: Vocabulary,
    labels: np.ndarray,
    held_out: np.ndarray,
    is_from_truth: bool,
) -> ConceptCalibration:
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
    slopes = fit_pooled_slopes(standard[held_out], labels[held_out], logit(rates))
    offsets = np.array(list(map(_offset_for_rate, (standard * slopes).T, known.T, rates)))
    return ConceptCalibration(
        slopes=slopes / spread,
        intercepts=offsets - slopes * mean / spread,
        is_exhaustive=exclusive_groups_of(labels, vocabulary) >= 0,
        is_from_truth=np.full(len(mean), is_from_truth),
        typical=scores.mean(axis=0),
    )


def as_they_are(
    probabilities: np.ndarray, vocabulary: Vocabulary, labels: np.ndarray, is_from_truth: bool
) -> ConceptCalibration:
    """For scores that are calibrated already."""
    k = len(vocabulary)
    return ConceptCalibration(
        slopes=np.ones(k),
        intercepts=np.zeros(k),
        is_exhaustive=exclusive_groups_of(labels, vocabulary) >= 0,
        is_from_truth=np.full(k, is_from_truth),
        typical=probabilities.mean(axis=0),
    )


def _unbounded(scores: np.ndarray, scale: Scale) -> np.ndarray:
    return logit(scores.clip(1e-6, 1 - 1e-6)) if scale == "probabilities" else scores


def _offset_for_rate(logits: np.ndarray, known: np.ndarray, rate: float) -> float:
    logits = logits[known] if known.any() else logits
    reach = np.abs(logits).max() + abs(logit(rate)) + 1
    return scipy.optimize.brentq(
        lambda offset: expit(logits + offset).mean() - rate, -reach, reach, xtol=1e-6
    )
