"""What the audit says of odd data, and of leaks."""

import numpy as np
import pytest
from scipy.special import softmax

import cbmlab
from cbmlab.auditing.findings import Severity
from cbmlab.errors import CbmlabWarning
from cbmlab.metrics import leak
from tests.findings import findings
from tests.simulated import simulate

QUICK = {"metrics": [], "references": False}
pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


def said(result):
    return " ".join(result.describe().split())


@pytest.fixture(scope="module")
def data():
    return simulate(leak=0.3)


@pytest.mark.parametrize("wild", [-9999, 1e30])
def test_one_wild_row_is_named_and_cannot_hide_a_leak(data, wild):
    scores = data.scores.copy()
    scores[7] = wild
    clean = leak(*data.arrays, data.train).value
    with pytest.warns(CbmlabWarning, match=r"1 row \(row 7\)"):
        result = cbmlab.audit(scores, data.truth, data.labels, split=data.split, metrics="leak")
    assert result.summary.at["model", "leak"] == pytest.approx(clean, abs=0.02)
    with pytest.warns(CbmlabWarning, match="row 7"):
        assert leak(scores, data.truth, data.labels, data.train).value == pytest.approx(
            clean, abs=0.02
        )


def test_a_rare_concepts_few_high_scores_are_not_wild(data):
    truth = (np.arange(1200) < 3)[:, None] * 1.0
    scores = 12 * truth - 6 + 0.01 * data.scores[:, :1]
    assert "wild_scores" not in findings(cbmlab.audit(scores, truth, data.labels, **QUICK))


def test_the_mean_without_concepts_that_cannot_be_judged_stands_beside_it():
    data = simulate(60, 2, signal=9)
    data.truth[:, 1], data.scores[0, 1] = np.arange(60) == 0, -9
    found = findings(cbmlab.audit(*data.arrays, **QUICK))
    assert found["mean_auc"].values["auc"] == 0.5
    assert found["mean_includes_rare"].concepts == ("concept 1",)
    assert found["mean_includes_rare"].values == {"auc": 1}


def test_truth_that_is_missing_where_the_score_is_wrong():
    data, rng = simulate(signal=1), np.random.default_rng(1)
    wrong = (data.scores > 0.5) != (data.truth == 1)
    chance = rng.random(wrong.shape)
    for hidden, is_biased in (
        (wrong & (chance < 0.9), True),
        (chance < 0.3, False),
        (chance < 0.3 * data.labels[:, None], False),
    ):
        result = cbmlab.audit(
            data.scores, np.where(hidden, np.nan, data.truth), data.labels, **QUICK
        )
        assert ("truth_missing_by_score" in findings(result)) == is_biased


def test_a_users_metric_without_train_is_given_test_rows_alone():
    data = simulate(200, 2)
    split = np.repeat(["train", "test"], [150, 50])
    scores = np.where(split[:, None] == "train", data.truth, 1 - data.truth)

    def accuracy(scores, truth):
        return (scores == truth).mean()

    result = cbmlab.audit(scores, data.truth, data.labels, split=split, metrics=accuracy)
    assert result.summary.at["model", "accuracy"] == 0


def test_classes_that_were_sorted_as_text():
    data = simulate(240, 2, classes=12)
    labels, order = data.labels.astype(str), sorted(map(str, range(12)))
    chances = softmax(9.0 * (labels[:, None] == np.array(order)), axis=1)
    arrays = data.scores, data.truth, labels
    with pytest.raises(cbmlab.InputError, match="sorted as text.*classes="):
        cbmlab.audit(*arrays, probabilities=chances, **QUICK)
    for given in (
        {"probabilities": chances, "classes": order},
        {"probabilities": np.eye(12)[data.labels]},
    ):
        assert cbmlab.audit(*arrays, **given, **QUICK).summary.at["model", "f1_y"] == 1


def test_probabilities_that_contradict_the_predictions_or_the_labels(data):
    swapped = np.eye(3)[(data.labels + 1) % 3]
    with pytest.warns(CbmlabWarning, match="100% of the rows, the predictions contradict"):
        cbmlab.audit(*data.arrays, predictions=data.labels, probabilities=swapped, **QUICK)
    with pytest.warns(CbmlabWarning, match="classes swapped around"):
        cbmlab.audit(*data.arrays, probabilities=swapped, **QUICK)
    agreeing = findings(cbmlab.audit(*data.arrays, predictions=data.predictions, **QUICK))
    assert Severity.CAUTION not in {found.severity for found in agreeing.values()}


def test_a_code_for_no_label_is_named(data):
    labels = np.where(np.arange(1200) % 5, data.labels, -100)
    with pytest.warns(CbmlabWarning, match="'-100' of 240 rows looks like a code for no label"):
        cbmlab.audit(data.scores, data.truth, labels, **QUICK)
    with pytest.raises(cbmlab.InputError, match="'-100' looks like a code for no label"):
        cbmlab.audit(data.scores, data.truth, labels, predictions=data.labels, **QUICK)
    signs = 2 * (data.labels == 0) - 1
    assert "code_for_no_label" not in findings(
        cbmlab.audit(data.scores, data.truth, signs, **QUICK)
    )


def test_classes_and_subgroups_that_differ_only_in_case_are_refused(data):
    names = np.array(["Male", "male", "female"])[data.labels]
    for given in ({"labels": names}, {"labels": data.labels, "by": names}):
        with pytest.raises(cbmlab.InputError, match="'Male', 'male' are read as different"):
            cbmlab.audit(data.scores, data.truth, **given, **QUICK)


def test_without_test_rows_the_val_rows_judge(data):
    with pytest.warns(CbmlabWarning, match="the val rows judge"):
        result = cbmlab.audit(
            *data.arrays, split=np.where(data.train, "train", "val"), metrics="leak"
        )
    assert result.summary.loc["model"].equals(
        cbmlab.audit(*data.arrays, split=data.split, metrics="leak").summary.loc["model"]
    )
    assert "480 val rows" in said(result)


def test_a_leak_is_found_as_a_whole_and_in_each_concept(data):
    assert {"class_leak", "leaky_concepts"} <= set(findings(cbmlab.audit(*data.arrays)))
    assert "no_class_leak" not in findings(cbmlab.audit(*simulate(40).arrays))
    honest = findings(cbmlab.audit(*simulate().arrays))
    assert "no_class_leak" in honest
    assert not {"class_leak", "leaky_concepts", "mixes_concepts"} & set(honest)


def test_a_leak_that_is_low_by_chance_is_not_best(data):
    audits = {
        name: cbmlab.audit(scores, data.truth, data.labels, metrics="leak", references=False)
        for name, scores in (
            ("noise", simulate(signal=0).scores),
            ("leaky", data.scores),
            ("leakier", simulate(leak=0.7).scores),
        )
    }
    result = cbmlab.compare(audits)
    assert result.summary["leak"].idxmin() == "noise"
    table = result._result.report.paper
    column = table.headings.index("LEAK ↓")
    assert [row[0].text for row in table.rows if row[column].rank == 1] == ["leaky"]
    assert "never marked best where AUC(C) is under 0.75" in said(result)
