"""Whether the scores as a whole know more than their own truth: of the class, or of other concepts.

An honest score, less what its true value explains, is noise. Scores may share that noise, so the
null distribution comes from shuffling whole rows of it, never each column apart.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cbmlab.data.levels import levels_of
from cbmlab.data.splits import codes_of
from cbmlab.metrics.base import LEAST_FIT_ROWS, share, varies
from cbmlab.metrics.concept_tests.concept_leakage import residual_ranks

_SHUFFLES = 199
_LEVEL, _SIZEABLE = 0.01, 0.03
_MOST_ROWS, _MOST_COLUMNS = 1000, 128  # what is sizeable is plain long before
_SHRINKAGE = 0.1


@dataclass(frozen=True)
class PermutationTest:
    """Both are rounded as they are shown, so that equal figures get equal conclusions."""

    size: float = np.nan  # a share of variance, less what shuffled rows get
    p_value: float = np.nan

    @property
    def is_significant(self) -> bool:
        return self.p_value <= _LEVEL

    @property
    def is_found(self) -> bool:
        return self.is_significant and self.size >= _SIZEABLE


def class_excess(
    scores: np.ndarray,
    truth: np.ndarray,
    classes: np.ndarray,
    subjects: np.ndarray | None,
    seed: int,
) -> PermutationTest:
    """The size is the share of the classes that the scores' residuals explain (Pillai's trace)."""
    if (residuals := _Residuals.of(scores, truth, subjects, seed)) is None:
        return PermutationTest()
    codes = codes_of(classes[residuals.rows])
    sizes = np.bincount(codes)
    if not 1 < len(sizes) < len(codes):
        return PermutationTest()
    members = sparse.csc_array((sizes[codes] ** -0.5, codes, np.arange(len(codes) + 1)))
    width = residuals.values.shape[1]
    covariance = residuals.values.T @ residuals.values + _SHRINKAGE * np.eye(width)
    whitening = np.linalg.cholesky(np.linalg.inv(covariance))
    most = min(len(sizes) - 1, width)
    return residuals.excess(members, lambda sums: np.sum((sums @ whitening) ** 2) / most)


def concept_excess(
    scores: np.ndarray, truth: np.ndarray, subjects: np.ndarray | None, seed: int
) -> PermutationTest:
    """The size is a residual's squared correlations with the true concepts, summed."""
    if (residuals := _Residuals.of(scores, truth, subjects, seed)) is None:
        return PermutationTest()
    others = truth[np.ix_(residuals.rows, np.unique(residuals.concepts))]
    if others.shape[1] < 2:
        return PermutationTest()
    others = np.nan_to_num(others - np.nanmean(others, axis=0))
    # An orthonormal basis, so that concepts which mirror each other count once.
    basis, sizes, _ = np.linalg.svd(others, full_matrices=False)
    basis = basis[:, sizes > 1e-6 * sizes[0]]
    return residuals.excess(basis.T.copy(), lambda sums: np.sum(sums**2) / sums.shape[1])


@dataclass(frozen=True, eq=False)
class _Residuals:
    """Of a sample of rows, one to a subject, and of columns."""

    rows: np.ndarray
    concepts: np.ndarray  # that each column belongs to
    values: np.ndarray  # (rows, columns), each column of length 1, with 0 where unknown
    truth: (
        np.ndarray
    )  # its levels, in the same shape, with -1 where the truth or the score is unknown
    seed: int

    @classmethod
    def of(
        cls, scores: np.ndarray, truth: np.ndarray, subjects: np.ndarray | None, seed: int
    ) -> "_Residuals | None":
        rng = np.random.default_rng(seed)
        rows = rng.permutation(np.flatnonzero(~np.isnan(truth).all(axis=1)))
        if subjects is not None:
            rows = rows[np.sort(np.unique(subjects[rows], return_index=True)[1])]
        rows = rows[:_MOST_ROWS]
        width = scores[0, 0].size
        usable = np.flatnonzero(np.repeat(varies(truth[rows]), width))
        if len(rows) < LEAST_FIT_ROWS or not len(usable):
            return None
        columns = np.sort(rng.permutation(usable)[: min(_MOST_COLUMNS, len(rows) // 2)])
        own_truth = truth[rows][:, columns // width]
        ranks = residual_ranks(scores[rows].reshape(len(rows), -1)[:, columns], own_truth)
        own_truth = np.where(np.isnan(ranks), -1, levels_of(own_truth))
        ranks = np.nan_to_num(ranks)
        values = np.nan_to_num(share(ranks, np.linalg.norm(ranks, axis=0)))
        return cls(rows, columns // width, values, own_truth, seed)

    def excess(
        self, basis: np.ndarray, statistic: Callable[[np.ndarray], float]
    ) -> PermutationTest:
        """`statistic` takes the residuals' products with `basis`, which is (any, rows)."""
        strata = [1.0 * (self.truth == value) for value in np.unique(self.truth)]
        overlaps = [basis @ stratum / stratum.sum(axis=0).clip(min=1) for stratum in strata]

        def measured(values: np.ndarray) -> float:
            sums = basis @ values
            # Shuffled rows are centred on each true value again, as the real ones were.
            for stratum, overlap in zip(strata, overlaps, strict=True):
                sums -= overlap * np.einsum("nk,nk->k", stratum, values)
            return statistic(sums)

        rng = np.random.default_rng(self.seed)
        observed = measured(self.values)
        null = np.array([measured(rng.permutation(self.values)) for _ in range(_SHUFFLES)])
        p_value = (1 + np.sum(null >= observed - 1e-12)) / (1 + _SHUFFLES)
        size = max(0.0, observed - null.mean()) / max(1 - null.mean(), 1e-9)
        return PermutationTest(round(min(size, 1.0), 2), round(float(p_value), 3))
