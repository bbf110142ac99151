"""ANEC: the accuracy of new heads that may use only a few concepts for each class."""

import numpy as np
import pandas as pd

from cbmlab.auditing.checks.base import Check, CheckInput
from cbmlab.auditing.folds import mean_table
from cbmlab.auditing.heads import MOST_WORK, TOO_LONG
from cbmlab.auditing.measuring import NO_TEST_ROWS
from cbmlab.auditing.records import CheckResult, Column
from cbmlab.data.arrays import filled_with_median
from cbmlab.metrics.base import Result, too_few_rows, undefined
from cbmlab.metrics.published.nec_anec import TARGETS, anec


def run(given: CheckInput) -> CheckResult:
    sample = given.sample
    if given.folds:
        mean = mean_table(given.folds, "sparsity")
        if mean is not None:
            mean["error"] *= np.sqrt(sample.inflation / len(given.folds))
        return CheckResult(tables={"sparsity": mean})
    if sample.table.head is None or not given.with_curves:
        return CheckResult()
    scores = sample.table.scores
    train, test = sample.rows_for_a_head()
    reason = None
    if not sample.test.any():
        reason = NO_TEST_ROWS
    elif scores.ndim == 3 or scores.shape[1] < TARGETS[0]:
        reason = f"needs {TARGETS[0]} concepts" + (", each one number" if scores.ndim == 3 else "")
    elif too_few_rows(train, test) or len(np.unique(sample.classes[train])) < 2:
        reason = "needs more rows, of two classes, to fit a new head on and to score it"
    elif int(train.sum()) * scores.shape[1] * (sample.classes.max() + 1) > MOST_WORK:
        reason = TOO_LONG
    if reason:
        return CheckResult(figures={column.key: undefined(reason) for column in _FIGURES})
    accuracies = pd.Series(anec(filled_with_median(scores), sample.classes, train, test))
    n = int(test.sum())
    figures = {
        "anec_5": Result(float(accuracies.iloc[0]), n),
        "anec_avg": Result(float(accuracies.mean()), n),
    }
    path = accuracies.rename_axis("nec").to_frame("accuracy")
    path["error"] = np.sqrt(accuracies * (1 - accuracies) / sample.count(test))
    return CheckResult(figures=figures, tables={"sparsity": path})


_FIGURES = (
    Column("anec_5", "ANEC-5", "higher", "The accuracy of a new head with five concepts a class."),
    Column("anec_avg", "ANEC-avg", "higher", "The same, averaged over 5, 10, ... 30 concepts."),
)
CHECK = Check(run, figures=_FIGURES)
