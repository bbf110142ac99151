"""Gaussian-process regression with a linear kernel, for many noise levels from one SVD."""

import numpy as np


class LinearProcess:
    """The kernel is `design @ design.T`. Targets are vectors over the design's rows."""

    def __init__(self, design: np.ndarray) -> None:
        self._left, self._sizes, self._right = np.linalg.svd(design, full_matrices=False)

    def neg_log_evidence(self, targets: np.ndarray, noises: np.ndarray) -> np.ndarray:
        """The negative log evidence at each noise level, with the overall scale at its best."""
        inside = (self._left.T @ targets) ** 2
        n = len(targets)
        variances = self._sizes[:, None] ** 2 + noises
        misfit = inside @ (1 / variances) + max(targets @ targets - inside.sum(), 0) / noises
        volume = np.log(variances).sum(axis=0) + (n - len(inside)) * np.log(noises)
        return (n * np.log(misfit + 1e-300) + volume) / 2

    def residuals(self, targets: np.ndarray, noise: float) -> np.ndarray:
        """`noise * inverse(kernel + noise) @ targets`."""
        return targets - self._left @ (self._kept(noise) * (self._left.T @ targets))

    def left_out_residuals(self, targets: np.ndarray, noise: float) -> np.ndarray:
        """Each row's error when it is predicted from the others."""
        return self.residuals(targets, noise) / (1 - self._left**2 @ self._kept(noise))

    def weights(self, targets: np.ndarray, noise: float) -> np.ndarray:
        """The posterior mean, for the design's columns."""
        return (self._left.T @ targets * self._sizes / (self._sizes**2 + noise)) @ self._right

    def _kept(self, noise: float) -> np.ndarray:
        return self._sizes**2 / (self._sizes**2 + noise)


def most_informative(kernel: np.ndarray, known: int, count: int, noise: float) -> np.ndarray:
    """Greedily, the rows whose labels would lower the summed variance most.

    The first `known` rows have labels already, and aren't returned.
    """
    left = kernel[known:, known:].copy()
    if known:
        seen = kernel[:known, :known] + noise * np.eye(known)
        left -= kernel[known:, :known] @ np.linalg.solve(seen, kernel[:known, known:])
    chosen: list[int] = []
    for _ in range(count):
        gains = np.einsum("ij,ij->j", left, left) / (left.diagonal() + noise)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        left -= np.outer(left[best], left[best] / (left[best, best] + noise))
    return known + np.array(chosen, dtype=int)
