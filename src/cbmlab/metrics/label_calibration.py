"""Whether a class that is given 80% is the true one 80% of the time."""

import numpy as np
import pandas as pd
from scipy.special import entr

from cbmlab.data.splits import codes_of
from cbmlab.metrics.intervals import proportion_interval

_LEAST_CHANCE = 1e-15
_ROWS_IN_A_BIN, _MOST_BINS = 40, 10


def calibration_figures(
    chances: np.ndarray, actual: np.ndarray, subjects: np.ndarray | None, inflation: float
) -> dict[str, float]:
    """`chances` is (n, classes), and `actual` holds the true classes' columns."""
    n = len(actual)
    confidence = chances.max(axis=1)
    is_right = chances.argmax(axis=1) == actual
    gaps = confidence - is_right
    units = np.arange(n) if subjects is None else codes_of(subjects)
    own_variance = np.sum(np.bincount(units, gaps - gaps.mean()) ** 2)
    # Without a mistake the rows show no spread, so a calibrated model's stands in.
    variance = max(own_variance, np.sum(confidence * (1 - confidence)))
    return {
        "confidence": float(confidence.mean()),
        "overconfidence": float(gaps.mean()),
        "overconfidence_error": float(np.sqrt(inflation * variance) / n),
        "log_loss": float(-np.log(chances[np.arange(n), actual].clip(min=_LEAST_CHANCE)).mean()),
        "base_rate_log_loss": float(entr(np.bincount(actual) / n).sum()),
    }


def reliability_points(
    chances: np.ndarray, has_it: np.ndarray, subjects: np.ndarray | None, inflation: float
) -> pd.DataFrame:
    """For bins of about equal size: the mean probability, and the share that has the class."""
    count = int(np.clip(len(chances) // _ROWS_IN_A_BIN, 2, _MOST_BINS))
    bins = np.searchsorted(np.quantile(chances, np.arange(1, count) / count), chances)
    points = []
    for rows in (bins == number for number in np.unique(bins)):
        own = None if subjects is None else subjects[rows]
        interval = proportion_interval(has_it[rows], own, inflation)
        points.append((chances[rows].mean(), has_it[rows].mean(), *interval))
    return pd.DataFrame(points, columns=["predicted", "observed", "low", "high"])
