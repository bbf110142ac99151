"""What each score says beyond its own truth: about the class, and about other concepts."""

import numpy as np
import pandas as pd

from cbmlab.auditing.checks import accuracy
from cbmlab.auditing.checks.base import Check, CheckInput
from cbmlab.auditing.findings import problem
from cbmlab.auditing.records import CheckResult
from cbmlab.metrics.concept_tests.concept_leakage import class_leaks, confusions
from cbmlab.metrics.concept_tests.within_folds import residuals_within


def run(given: CheckInput) -> CheckResult:
    model = given.model
    sample = model.sample
    truth = model.truth[sample.test]
    classes = sample.classes[sample.test]
    decided = _decided_by_class(truth, classes)
    ranked = given.columns_of(accuracy.run)
    has_auc = accuracy.has_enough_labels(ranked) & ranked["auc"].notna()
    tested = has_auc.to_numpy() & ~decided & sample.table.has_labels
    residuals = residuals_within(model.test_scores, truth, sample.folds)
    subjects = sample.subjects(sample.test)
    leaks = class_leaks(residuals, truth, classes, tested, subjects, sample.seed)
    columns = given.by_concept(
        decided_by_class=decided,
        leak_size=leaks.size,
        leak_q=leaks.q_value,
        leaky=pd.arrays.BooleanArray(leaks.leaky, ~tested),
        confused_with=[
            " | ".join(model.names[other] for other in others)
            for others in confusions(residuals, truth)
        ],
    )
    findings = [
        problem("score_encodes_class", [name], size=size)
        for name, size in columns["leak_size"][leaks.leaky].items()
    ]
    return CheckResult(columns, findings=findings)


def _decided_by_class(truth: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Which concepts vary, yet never within a class that has two labelled rows to show it."""
    by_class = pd.DataFrame(truth).groupby(classes)
    lowest = by_class.min()
    highest = by_class.max()
    steady = ~(lowest < highest).any() & (by_class.count() > 1).any()
    return (steady & (lowest.min() < highest.max())).to_numpy()


_SENTENCES = {
    "score_encodes_class": "It is read from the image (within-class AUC {within_class_auc:.2f}), "
    "but its score also encodes the class. Among images with the same true value, the class "
    "explains {size:.0%} of the score's ranking."
}
CHECK = Check(run, _SENTENCES)
