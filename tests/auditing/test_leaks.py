"""`leaky` means that it matters; and whether the true concepts can carry the task."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import cbmlab
from benchmarks.leaks import amplified, planted, second_expert
from tests.findings import findings, reasons
from tests.simulated import simulate

QUICK = {"metrics": [], "references": False}
pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


def test_the_second_expert_has_at_most_two_leaky_concepts(real_data):
    concepts = cbmlab.audit(**second_expert(real_data), **QUICK).concepts
    assert (concepts["verdict"] == "leaky").sum() <= 2
    assert (concepts["leak_q"] <= 0.05).sum() >= 8  # so the test alone would have accused them


@pytest.mark.parametrize(("size", "least", "most"), [(0.25, 0.9, 1), (0.05, 0, 0), (0, 0, 0)])
def test_a_leak_is_flagged_by_its_size(size, least, most):
    found = pd.concat(cbmlab.audit(**planted(size, seed), **QUICK).concepts for seed in range(2))
    assert least <= found["leaky"].mean() <= most
    assert found["leak_size"].median() == pytest.approx(size, abs=0.04)


@pytest.mark.parametrize("leaking", [1, 4, 12])
def test_a_tiny_leak_is_flagged_only_where_the_model_depends_on_it(leaking):
    given = amplified(leaking, seed=0)
    expected = ["leaky"] * leaking + ["keep"] * (12 - leaking)
    result = cbmlab.audit(**given, **QUICK)
    assert result.concepts["verdict"].tolist() == expected
    assert reasons(result)["concept 0"].code == "head_uses_leak"
    assert result.concepts["leak_size"].max() < 0.02

    head = given.pop("head")
    predictions = head(given["scores"]).argmax(axis=1)
    unknown = cbmlab.audit(**given, predictions=predictions, **QUICK)
    assert unknown.concepts["verdict"].tolist() == expected
    honest = LogisticRegression().fit(given["truth"], given["labels"]).decision_function
    assert set(cbmlab.audit(**given, head=honest, **QUICK).concepts["verdict"]) == {"keep"}


def test_the_ceiling_is_what_the_true_concepts_predict_and_only_a_leak_beats_it():
    data = simulate()
    fitted = LogisticRegression().fit(data.truth[data.train], data.labels[data.train])
    honest = fitted.predict(data.truth)
    expected = f1_score(data.labels[~data.train], honest[~data.train], average="macro")
    for predictions, beats in ((honest, False), (data.predictions, True)):
        result = cbmlab.audit(*data.arrays, predictions=predictions, split=data.split, metrics=[])
        assert result.summary.at["perfect", "f1_y"] == pytest.approx(expected, abs=0.03)
        assert ("beats_ceiling" in findings(result)) == beats
        assert " ".join(str(result).split()).count("don't name") == beats


def test_a_class_that_hangs_on_how_concepts_combine_accuses_nobody():
    truth = np.random.default_rng(0).integers(2, size=(600, 5))
    labels = truth[:, 0] ^ truth[:, 1]
    result = cbmlab.audit(truth, truth, labels, predictions=labels, metrics=[])
    assert result.summary.at["perfect", "f1_y"] > 0.98
    assert not {"beats_ceiling", "ambiguous_cases"} & set(findings(result))


def test_cases_with_the_same_concepts_and_different_labels_are_named(squares, tmp_path, command):
    table = pd.read_csv(squares)
    table.loc[0, "label"] = "cool"
    table.to_csv(squares, index=False)
    found = cbmlab.check(squares)
    assert 0.97 < found.ceiling < 1
    assert found.ambiguous[["concepts", "label", "cases"]].to_numpy().tolist() == [
        ["colour: red", "warm", 19],
        ["colour: red", "cool", 1],
    ]
    assert "1 'cool' (images/000.png)" in " ".join(command("check", squares)[1].split())

    data = found.data
    cbmlab.audit(data.truth, data.truth, data.labels, **QUICK).save(tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/ambiguous.csv")["examples"].iloc[-1] == "row 0"
