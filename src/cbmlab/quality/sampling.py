"""Which rows each figure is fitted on, and which it is scored on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cbmlab.data.score_tables import ScoreTable
from cbmlab.data.splits import codes_of, partition
from cbmlab.metrics.base import LEAST_FIT_ROWS
from cbmlab.metrics.intervals import bootstrap_draws
from cbmlab.metrics.leakage import whole_rows

_FIT_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Sample:
    """Masks over a table's rows, shared by a model and its reference rows."""

    table: ScoreTable
    classes: np.ndarray  # the labels, numbered by first appearance
    test: np.ndarray  # for figures that fit nothing, or that divide the test rows themselves
    fit: np.ndarray  # for LEAK, `class-only` and the matching ...
    scored: np.ndarray  # ... which are scored here
    seed: int

    @property
    def fits_on_test_rows(self) -> bool:
        return bool((self.fit & self.test).any())

    def scored_only(self) -> "Sample":
        """For scores that were made on the fit rows, and so must not be judged on them."""
        return replace(self, test=self.scored) if self.fits_on_test_rows else self

    def subjects(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.table.subjects is None else self.table.subjects[rows]

    @cached_property
    def labelled_test(self) -> np.ndarray:
        return self.test & ~np.isnan(self.table.truth).all(axis=1)

    @cached_property
    def draws(self) -> np.ndarray:
        """Bootstrap counts for the test rows."""
        return bootstrap_draws(int(self.test.sum()), self.subjects(self.test), self.seed)

    def first_part(self, rows: np.ndarray, share: float) -> np.ndarray:
        """A seeded, stratified `share` of `rows`, as a mask over all rows."""
        chosen = np.zeros(len(rows), dtype=bool)
        if rows.any():
            shares = (share, 1 - share)
            chosen[rows] = (
                partition(self.classes[rows], shares, self.subjects(rows), self.seed) == 0
            )
        return chosen


def choose_sample(table: ScoreTable, seed: int) -> Sample:
    test = np.ones(len(table.labels), dtype=bool) if table.split is None else table.split == "test"
    sample = Sample(table, codes_of(table.labels), test, ~test, test, seed)
    if (whole_rows(np.isnan(table.truth)) & ~test).sum() >= LEAST_FIT_ROWS:
        return sample
    fit = sample.first_part(sample.labelled_test, _FIT_SHARE)
    return replace(sample, fit=fit, scored=test & ~fit)
