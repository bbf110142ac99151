"""Gaussian-process regression, for many noise levels from one decomposition."""

import numpy as np


class LinearProcess:
    """The kernel is `design @ design.T`. Targets are vectors over the design's rows."""

    def __init__(self, design: np.ndarray) -> None:
        is_wide = len(design) <= design.shape[1]
        values, vectors = np.linalg.eigh(design @ design.T if is_wide else design.T @ design)
        kept = values > 1e-10 * values.max()
        self._variances = values[kept]
        self._left = vectors[:, kept]
        if not is_wide:
            self._left = design @ self._left / np.sqrt(self._variances)

    def neg_log_evidence(self, targets: np.ndarray, noises: np.ndarray) -> np.ndarray:
        """At each noise level, with the overall scale at its best.

        Several columns of targets share that scale, and count as one: they are a group's members.
        """
        n = len(targets)
        inside = ((self._left.T @ targets.reshape(n, -1)) ** 2).sum(axis=1)
        variances = self._variances[:, None] + noises
        misfit = inside @ (1 / variances) + max(np.sum(targets**2) - inside.sum(), 0) / noises
        volume = np.log(variances).sum(axis=0) + (n - len(inside)) * np.log(noises)
        return (n * np.log(misfit + 1e-300) + volume) / 2

    def residuals(self, targets: np.ndarray, noise: float) -> np.ndarray:
        """`noise * inverse(kernel + noise) @ targets`."""
        return targets - self._left @ (self._kept(noise) * (self._left.T @ targets))

    def left_out_residuals(self, targets: np.ndarray, noise: float) -> np.ndarray:
        """Each row's error when it is predicted from the others."""
        return self.residuals(targets, noise) / (1 - self._left**2 @ self._kept(noise))

    def duals(self, targets: np.ndarray, noise: float) -> np.ndarray:
        """The posterior mean's weights for the design's columns are `design.T @ duals`."""
        return self.residuals(targets, noise) / noise

    def _kept(self, noise: float) -> np.ndarray:
        return self._variances / (self._variances + noise)


def most_informative(
    kernel: np.ndarray, known: int, count: int, noise: float, classes: np.ndarray | None = None
) -> np.ndarray:
    """Greedily, the rows whose labels would lower the summed variance most.

    The first `known` rows have labels already, and aren't returned. Given each row's class, one
    that has no label yet comes before any that has.
    """
    classes = np.zeros(len(kernel)) if classes is None else classes
    is_covered = np.isin(classes[known:], classes[:known])
    left = kernel[known:, known:].copy()
    if known:
        seen = kernel[:known, :known] + noise * np.eye(known)
        left -= kernel[known:, :known] @ np.linalg.solve(seen, kernel[:known, known:])
    chosen: list[int] = []
    for _ in range(count):
        gains = np.einsum("ij,ij->j", left, left) / (left.diagonal() + noise)
        gains[chosen if is_covered.all() else is_covered] = -1
        chosen.append(best := int(gains.argmax()))
        is_covered |= classes[known:] == classes[known + best]
        left -= np.outer(left[best], left[best] / (left[best, best] + noise))
    return known + np.array(chosen, dtype=int)
