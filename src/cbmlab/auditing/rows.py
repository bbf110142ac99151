"""Which rows each figure is fitted on, which it is scored on, and which rows count as one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cbmlab.copies.scores import repeated_scores
from cbmlab.data.cases import apart, check_some_judged, count_cases
from cbmlab.data.score_tables import ScoreTable
from cbmlab.data.splits import codes_of, partition
from cbmlab.metrics.base import LEAST_FIT_ROWS
from cbmlab.metrics.intervals import FOLD_INFLATION, bootstrap_draws
from cbmlab.metrics.published.leak_score import whole_rows

_FIT_SHARE = 0.7
_ROWS_A_STRATUM = 8  # in each fold


@dataclass(frozen=True, eq=False)
class AuditRows:
    """Masks over a table's rows, shared by a model and its reference rows."""

    table: ScoreTable
    classes: np.ndarray  # the labels, numbered by first appearance
    units: np.ndarray | None  # numbers the cases, or else the rows whose scores repeat
    test: np.ndarray  # for figures that fit nothing, or that divide the test rows themselves
    fit: np.ndarray  # for LEAK, `class-only` and the matching ...
    scored: np.ndarray  # ... which are scored here
    seed: int
    strata: np.ndarray  # of the within-class test: the classes, or runs of nearly equal labels

    @property
    def outcomes(self) -> np.ndarray:
        """The classes' numbers; or as floats, the grades or numbers."""
        return self.classes if self.table.label_values is None else self.table.label_values

    @property
    def class_names(self) -> np.ndarray:
        return np.asarray(self.table.labels[np.unique(self.classes, return_index=True)[1]])

    @property
    def cases(self) -> np.ndarray | None:
        """As `units`, without the repeated scores, which differ from model to model."""
        return None if self.table.cases is None else self.units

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
        """How many cases a mask holds."""
        return count_cases(rows, self.units)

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
    held_out = held_out_rows(table)
    check_some_judged(held_out, table.ties)
    cases = table.cases
    test = apart(held_out, cases)
    classes = table.target.strata(table.labels)
    units = repeated_scores(table.scores, classes) if cases is None else codes_of(cases)
    sample = AuditRows(
        table, classes, units, test, ~held_out, test, seed, _strata(table, classes, test)
    )
    if (whole_rows(np.isnan(table.truth)) & ~held_out).sum() >= LEAST_FIT_ROWS:
        return sample
    fit = sample.first_part(sample.labelled_test, _FIT_SHARE)
    return replace(sample, fit=fit, scored=test & ~fit)


def _strata(table: ScoreTable, classes: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Within a wide range of a label, a score that reads only the label would still rank well."""
    if table.label_values is None:
        return classes
    least = _ROWS_A_STRATUM * (1 if table.folds is None else len(set(table.folds)))
    values, counts = np.unique(table.label_values[test], return_counts=True)
    starts = []
    filled = least
    for value, count in zip(values, counts, strict=True):
        if filled >= least or count >= least:
            starts.append(value)
            filled = 0
        filled += count
    return np.searchsorted(starts, table.label_values, side="right")


def held_out_rows(table: ScoreTable) -> np.ndarray:
    if table.split is None:
        return np.ones(len(table.labels), dtype=bool)
    return np.asarray(table.split == ("val" if val_rows_judge(table) else "test"))


def val_rows_judge(table: ScoreTable) -> bool:
    return table.split is not None and "val" in table.split and "test" not in table.split
