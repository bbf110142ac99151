"""Each concept's Gaussian process: a mixture of those kernels that its labels bear out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import softmax

from cbmlab.repairing.feature_space import FeatureSpace, Kernel
from cbmlab.solvers.gaussian_process import LinearProcess

LEAST_LABELS = 4  # with fewer, or with one value alone, the evidence cannot choose
_NOISES = 2.0 ** np.arange(-9, 5)
_TEMPERATURE = 2.0  # labels are not Gaussian, so the evidence overstates its case
_LEAST_SHARE, _MOST_KERNELS = 0.1, 8  # of a mixture; the share is of the best kernel's weight
_MOST_ROWS_OF_EVIDENCE = 500
_NEARLY_ALL = 0.8

# Concepts that choose their kernels together, and the kernels that they choose from.
Choice = tuple[Sequence[int], Sequence[Kernel]]
_Processes = Callable[[bytes, Kernel], LinearProcess]


@dataclass(frozen=True, eq=False)
class _Member:
    weight: float
    kernel: Kernel
    noise: float
    process: LinearProcess


@dataclass(frozen=True, eq=False)
class ConceptProcess:
    """On the rows that have the concept's label. Its methods take a vector over those rows."""

    rows: np.ndarray
    targets: np.ndarray  # centred
    mean: float
    members: Sequence[_Member]

    @property
    def noise(self) -> float:
        return max(self.members, key=lambda member: member.weight).noise

    def with_noise_up_to(self, most: float) -> "ConceptProcess":
        return replace(self, members=[replace(m, noise=min(m.noise, most)) for m in self.members])

    def residuals(self, values: np.ndarray) -> np.ndarray:
        return np.sum([m.weight * m.process.residuals(values, m.noise) for m in self.members], 0)

    def left_out_residuals(self, values: np.ndarray) -> np.ndarray:
        each = [m.weight * m.process.left_out_residuals(values, m.noise) for m in self.members]
        return np.sum(each, axis=0)

    def weights(self, values: np.ndarray, space: FeatureSpace, own: np.ndarray) -> np.ndarray:
        """The posterior mean's, for the coordinates, of which `own` has its rows'."""
        each = [
            m.weight * space.gains(m.kernel) * (m.process.duals(values, m.noise) @ own)
            for m in self.members
        ]
        return np.sum(each, axis=0)


def fit_processes(
    space: FeatureSpace,
    coordinates: np.ndarray,
    labels: np.ndarray,
    choices: Sequence[Choice],
) -> dict[int, ConceptProcess]:
    """By concept, if it has a label. `coordinates` and `labels` are of the same rows."""

    @cache  # concepts that are labelled on the same rows share their decompositions
    def process(rows: bytes, kernel: Kernel) -> LinearProcess:
        gains = space.gains(kernel)
        used = np.flatnonzero(gains)
        labelled = np.frombuffer(rows, dtype=np.intp)
        return LinearProcess(coordinates[labelled[:, None], used] * np.sqrt(gains[used]))

    fits = {}
    for columns, kernels in choices:
        mixture = _mixture(process, labels[:, columns], kernels)
        for j in columns:
            rows = np.flatnonzero(~np.isnan(labels[:, j]))
            if len(rows):
                members = [_Member(*about, process(rows.tobytes(), about[1])) for about in mixture]
                mean = labels[rows, j].mean()
                fits[j] = ConceptProcess(rows, labels[rows, j] - mean, mean, members)
    # With a few yeses, a real concept looks like noise, so none counts as noisier than the median.
    most = float(np.median([fit.noise for fit in fits.values()] or [1]))
    return {j: fit.with_noise_up_to(most) for j, fit in fits.items()}


def _mixture(
    process: _Processes, labels: np.ndarray, kernels: Sequence[Kernel]
) -> list[tuple[float, Kernel, float]]:
    """The weight, the kernel and the noise of each member."""
    known = ~np.isnan(labels)
    is_answered = known.any(axis=1)
    means = np.nansum(labels, axis=0) / known.sum(axis=0).clip(min=1)
    targets = np.where(known, labels - means, 0)
    if is_answered.sum() < LEAST_LABELS or not targets.any():
        return [(1.0, kernels[0], 1.0)]
    # A few gaps count as the mean, so that the questions can share every kernel's decomposition.
    rows = np.flatnonzero(is_answered | (is_answered.mean() >= _NEARLY_ALL))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_ROWS_OF_EVIDENCE])
    surprise = np.array(
        [process(rows.tobytes(), k).neg_log_evidence(targets[rows], _NOISES) for k in kernels]
    )
    weights = softmax(-surprise.min(axis=1) / _TEMPERATURE)
    best = np.argsort(-weights, kind="stable")[:_MOST_KERNELS]
    best = best[weights[best] >= _LEAST_SHARE * weights.max()]
    total = weights[best].sum()
    return [(weights[i] / total, kernels[i], _NOISES[surprise[i].argmin()]) for i in best]
