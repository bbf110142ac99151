"""Whether the scores as a whole encode the class, or mix concepts, against a null distribution."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

import numpy as np

from cbmlab.auditing.checks import metrics
from cbmlab.auditing.checks.base import Check, CheckInput
from cbmlab.auditing.findings import Finding, note, problem
from cbmlab.auditing.records import NOT_ASKED_FOR, CheckResult, ModelAudit, Row
from cbmlab.auditing.verdicts import FEW_TEST_ROWS
from cbmlab.auditing.wording.phrases import Sentence
from cbmlab.metrics.concept_tests.permutation_tests import class_excess, concept_excess
from cbmlab.metrics.concept_tests.within_folds import residuals_within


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
    findings = []
    if rows.any() and results["leak"] is not NOT_ASKED_FOR:
        found = class_excess(scores, truth, sample.classes[rows], subjects, sample.seed)
        leak |= {"leak_excess": found.size, "leak_p": found.p_value}
    if rows.any() and results["ois"] is not NOT_ASKED_FOR:
        found = concept_excess(scores, truth, subjects, sample.seed)
        impurity |= {"impurity_excess": found.size, "impurity_p": found.p_value}
        if found.is_found:
            read = "scores" if scores.ndim == 2 else "embeddings"
            findings.append(note("mixes_concepts", read=read, **asdict(found)))
    figures = {
        "leak": replace(results["leak"], details=leak),
        "ois": replace(results["ois"], details=impurity),
    }
    return CheckResult(figures=figures, findings=findings)


def interpret(_: Row, audits: Sequence[ModelAudit]) -> Iterator[Finding]:
    audit = audits[0]
    test = audit.class_excess
    values = {"read": audit.read_by_head, **asdict(test)}
    if test.is_found:
        # A trace that makes no concept leaky does no harm. Vectors have no such verdict.
        yield (problem if audit.design.embeddings else note)("class_leak", **values)
    elif test.is_significant:
        yield note("slight_class_leak", **values)
    elif not np.isnan(test.p_value) and audit.row.result("auc_c").n >= FEW_TEST_ROWS:
        yield note("no_class_leak", **values)


_TEST = "(beyond the true concepts they explain {size:.0%} of it, p = {p_value:.3f})"
_SENTENCES: dict[str, Sentence] = {
    "class_leak": f"As a whole, its {{read}} also carry the class {_TEST}.",
    "slight_class_leak": "Its {read} say only slightly more of the class than they should "
    f"{_TEST}.",
    "no_class_leak": f"No sizeable leak of the class into its {{read}} was found {_TEST}.",
    "mixes_concepts": "Its {read} mix concepts up: among images that agree on a concept, "
    "{size:.0%} of the variation in its score follows other concepts (p = {p_value:.3f}).",
}
_BRIEFS = {"class_leak": "Its {read} also carry the class, beyond the true concepts."}
CHECK = Check(run, _SENTENCES, interpret=interpret, briefs=_BRIEFS)
