"""CAS: whether rows with similar representations of a concept share its true value."""

import numpy as np
from scipy.spatial.distance import cdist

from cbmlab.data.splits import codes_of
from cbmlab.metrics import base
from cbmlab.metrics.base import Metric, Result
from cbmlab.solvers.medoids import cluster
from cbmlab.solvers.rows import merge_equal_rows
from cbmlab.solvers.runtime import in_threads

_CLUSTERINGS = 50
_MOST_ROWS = 1000  # each clustering is quadratic in the rows


def cas(scores: np.ndarray, truth: np.ndarray, labels: np.ndarray, seed: int = 0) -> Result:
    """The Concept Alignment Score (Espinosa Zarlenga et al., 2022).

    The homogeneity of k-medoids clusters, averaged over 50 cluster counts from 2 to n. Equal
    vectors count as one point, so that hard scores don't start with every medoid in one place.
    """
    from sklearn.metrics import homogeneity_score

    known = ~(np.isnan(truth) | base.unknown_scores(scores))
    sample = np.random.default_rng(seed).permutation(np.flatnonzero(known.any(axis=1)))
    sample, classes = np.sort(sample[:_MOST_ROWS]), codes_of(labels)

    def areas(concept: int) -> np.ndarray:
        rows = sample[known[sample, concept]]
        vectors = scores[rows, concept].reshape(len(rows), -1)
        firsts, merged = merge_equal_rows(vectors)
        distances, weights = cdist(vectors[firsts], vectors[firsts]), np.bincount(merged) * 1.0
        remoteness = distances @ weights
        central = np.argsort((remoteness / (remoteness.max() or 1)).round(12), kind="stable")
        curve = []
        for count in np.linspace(2, len(rows), _CLUSTERINGS).astype(int):
            clusters = cluster(distances, weights, central[:count])[merged]
            curve.append(
                [homogeneity_score(t[rows], clusters) for t in (truth[:, concept], classes)]
            )
        return np.trapezoid(curve, axis=0) / (_CLUSTERINGS - 1)

    usable = base.varies(truth[sample]) & (known[sample].sum(axis=0) >= base.LEAST_FIT_ROWS)
    if not usable.any():
        return base.undefined(
            f"needs a concept with both values on {base.LEAST_FIT_ROWS} test rows"
        )
    of_concepts, of_labels = np.mean(
        list(in_threads(areas, np.flatnonzero(usable).tolist())), axis=0
    )
    return Result(float(of_concepts), len(sample), details={"cas_task": float(of_labels)})


METRIC = Metric(
    "cas",
    "CAS",
    cas,
    "higher",
    "Whether rows that a concept's representation puts together share its true value. Noise "
    "scores high too, so read it against random.",
    takes_vectors=True,
)
