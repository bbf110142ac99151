"""The evidence behind a finding of leakage or impurity, kept with LEAK's and OIS's results."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cbmlab.auditing.records import NOT_ASKED_FOR
from cbmlab.auditing.references import ScoreSet
from cbmlab.data.arrays import filled_with_median
from cbmlab.metrics.base import Result, too_few_rows
from cbmlab.metrics.excess import class_excess, concept_excess
from cbmlab.metrics.f1_y import class_counts
from cbmlab.metrics.named_f1 import logistic_probe
from cbmlab.metrics.within_folds import residuals_within


def with_null_tests(
    results: Mapping[str, Result], model: ScoreSet, any_leaky: bool
) -> dict[str, Result]:
    """The results of LEAK and OIS, each with its test among its details if it was asked for."""
    sample = model.sample
    rows = sample.labelled_test
    scores = (model.paired if model.embeddings is None else model.embeddings)[rows]
    truth = model.truth[rows]
    if sample.folds is not None and rows.any():
        scores = residuals_within(scores, truth, sample.folds[rows])
    subjects = sample.subjects(rows)
    leak = dict(results["leak"].details)
    impurity = dict(results["ois"].details)
    is_leaky = any_leaky
    if rows.any() and results["leak"] is not NOT_ASKED_FOR:
        found = class_excess(scores, truth, sample.classes[rows], subjects, sample.seed)
        leak |= {"leak_excess": found.size, "leak_p": found.p_value}
        is_leaky = is_leaky or found.is_found
    if rows.any() and results["ois"] is not NOT_ASKED_FOR:
        found = concept_excess(scores, truth, subjects, sample.seed)
        impurity |= {"impurity_excess": found.size, "impurity_p": found.p_value}
    if is_leaky and "truth_f1" not in leak:
        leak["truth_f1"] = _f1_from_truth(model)
    return {
        "leak": replace(results["leak"], details=leak),
        "ois": replace(results["ois"], details=impurity),
    }


def _f1_from_truth(model: ScoreSet) -> float:
    """A leak matters less where the true concepts don't suffice for the class."""
    sample = model.sample
    labelled = ~np.isnan(model.truth).all(axis=1)
    fit, scored = sample.fit & labelled, sample.scored & labelled
    if too_few_rows(fit, scored):
        return np.nan
    truth = filled_with_median(model.truth)
    probe = logistic_probe(truth[fit], sample.classes[fit])
    return class_counts(sample.classes[scored], probe(truth[scored])).macro_f1
