"""Ratios of means over images, with their bootstrap intervals."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from cbmlab.metrics.intervals import bootstrap_draws

HIGHEST = 100.0  # a ratio is cut off here, since a control may change nothing at all


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Each array that it gives has the sample's own figure first, then one for each resample."""

    weights: np.ndarray  # (1 + resamples, n images)
    tail: float

    @classmethod
    def over(
        cls, count: int, subjects: np.ndarray | None, seed: int, inflation: float = 1.0
    ) -> "Bootstrap":
        draws = bootstrap_draws(count, subjects, seed, inflation).T
        units = count if subjects is None else len(set(subjects))
        # Plain percentiles are too narrow for a few dozen images. Hesterberg (2015) widens them.
        tail = np.nan
        if units > 1:
            tail = stats.norm.sf(np.sqrt(units / (units - 1)) * stats.t.isf(0.025, units - 1))
        return cls(np.vstack([np.ones(count), draws]), tail)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Of (n, k) values; NaN counts as nothing."""
        return self.weights @ np.nan_to_num(values)

    def means(self, values: np.ndarray) -> np.ndarray:
        """A resample that has no value for a column takes the sample's mean."""
        means = divided(self.sums(values), self.sums(~np.isnan(values)))
        return np.where(np.isnan(means), means[0], means)

    def interval(self, figures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if np.isnan(self.tail):
            return figures[0] * np.nan, figures[0] * np.nan
        resampled = np.where(np.isnan(figures[1:]), figures[0], figures[1:])
        low, high = np.quantile(resampled, [self.tail, 1 - self.tail], axis=0)
        return np.minimum(low, figures[0]), np.maximum(high, figures[0])


def divided(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN where `bottom` is 0."""
    return top / np.where(bottom == 0, np.nan, bottom)


def capped_ratio(own: np.ndarray, control: np.ndarray) -> np.ndarray:
    """Of bootstrapped means. A resample in which nothing changed is no evidence of more than 1."""
    ratios = np.minimum(divided(own, np.maximum(control, own / (2 * HIGHEST))), HIGHEST)
    return np.where(np.isnan(ratios), np.minimum(ratios[0], 1), ratios)
