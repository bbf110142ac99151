"""k-medoids by alternation, from the most central points: scikit-learn-extra's default."""

import numpy as np

from cbmlab.solvers.runtime import kernel

_MOST_ROUNDS = 300


@kernel
def cluster(distances: np.ndarray, weights: np.ndarray, medoids: np.ndarray) -> np.ndarray:
    """Each point's cluster, starting from the points `medoids`."""
    n, medoids = len(distances), medoids.copy()
    clusters, nearest, cost = np.zeros(n, np.int64), np.empty(n), np.empty(n)
    for _ in range(_MOST_ROUNDS):
        nearest[:] = np.inf
        for index, medoid in enumerate(medoids):
            for point in range(n):
                if distances[medoid, point] < nearest[point]:
                    nearest[point], clusters[point] = distances[medoid, point], index
        for point in range(n):
            total = 0.0
            for other in range(n):
                total += (
                    distances[point, other] * weights[other] * (clusters[other] == clusters[point])
                )
            cost[point] = total
        moved = False
        for point in range(n):
            if cost[point] < cost[medoids[clusters[point]]] * (1 - 1e-9):
                medoids[clusters[point]], moved = point, True
        if not moved:
            break
    return clusters
