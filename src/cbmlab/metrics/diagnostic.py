"""The figures of a diagnostic test: one class against all the others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

_MOST_POINTS = 200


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


def roc_points(chances: np.ndarray, has_it: np.ndarray) -> pd.DataFrame:
    """The ROC curve, thinned out for drawing."""
    from sklearn.metrics import roc_curve

    false_alarms, found, _ = roc_curve(has_it, chances)
    kept = np.unique(np.linspace(0, len(found) - 1, _MOST_POINTS).round().astype(int))
    return pd.DataFrame({"specificity": 1 - false_alarms[kept], "sensitivity": found[kept]})
