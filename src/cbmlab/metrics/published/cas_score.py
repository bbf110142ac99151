"""CAS: whether rows with similar representations of a concept share its true value."""

from typing import Any

import numpy as np
from scipy.integrate import trapezoid
from scipy.spatial.distance import cdist

from cbmlab.data import arrays
from cbmlab.data.splits import codes_of
from cbmlab.metrics import base
from cbmlab.metrics.base import Metric, Result
from cbmlab.solvers.medoids import cluster
from cbmlab.solvers.rows import merge_equal_rows
from cbmlab.solvers.runtime import in_threads

_CLUSTERINGS = 50
_MOST_ROWS = 1000  # each clustering is quadratic in the rows


@base.matching_rows
def cas(scores: Any, truth: Any, labels: Any = None, *, seed: int = 0) -> Result:
    """The Concept Alignment Score (Espinosa Zarlenga et al., 2022). Higher is better.

    The homogeneity of k-medoids clusters, averaged over 50 cluster counts from 2 to n. Equal
    vectors count as one point, so that hard scores don't start with every medoid in one place.

    Parameters
    ----------
    scores : (n, k) or (n, k, d)
    truth : (n, k) of 0, 1, or NaN for unknown
    labels : (n,) classes, for the same figure against them, as `details["cas_task"]`
    seed : picks 1,000 rows, if there are more

    Returns
    -------
    Result

    Raises
    ------
    InputError : if shapes or names don't fit, or the truth isn't binary

    Examples
    --------
    >>> truth = np.random.default_rng(0).integers(2, size=(60, 2))
    >>> round(cbmlab.metrics.cas(truth, truth).value, 2)
    1.0
    """
    from sklearn.metrics import homogeneity_score

    scores, truth, _ = base.checked(scores, truth)
    n = len(scores)
    classes = np.zeros(n) if labels is None else codes_of(arrays.as_names(labels, n, "labels"))
    known = ~(np.isnan(truth) | base.unknown_scores(scores))
    sample = np.random.default_rng(seed).permutation(np.flatnonzero(known.any(axis=1)))
    sample = np.sort(sample[:_MOST_ROWS])

    def areas(concept: int) -> np.ndarray:
        rows = sample[known[sample, concept]]
        vectors = scores[rows, concept].reshape(len(rows), -1)
        firsts, merged = merge_equal_rows(vectors)
        distances = cdist(vectors[firsts], vectors[firsts])
        weights = np.bincount(merged) * 1.0
        remoteness = distances @ weights
        central = np.argsort((remoteness / (remoteness.max() or 1)).round(12), kind="stable")
        curve = []
        for count in np.linspace(2, len(rows), _CLUSTERINGS).astype(int):
            clusters = cluster(distances, weights, central[:count])[merged]
            curve.append(
                [homogeneity_score(t[rows], clusters) for t in (truth[:, concept], classes)]
            )
        return trapezoid(curve, axis=0) / (_CLUSTERINGS - 1)

    usable = base.varies(truth[sample]) & (known[sample].sum(axis=0) >= base.LEAST_FIT_ROWS)
    if not usable.any():
        return base.undefined(
            f"needs a concept with both values on {base.LEAST_FIT_ROWS} test rows"
        )
    of_concepts, of_labels = np.mean(
        list(in_threads(areas, np.flatnonzero(usable).tolist())), axis=0
    )
    details = {} if labels is None else {"cas_task": float(of_labels)}
    return Result(float(of_concepts), len(sample), details=details)


METRIC = Metric(
    "cas",
    cas,
    "higher",
    label="CAS",
    reading="Whether rows that a concept's representation puts together share its true value. "
    "Noise scores high too, so read it against random.",
    takes_vectors=True,
    judges_embeddings=True,
    takes_amounts=False,
)
