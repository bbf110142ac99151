"""The figures of a diagnostic test: one class against all the others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

_MOST_POINTS = 200
_MOST_RESAMPLES = 256


@dataclass(frozen=True, eq=False)
class Rate:
    """Both are masks over the rows."""

    among: np.ndarray
    hits: np.ndarray

    @property
    def value(self) -> float:
        return float(self.hits[self.among].mean()) if self.among.any() else np.nan


def diagnostic_rates(has_it: np.ndarray, is_called: np.ndarray) -> dict[str, Rate]:
    """From masks of the rows that are positive, and of those that the model calls so."""
    return {
        "sensitivity": Rate(has_it, is_called),
        "specificity": Rate(~has_it, ~is_called),
        "ppv": Rate(is_called, has_it),
        "npv": Rate(~is_called, ~has_it),
    }


def roc_points(chances: np.ndarray, has_it: np.ndarray, draws: np.ndarray) -> pd.DataFrame:
    """The ROC curve, thinned out for drawing, with the sensitivity's 95% interval at each point.

    `draws` counts each row in each bootstrap resample, (n, resamples).
    """
    order = np.argsort(-chances, kind="stable")
    ends = np.flatnonzero(np.append(np.diff(chances[order]) != 0, True))  # of the ties

    def rates(counts: np.ndarray) -> np.ndarray:
        total = np.cumsum(counts[order], dtype=float)
        return np.append(0, total[ends] / max(total[-1], 1))

    def curve(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return rates(counts * ~has_it), rates(counts * has_it)

    false_alarms, found = curve(np.ones(len(order)))
    kept = np.unique(np.linspace(0, len(found) - 1, _MOST_POINTS).round().astype(int))
    resampled = [np.interp(false_alarms[kept], *curve(own)) for own in draws.T[:_MOST_RESAMPLES]]
    low, high = np.quantile(resampled, [0.025, 0.975], axis=0)
    points = {"specificity": 1 - false_alarms[kept], "sensitivity": found[kept]}
    return pd.DataFrame(points | {"low": np.minimum(low, found[kept]), "high": high})
