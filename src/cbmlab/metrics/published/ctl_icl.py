"""CTL and ICL: leakage as mutual information that the true concepts don't have.

After Parisini et al. Continuous scores use scikit-learn's estimators with three neighbours.
"""

from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import digamma
from scipy.stats import entropy

from cbmlab.data import arrays
from cbmlab.data.splits import codes_of
from cbmlab.metrics import base
from cbmlab.metrics.base import Metric, Result

_NEIGHBOURS = 3
_MOST_ICL_ROWS = 2000  # it takes a neighbour search for every pair of concepts
_TOO_FEW = f"needs {base.LEAST_FIT_ROWS} test rows with true concepts, and two classes or concepts"


@base.matching_rows
def ctl(scores: Any, truth: Any, labels: Any, *, seed: int = 0) -> Result:
    """Concept-task leakage: the mean of max(0, I(score; y) - I(truth; y)) / H(y). 0 is none.

    Parameters
    ----------
    scores : (n, k), as the head reads them
    truth : (n, k) of 0, 1, or NaN for unknown
    labels : (n,) classes
    seed : for the jitter that breaks ties

    Returns
    -------
    Result

    Raises
    ------
    InputError : if shapes or names don't fit, or the truth isn't binary

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> truth, labels = rng.integers(2, size=(200, 3)), rng.integers(2, size=200)
    >>> cbmlab.metrics.ctl(truth, truth, labels).value
    0.0
    """
    from sklearn.feature_selection import mutual_info_classif

    scores, truth, _ = base.checked(scores, truth, vectors=False)
    labels = arrays.as_names(labels, len(scores), "labels")
    known = ~np.isnan(scores + truth)
    discrete = _is_discrete(scores)
    excess = []
    for column in np.flatnonzero(base.varies(truth)):
        rows = known[:, column]
        score = scores[rows, column]
        classes = codes_of(labels[rows])
        if rows.sum() < base.LEAST_FIT_ROWS or not 0 < classes.max() < len(classes) - 1:
            continue
        if discrete:
            learned = _counted(score, classes)
        else:
            (learned,) = mutual_info_classif(score[:, None], classes, random_state=seed)
        true = _counted(truth[rows, column], classes)
        excess.append(max(0, learned - true) / entropy(np.bincount(classes)))
    if not excess:
        return base.undefined(_TOO_FEW)
    return Result(float(np.mean(excess)), int(known.any(axis=1).sum()))


@base.matching_rows
def icl(scores: Any, truth: Any, *, seed: int = 0) -> Result:
    """Interconcept leakage: the mean excess of normalised information between two scores.

    Parameters
    ----------
    scores : (n, k), as the head reads them
    truth : (n, k) of 0, 1, or NaN for unknown
    seed : for the jitter that breaks ties, and to pick 2,000 rows if there are more

    Returns
    -------
    Result

    Raises
    ------
    InputError : if shapes or names don't fit, or the truth isn't binary

    Examples
    --------
    >>> truth = np.random.default_rng(0).integers(2, size=(200, 3))
    >>> cbmlab.metrics.icl(truth, truth).value
    0.0
    """
    from sklearn.feature_selection import mutual_info_regression

    scores, truth, _ = base.checked(scores, truth, vectors=False)
    rows = np.flatnonzero(~np.isnan(scores + truth).all(axis=1))
    rows = np.sort(np.random.default_rng(seed).permutation(rows)[:_MOST_ICL_ROWS])
    scores, truth = scores[rows], truth[rows]
    known = ~np.isnan(scores + truth)
    discrete = _is_discrete(scores)
    excess = []
    for i, j in combinations(np.flatnonzero(base.varies(truth)), 2):
        both = known[:, i] & known[:, j]
        if both.sum() < base.LEAST_FIT_ROWS:
            continue
        first, second = scores[both, i], scores[both, j]
        if discrete:
            learned = _normalised(first, second)
        else:
            (shared,) = mutual_info_regression(first[:, None], second, random_state=seed)
            learned = shared / (digamma(both.sum()) - digamma(_NEIGHBOURS))  # that is I(a; a)
        excess.append(max(0, learned - _normalised(truth[both, i], truth[both, j])))
    return Result(float(np.mean(excess)), len(rows)) if excess else base.undefined(_TOO_FEW)


def _is_discrete(scores: np.ndarray) -> bool:
    """Whole numbers, or so few values that neighbours would only be found by the jitter."""
    columns = [column[~np.isnan(column)] for column in scores.T]
    return all((c == c.round()).all() for c in columns) or all(
        len(np.unique(c)) ** 2 <= len(c) for c in columns
    )


def _counted(first: np.ndarray, second: np.ndarray) -> float:
    from sklearn.metrics import mutual_info_score

    return float(mutual_info_score(codes_of(first), codes_of(second)))


def _normalised(first: np.ndarray, second: np.ndarray) -> float:
    own = max(_counted(first, first) * _counted(second, second), 0)
    return _counted(first, second) / (np.sqrt(own) + 1e-10)


CTL = Metric(
    "ctl",
    ctl,
    "lower",
    label="CTL",
    reading="The share of the label's entropy that a score carries beyond its true concept, on "
    "average.",
    takes_amounts=False,
)
ICL = Metric(
    "icl",
    icl,
    "lower",
    label="ICL",
    reading="The information that two scores share beyond their true concepts, on average. "
    "Compare it only at equal numbers of rows.",
    most_concepts=2000,
    takes_amounts=False,
)
