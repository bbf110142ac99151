"""The shape that all checks share, and the one function that decides verdicts."""

import json

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.auditing.checks.base import Check
from cbmlab.auditing.checks.registry import CHECKS
from cbmlab.auditing.findings import Severity, alert, caution, note, problem
from cbmlab.auditing.records import CheckResult, Column
from cbmlab.auditing.result import Audit, AuditResult
from cbmlab.auditing.stored import audit_as_json, audit_from_json
from cbmlab.auditing.verdicts import RULES, decide
from cbmlab.metrics.base import Result
from cbmlab.storage import to_json
from tests.findings import findings
from tests.simulated import simulate

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


def widest_score(given):
    columns = given.by_concept(span=np.ptp(given.model.test_scores, axis=0))
    span = columns["span"].max()
    return CheckResult(
        columns,
        figures={"widest": Result(span)},
        findings=[problem("wide_score", [columns["span"].idxmax()], span=span)],
    )


@pytest.fixture
def toy_check():
    sentences = {"wide_score": "The score of {concepts:listing} spans {span:.0f}."}
    column = Column("widest", "Widest", "lower", "The range of the widest score.")
    CHECKS.append(Check(widest_score, sentences, [column]))
    yield
    CHECKS.pop()


@pytest.mark.parametrize("folds", [None, np.arange(60) % 2])
def test_a_registered_check_reaches_every_output(toy_check, folds, tmp_path):
    data = simulate(60, 2)
    scores = data.truth * [70, 3]
    result = cbmlab.audit(
        scores, data.truth, data.labels, names=["z", "a"], folds=folds, metrics=[]
    )
    page = result.save(tmp_path).read_text()
    summary = json.loads((tmp_path / "summary.json").read_text())
    sentence = "The score of 'z' spans 70."

    assert findings(result)["wide_score"].values == {"span": 70}
    spans = pd.read_csv(tmp_path / "concepts.csv", index_col="concept")["span"]
    assert spans.to_dict() == {"z": 70, "a": 3}
    assert summary["rows"][0]["widest"] == 70
    assert sentence in summary["findings"]["model"]["evidence"]
    assert sentence in str(result)
    assert all(text in result.describe() for text in (sentence, "Widest", "70.00"))
    assert all(text in page for text in ("spans 70.", "The range of the widest score.", "70.00"))


def test_the_first_rule_decides_whatever_order_the_checks_ran_in():
    found = [
        note("seen", ["a"]),
        note("seen", ["b"]),
        problem("score_encodes_class", ["b", "c"]),
        caution("few_exceptions", ["c"]),
        problem("fails_in_subgroup", ["c"]),
        alert("not_local", ["a"]),
    ]
    expected = {"a": ("keep", found[0]), "b": ("leaky", found[2]), "c": ("unreliable", found[4])}
    assert decide(found) == decide(reversed(found)) == expected


def test_every_code_has_one_sentence():
    codes = [code for check in CHECKS for code in check.sentences]
    assert len(set(codes)) == len(codes)
    assert set(RULES) <= set(codes)


def test_a_stored_audit_has_the_same_findings_and_reads_the_same():
    data = simulate(300, 3, leak=0.4)
    data.scores[:100, 0] = data.scores[99::-1, 0]
    head = {"weights": -np.eye(3), "bias": np.zeros(3)}
    result = cbmlab.audit(*data.arrays, **head, by=np.arange(300) < 100, positive=1, metrics="leak")
    (audit,) = result._result.models["model"]
    again = audit_from_json(json.loads(to_json(audit_as_json(audit))), {})
    before, after = (Audit(AuditResult({"model": [each]})) for each in (audit, again))
    assert {found.severity for found in again.findings} >= {Severity.ALERT, Severity.PROBLEM}
    assert [(f.code, f.concepts) for f in again.findings] == [
        (f.code, f.concepts) for f in audit.findings
    ]
    assert again.design == audit.design
    assert str(after) == str(before)
    pd.testing.assert_frame_equal(after.concepts, before.concepts)
