"""What each score says beyond its own truth: about the class, and about other concepts."""

import numpy as np
import pandas as pd

from cbmlab.auditing.checks import accuracy, ceiling
from cbmlab.auditing.checks.base import Check, CheckInput
from cbmlab.auditing.findings import problem
from cbmlab.auditing.heads import class_numbers, rerun
from cbmlab.auditing.records import CheckResult, ModelAudit
from cbmlab.metrics.concept_tests.concept_leakage import (
    FALSE_DISCOVERY_RATE,
    class_leaks,
    class_shifts,
    confusions,
    leak_sizes,
    rank_shares,
)
from cbmlab.metrics.concept_tests.leak_use import leak_use
from cbmlab.metrics.concept_tests.within_folds import residuals_within, standardised_within

LEAKY_SIZE = 0.14  # of the gap. benchmarks/calibration.py shows what lies on either side
USED_FROM = 0.05  # the F1 that all leaks together must give the head
_OF_AN_EVEN_PART = 0.25  # of that, from which one leak counts as used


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
    q_values = class_leaks(residuals, truth, classes, tested, subjects, sample.seed)
    sizes = leak_sizes(standardised_within(model.test_scores, sample.folds), truth, classes)
    use = _use(given, residuals)

    is_real = q_values <= FALSE_DISCOVERY_RATE
    is_large = is_real & (sizes >= LEAKY_SIZE)
    even_part = use.sum() / max(is_real.sum(), 1)
    is_used = is_real & (use.sum() >= USED_FROM) & (use >= _OF_AN_EVEN_PART * even_part)
    columns = given.by_concept(
        decided_by_class=decided,
        leak_size=np.where(tested, sizes, np.nan),
        leak_use=use,
        leak_q=q_values,
        leaky=pd.arrays.BooleanArray(is_large | is_used, ~tested),
        confused_with=[
            " | ".join(model.names[other] for other in others)
            for others in confusions(residuals, truth)
        ],
    )
    findings = [problem("score_encodes_class", [name]) for name in columns.index[is_large]]
    findings += [
        problem("head_uses_leak", [name], loss=use.sum()) for name in columns.index[is_used]
    ]
    return CheckResult(columns, findings=findings)


def _use(given: CheckInput, residuals: np.ndarray) -> np.ndarray:
    """(k,) the F1 that each leak gives the head; NaN where that is unknown."""
    model = given.model
    sample = model.sample
    table = sample.table
    unknown = np.full(len(model.names), np.nan)
    if model.paired.ndim == 3 or not table.has_labels or not sample.labelled_test.any():
        return unknown
    if table.scale == "hard":  # a yes or no has no fine detail to amplify
        return unknown
    of_folds = [fold.column("leak_use").reindex(model.names) for fold in given.folds]
    if of_folds and pd.concat(of_folds).notna().any():
        return pd.concat(of_folds, axis=1).mean(axis=1).fillna(0).to_numpy()

    rows = np.flatnonzero(sample.labelled_test)
    head = table.head
    if head is not None and not head.reads_embeddings and given.matching is None:
        shifts = class_shifts(model.paired[rows], model.truth[rows], sample.classes[rows])
        return leak_use(
            table.head_inputs()[rows],
            shifts,
            class_numbers(table, head)[rows],
            lambda scores, places: rerun(head, scores, rows[places], table.scale),
        )
    # Without the head, a lead over the true concepts shows that some leak is used.
    for found in given.result_of(ceiling.run).findings:
        if found.code == "beats_ceiling":
            shares = rank_shares(residuals, model.truth[sample.test], sample.classes[sample.test])
            return np.asarray(found.number("lead") * shares / (shares.sum() or 1))
    return unknown


def _decided_by_class(truth: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Which concepts vary, yet never within a class that has two labelled rows to show it."""
    by_class = pd.DataFrame(truth).groupby(classes)
    lowest = by_class.min()
    highest = by_class.max()
    steady = ~(lowest < highest).any() & (by_class.count() > 1).any()
    return (steady & (lowest.min() < highest.max())).to_numpy()


def _method(audit: ModelAudit) -> str | None:
    if audit.column("leak_q").isna().all():
        return None
    used = (
        ", or the model used it: the leaks together gave it an F1 of at least "
        f"{USED_FROM}, and this one at least a quarter of that sum divided by the number of "
        "concepts with such a q"
    )
    return (
        "A concept that passed all of this was 'leaky' if the class shifted its score among images "
        f"of equal truth (permutation test, q at most {FALSE_DISCOVERY_RATE} after Benjamini and "
        "Hochberg's correction), and the size of that leak, as a root mean square, was at least "
        f"{LEAKY_SIZE} of the gap between absent and present"
        f"{used if audit.column('leak_use').notna().any() else ''}. Otherwise it was 'keep'."
    )


_SENTENCES = {
    "score_encodes_class": "It is read from the image (within-class AUC {within_class_auc:.2f}), "
    "but the class shifts its score too, by {leak_size:.0%} of the gap between absent and present.",
    "head_uses_leak": "It is read from the image (within-class AUC {within_class_auc:.2f}). The "
    "class shifts its score by only {leak_size:.1%} of the gap between absent and present, but the "
    "model depends on that: such shifts give it {loss:.2f} of its F1.",
}
CHECK = Check(run, _SENTENCES, method=_method)
