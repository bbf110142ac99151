"""Equation 3 of Debole et al. as printed, which is not the OIS that it cites."""

import numpy as np

from cbmlab.metrics.base import Metric, Result, undefined
from cbmlab.metrics.published.dci_score import dci


def ois_eq3(scores: np.ndarray, truth: np.ndarray, train: np.ndarray) -> Result:
    """(2 / k) times the summed squared gap between the scores' and the truth's DCI importances."""
    learned = dci(scores, truth, train)
    true = dci(truth, truth, train)
    if reason := learned.note or true.note:
        return undefined(reason)
    gap = learned.importance - true.importance
    return Result(2 * float(np.nansum(gap**2)) / int((~np.isnan(gap[0])).sum()), learned.n)


METRIC = Metric(
    "ois_eq3",
    ois_eq3,
    "lower",
    label="OIS (Eq. 3)",
    reading="How far the scores' importance matrix lies from the truth's own. It can exceed 1.",
    rows=0.7,
    most_concepts=2000,
    takes_amounts=False,
)
