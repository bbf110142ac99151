"""NIS: how well a concept can still be read once the scores that track it are removed."""

import warnings
from typing import Any

import numpy as np
from scipy.integrate import trapezoid

from cbmlab.data import arrays
from cbmlab.metrics import base
from cbmlab.metrics.auc import rank_concept
from cbmlab.metrics.base import Metric, Result

_THRESHOLDS = np.arange(20) * 0.05


@base.matching_rows
def nis(scores: Any, truth: Any, train: Any) -> Result:
    """The Niche Impurity Score (Espinosa Zarlenga et al., 2023). Lower is better; chance is 0.475.

    One network predicts all concepts from all scores. For each concept and threshold, the scores
    that correlate with it more than that are masked; the result is the area under the mean AUC.
    Scores are standardised first, so a masked one takes its mean and units don't matter.

    Parameters
    ----------
    scores : (n, k)
    truth : (n, k) of 0, 1, or NaN for unknown
    train : (n,) mask of the rows to fit on; the others are scored

    Returns
    -------
    Result

    Raises
    ------
    InputError : if shapes or names don't fit, or the truth isn't binary

    Examples
    --------
    >>> truth = np.random.default_rng(0).integers(2, size=(200, 3))
    >>> cbmlab.metrics.nis(truth, truth, np.arange(200) < 140).value < 0.55
    True
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier
    from sklearn.preprocessing import StandardScaler

    scores, truth, _ = base.checked(scores, truth, vectors=False)
    train = arrays.as_mask(train, len(scores))
    truth = truth[:, base.varies(truth[train])]
    fit = train & ~np.isnan(truth).any(axis=1)
    scored = ~train & ~np.isnan(truth).all(axis=1)
    if truth.shape[1] < 2:
        return base.undefined("needs two concepts that have both true values")
    if reason := base.too_few_rows(fit, scored):
        return base.undefined(reason)
    scores = arrays.filled_with_median(scores)
    scores = StandardScaler().fit(scores[fit]).transform(scores)
    correlation = np.abs(scores[fit].T @ StandardScaler().fit_transform(truth[fit])) / fit.sum()
    network = MLPClassifier((20, 20), max_iter=1000, batch_size=min(512, fit.sum()), random_state=1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(scores[fit], truth[fit].astype(int))

    def auc_without_niche(concept: int, threshold: float) -> float:
        masked = scores[scored] * (correlation[:, concept] <= threshold)
        guess = network.predict_proba(masked)[:, concept].round(12)
        return rank_concept(guess, truth[scored, concept]).auc

    concepts = range(truth.shape[1])
    curve = [
        base.mean_of_defined(np.array([auc_without_niche(j, threshold) for j in concepts]))
        for threshold in _THRESHOLDS
    ]
    return Result(float(trapezoid(curve, _THRESHOLDS)), int(fit.sum() + scored.sum()))


METRIC = Metric(
    "nis",
    nis,
    "lower",
    label="NIS",
    reading="How well each concept is still read once the scores that track it are masked. Chance "
    "is 0.475, and scores that track nothing also reach it.",
    rows=0.8,
    most_concepts=2000,
    takes_amounts=False,
)
