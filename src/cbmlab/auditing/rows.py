"""Which rows each figure is fitted on, which it is scored on, and which rows count as one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cbmlab.data.score_tables import ScoreTable
from cbmlab.data.splits import codes_of, partition
from cbmlab.metrics.base import LEAST_FIT_ROWS
from cbmlab.metrics.intervals import FOLD_INFLATION, bootstrap_draws
from cbmlab.metrics.leak_score import whole_rows
from cbmlab.solvers.rows import merge_equal_rows

_FIT_SHARE = 0.7
_NOTABLE_REPEATS = 0.05


@dataclass(frozen=True, eq=False)
class AuditRows:
    """Masks over a table's rows, shared by a model and its reference rows."""

    table: ScoreTable
    classes: np.ndarray  # the labels, numbered by first appearance
    units: np.ndarray | None  # numbers the subjects, or else the rows that repeat
    test: np.ndarray  # for figures that fit nothing, or that divide the test rows themselves
    fit: np.ndarray  # for LEAK, `class-only` and the matching ...
    scored: np.ndarray  # ... which are scored here
    seed: int

    @property
    def fits_on_test_rows(self) -> bool:
        return bool((self.fit & self.test).any())

    @cached_property
    def folds(self) -> np.ndarray | None:
        """Numbers from 0. Where there are folds, every row is a test row."""
        return None if self.table.folds is None else codes_of(self.table.folds)

    @property
    def inflation(self) -> float:
        """Of every figure's variance."""
        return 1.0 if self.table.folds is None else FOLD_INFLATION

    def scored_only(self) -> "AuditRows":
        """For scores that were made on the fit rows, and so must not be judged on them."""
        return replace(self, test=self.scored) if self.fits_on_test_rows else self

    def subjects(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.units is None else self.units[rows]

    def count(self, rows: np.ndarray) -> int:
        """How many subjects a mask holds; without subjects, how many rows."""
        return int(rows.sum()) if self.units is None else len(np.unique(self.units[rows]))

    @cached_property
    def labelled_test(self) -> np.ndarray:
        return self.test & ~np.isnan(self.table.truth).all(axis=1)

    @cached_property
    def draws(self) -> np.ndarray:
        """Bootstrap counts for the test rows."""
        return bootstrap_draws(
            int(self.test.sum()), self.subjects(self.test), self.seed, self.inflation
        )

    def first_part(self, rows: np.ndarray, share: float) -> np.ndarray:
        """A seeded, stratified `share` of `rows`, as a mask over all rows."""
        chosen = np.zeros(len(rows), dtype=bool)
        if rows.any():
            shares = (share, 1 - share)
            chosen[rows] = (
                partition(self.classes[rows], shares, self.subjects(rows), self.seed) == 0
            )
        return chosen

    def rows_for_a_head(self) -> tuple[np.ndarray, np.ndarray]:
        """To fit a new head on and to score it on. It needs labels, but no true concepts."""
        split = self.table.split
        if split is not None and (split == "train").sum() >= LEAST_FIT_ROWS:
            return split == "train", self.test
        fit = self.first_part(self.test, _FIT_SHARE)
        return fit, self.test & ~fit


def choose_rows(table: ScoreTable, seed: int) -> AuditRows:
    test = np.ones(len(table.labels), dtype=bool)
    if table.split is not None:
        test = table.split == ("val" if val_rows_judge(table) else "test")
    classes = codes_of(table.labels)
    units = _repeats(table.scores, classes) if table.subjects is None else codes_of(table.subjects)
    sample = AuditRows(table, classes, units, test, ~test, test, seed)
    if (whole_rows(np.isnan(table.truth)) & ~test).sum() >= LEAST_FIT_ROWS:
        return sample
    fit = sample.first_part(sample.labelled_test, _FIT_SHARE)
    return replace(sample, fit=fit, scored=test & ~fit)


def val_rows_judge(table: ScoreTable) -> bool:
    return table.split is not None and "val" in table.split and "test" not in table.split


def _repeats(scores: np.ndarray, classes: np.ndarray) -> np.ndarray | None:
    """A number for each row, shared by its copies; None if hardly any row is one.

    Hard or saturated scores are often equal by nature, so a copy must share with its original two
    values that no other row has.
    """
    flat = scores.reshape(len(scores), -1)
    firsts, merged = merge_equal_rows(flat)
    least = _NOTABLE_REPEATS * len(flat)
    if len(flat) - len(firsts) < least or len(firsts) <= classes.max() + 1:
        return None
    own_values = sum(~pd.Series(column).duplicated(keep=False) for column in flat[firsts].T)
    is_telling = (np.asarray(own_values) >= 2)[merged]
    units = codes_of(np.where(is_telling, merged, len(flat) + np.arange(len(flat))))
    return units if len(flat) - units.max() - 1 >= least else None
