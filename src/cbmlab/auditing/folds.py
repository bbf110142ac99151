"""One audit from the folds of a cross-validation.

Ranks and predictions are pooled. Whatever fits a probe or reruns a head needs one model's scale, so
it is measured in each fold and averaged here.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cbmlab.auditing.heads import HeadAudit
from cbmlab.auditing.records import ModelAudit, Row
from cbmlab.auditing.summary import mean_result
from cbmlab.data.score_tables import ScoreTable
from cbmlab.readers.class_columns import sorted_classes


def fold_names(table: ScoreTable) -> list[str]:
    return [] if table.folds is None else sorted_classes(table.folds)


def tables_of_folds(table: ScoreTable) -> Iterator[ScoreTable]:
    for name in fold_names(table):
        yield table.fold_tables.get(name) or table.take(np.asarray(table.folds) == name)


def with_folds(pooled: Row, folds: Sequence[Row], averaged: Collection[str]) -> Row:
    """With every figure's value in each fold, and the folds' means for the keys `averaged`."""
    means = {key: mean_result(folds, key, "folds") for key in folds[0].results if key in averaged}
    results = {**pooled.results, **means}
    per_fold = {key: [fold.value(key) for fold in folds] for key in results}
    defined = {key: values for key, values in per_fold.items() if not np.isnan(values).all()}
    return replace(pooled, results=results, per_fold=defined)


def mean_head(folds: Sequence[ModelAudit], top_weights: pd.DataFrame | None) -> HeadAudit:
    curves = [fold.head.interventions for fold in folds if fold.head.interventions is not None]
    sparsity = mean_frame([fold.head.sparsity for fold in folds])
    return HeadAudit({}, top_weights, sparsity, _mean_curves(curves) if curves else None)


def mean_frame(frames: Sequence[pd.DataFrame | None]) -> pd.DataFrame | None:
    """Cell by cell, by the names of the rows and columns."""
    found = [frame for frame in frames if frame is not None]
    return pd.concat(found).groupby(level=0, sort=False).mean() if found else None


def mean_gaps(folds: Sequence[ModelAudit]) -> pd.DataFrame | None:
    """Step by step. Folds may order the concepts differently, so each is named at its mean step."""
    curves = [fold.gaps for fold in folds if fold.gaps is not None]
    if not curves:
        return None
    steps = pd.concat(pd.Series(range(len(curve)), curve.index) for curve in curves)
    names = steps.groupby(level=0, sort=False).mean().sort_values(kind="stable").index
    means = mean_frame([curve.reset_index(drop=True) for curve in curves])
    assert means is not None
    return means.set_axis(names[: len(means)])


def _mean_curves(curves: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """At the first's shares, since a fold's model may have dropped concepts."""
    mean = curves[0].copy()
    for order in mean.index.unique():
        shares = mean.loc[order, "share"]
        for key in ("accuracy", "f1_y"):
            each = [np.interp(shares, c.loc[order, "share"], c.loc[order, key]) for c in curves]
            mean.loc[order, key] = np.mean(each, axis=0)
    return mean
