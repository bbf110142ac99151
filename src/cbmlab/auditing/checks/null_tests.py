"""Whether the scores as a whole encode the class, or mix concepts, against a null distribution."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

import numpy as np

from cbmlab.auditing.checks import leakage, metrics, sight
from cbmlab.auditing.checks.base import NOTABLE_CHANGE, Check, CheckInput
from cbmlab.auditing.findings import Finding, note, problem
from cbmlab.auditing.records import NOT_ASKED_FOR, CheckResult, ModelAudit, Row
from cbmlab.auditing.references import ScoreSet
from cbmlab.auditing.wording.phrases import Sentence, Values, fill, verb
from cbmlab.data.arrays import filled_with_median
from cbmlab.errors import counted
from cbmlab.metrics.base import too_few_rows
from cbmlab.metrics.concept_tests.permutation_tests import class_excess, concept_excess
from cbmlab.metrics.concept_tests.within_folds import residuals_within
from cbmlab.metrics.f1_y import class_counts
from cbmlab.metrics.named_f1 import logistic_probe


def run(given: CheckInput) -> CheckResult:
    """The results of LEAK and OIS, each with its test among its details if it was asked for."""
    results = given.result_of(metrics.run).figures
    model = given.model
    sample = model.sample
    rows = sample.labelled_test
    scores = (model.paired if model.embeddings is None else model.embeddings)[rows]
    truth = model.truth[rows]
    if sample.folds is not None and rows.any():
        scores = residuals_within(scores, truth, sample.folds[rows])
    subjects = sample.subjects(rows)
    leak = dict(results["leak"].details)
    impurity = dict(results["ois"].details)
    is_leaky = _has_leaky_concept(given)
    findings = []
    if rows.any() and results["leak"] is not NOT_ASKED_FOR:
        found = class_excess(scores, truth, sample.classes[rows], subjects, sample.seed)
        leak |= {"leak_excess": found.size, "leak_p": found.p_value}
        is_leaky = is_leaky or found.is_found
    if rows.any() and results["ois"] is not NOT_ASKED_FOR:
        found = concept_excess(scores, truth, subjects, sample.seed)
        impurity |= {"impurity_excess": found.size, "impurity_p": found.p_value}
        if found.is_found:
            read = "scores" if scores.ndim == 2 else "embeddings"
            findings.append(problem("mixes_concepts", read=read, **asdict(found)))
    if is_leaky and "truth_f1" not in leak:
        leak["truth_f1"] = _f1_from_truth(model)
    figures = {
        "leak": replace(results["leak"], details=leak),
        "ois": replace(results["ois"], details=impurity),
    }
    return CheckResult(figures=figures, findings=findings)


def _has_leaky_concept(given: CheckInput) -> bool:
    seen = {found.concepts for found in given.result_of(sight.run).findings if found.code == "seen"}
    return any(found.concepts in seen for found in given.result_of(leakage.run).findings)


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


def interpret(_: Row, audits: Sequence[ModelAudit]) -> Iterator[Finding]:
    audit = audits[0]
    test = audit.class_excess
    values = {"read": audit.read_by_head, **asdict(test)}
    f1s = {"f1": audit.row.value("f1_y"), "truth_f1": audit.row.detail("leak", "truth_f1")}
    leaky = audit.concepts.index[audit.concepts["verdict"] == "leaky"]
    if test.is_found:
        yield problem("class_leak", leaky, **values, **f1s)
    elif len(leaky):
        yield problem("leaky_concepts", leaky, **f1s)
    elif not np.isnan(test.p_value):
        yield note("slight_class_leak" if test.is_significant else "no_class_leak", **values)


def _say_truths_f1(v: Values) -> str:
    if np.isnan(v.truth_f1):
        return ""
    said = f" The true concepts alone predict the class with F1 {v.truth_f1:.2f}"
    if round(v.f1 - v.truth_f1, 2) >= NOTABLE_CHANGE:
        said += ", less than the model, so the list may lack a concept that the class needs"
    return f"{said}."


_TEST = "(beyond the true concepts they explain {size:.0%} of it, p = {p_value:.3f})"
_SENTENCES: dict[str, Sentence] = {
    "class_leak": lambda v: (
        f"Its {v.read} also encode the class {fill(_TEST, v)}.{_say_truths_f1(v)}"
    ),
    "leaky_concepts": lambda v: (
        f"{counted(len(v.concepts), 'concept score')} also {verb(len(v.concepts), 'encode')} the "
        f"class.{_say_truths_f1(v)}"
    ),
    "slight_class_leak": "Its {read} say only slightly more of the class than they should "
    f"{_TEST}.",
    "no_class_leak": f"No sizeable leak of the class into its {{read}} was found {_TEST}.",
    "mixes_concepts": "Its {read} mix concepts up: among images that agree on a concept, "
    "{size:.0%} of the variation in its score follows other concepts (p = {p_value:.3f}).",
}
CHECK = Check(run, _SENTENCES, interpret=interpret)
