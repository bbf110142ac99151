"""One audit from the folds of a cross-validation.

Ranks and predictions are pooled. Whatever fits a probe or reruns a head needs one model's scale, so
it is measured in each fold and averaged here.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cbmlab.auditing.means import mean_result
from cbmlab.auditing.records import ModelAudit, Row
from cbmlab.data.score_tables import ScoreTable
from cbmlab.metrics.base import Result
from cbmlab.readers.scores.class_columns import sorted_classes


def tables_of_folds(table: ScoreTable) -> Iterator[ScoreTable]:
    assert table.folds is not None
    for name in sorted_classes(table.folds):
        yield table.fold_tables.get(name) or table.take(table.folds == name)


def fold_means(folds: Sequence[Row], keys: Collection[str]) -> dict[str, Result]:
    return {key: mean_result(folds, key, "folds") for key in folds[0].results if key in keys}


def with_folds(pooled: Row, folds: Sequence[Row], averaged: Collection[str] = ()) -> Row:
    """With every figure's value in each fold, and the folds' means for the keys `averaged`."""
    results = {**pooled.results, **fold_means(folds, averaged)}
    per_fold = {key: [fold.value(key) for fold in folds] for key in results}
    defined = {key: values for key, values in per_fold.items() if not np.isnan(values).all()}
    return replace(pooled, results=results, per_fold=defined)


def tables_named(folds: Sequence[ModelAudit], name: str) -> list[pd.DataFrame]:
    return [fold.tables[name] for fold in folds if name in fold.tables]


def mean_table(folds: Sequence[ModelAudit], name: str) -> pd.DataFrame | None:
    """Cell by cell, by the names of the rows and columns."""
    found = tables_named(folds, name)
    return pd.concat(found).groupby(level=0, sort=False).mean() if found else None
