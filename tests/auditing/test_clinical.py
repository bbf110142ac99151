"""A positive class, subgroups, calibration and contrary weights, in an audit."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import cbmlab
from cbmlab.errors import InputError
from tests.findings import findings

QUICK = {"metrics": [], "references": False}


def patients(n=400, seed=0):
    rng = np.random.default_rng(seed)
    is_ill = rng.random(n) < 0.5
    truth = 1.0 * (rng.random((n, 2)) < 0.3 + 0.4 * is_ill[:, None])
    return {
        "scores": 2.5 * truth + rng.normal(size=(n, 2)),
        "truth": truth,
        "labels": np.where(is_ill, "ill", "well"),
        "names": ["veil", "dots"],
    }, 2 * (2 * is_ill - 1) + 2 * rng.normal(size=n)  # true log odds


def chances(log_odds):
    return pd.DataFrame({"ill": expit(log_odds), "well": expit(-log_odds)})


def test_diagnostic_figures_agree_with_scikit_learn_and_scipy():
    data, log_odds = patients()
    result = cbmlab.audit(**data, probabilities=chances(log_odds), positive="ill", **QUICK)
    has_it, called = data["labels"] == "ill", log_odds > 0
    expected = {
        "sensitivity": recall_score(has_it, called),
        "specificity": recall_score(~has_it, ~called),
        "ppv": precision_score(has_it, called),
        "npv": precision_score(~has_it, ~called),
        "auc_y": roc_auc_score(has_it, log_odds),
    }
    assert result.summary.loc["model", list(expected)].to_dict() == pytest.approx(expected)
    wilson = binomtest(sum(has_it & called), sum(has_it)).proportion_ci(method="wilson")
    assert tuple(result.intervals.loc["model", "sensitivity"]) == pytest.approx(
        tuple(wilson), abs=1e-6
    )
    with pytest.raises(InputError, match="positive class"):
        cbmlab.audit(**data, positive="sick")


@pytest.mark.parametrize(("sharpness", "sign"), [(1, 0), (8, 1), (0.2, -1)])
def test_miscalibration_is_named_and_calibration_is_not(sharpness, sign):
    data, log_odds = patients()
    found = findings(cbmlab.audit(**data, probabilities=chances(sharpness * log_odds), **QUICK))
    gap = found["miscalibrated"].values["overconfidence"] if "miscalibrated" in found else 0
    assert np.sign(gap) == sign


def test_a_class_that_is_mostly_missed_is_named_unasked():
    data, _ = patients()
    predictions = np.full(400, "well")
    ill = np.flatnonzero(data["labels"] == "ill")
    predictions[ill[0]] = "ill"
    found = findings(cbmlab.audit(**data, predictions=predictions, **QUICK))
    assert found["missed_classes"].values["classes"] == [("ill", 1, len(ill))]
    perfect = cbmlab.audit(**data, predictions=data["labels"], **QUICK)
    assert "missed_classes" not in findings(perfect)


def test_a_concept_that_fails_in_a_small_group_is_not_kept(tmp_path, open_page):
    data, log_odds = patients(600)
    sex = pd.Series(np.where(np.arange(600) < 150, "<b>m", "f"), name="sex")
    more = {"probabilities": chances(log_odds), "positive": "ill", **QUICK}
    assert not cbmlab.audit(**data, by=sex, **more).subgroups["is_worse"].any()
    data["scores"][:150, 0] = np.random.default_rng(1).permutation(data["scores"][:150, 0])
    assert set(cbmlab.audit(**data, **more).concepts["verdict"]) == {"keep"}

    result = cbmlab.audit(**data, by=sex, **more)
    assert result.concepts["verdict"].to_dict() == {"veil": "unreliable", "dots": "keep"}
    found = result.subgroups.query("group == '<b>m' and concept == 'veil' and metric == 'auc'")
    expected = roc_auc_score(data["truth"][:150, 0], data["scores"][:150, 0])
    assert found["value"].item() == pytest.approx(expected)
    page = open_page(result.save(tmp_path))
    assert "where sex is '<b>m': AUC of 'veil'" in page.locator("#worst").inner_text()
    assert page.locator("#subgroups-1 .best").count() == 2
    assert "sensitivity" in page.locator("#paper").inner_text()
    assert {"roc.pdf", "calibration.pdf"} <= {p.name for p in (tmp_path / "figures").iterdir()}


def test_a_class_that_is_commoner_in_one_group_is_no_gap_but_missing_it_there_is():
    data, log_odds = patients(800)
    is_ill = data["labels"] == "ill"
    age = np.where(is_ill, 60, 45) + 10 * np.random.default_rng(1).normal(size=800)
    fair = cbmlab.audit(**data, probabilities=chances(log_odds - 1.5), by=age.round(), **QUICK)
    assert (fair.subgroups["group"].nunique(), fair.subgroups["is_worse"].sum()) == (3, 0)
    unfair = cbmlab.audit(
        **data, predictions=np.where(age > 55, data["labels"], "well"), by=age > 55, **QUICK
    )
    (gap,) = findings(unfair)["worse_in_subgroup"].values["gaps"]
    assert (gap["metric"], gap["value"], gap["others"]) == ("recall: ill", 0, 1)


@pytest.mark.parametrize(("weight", "contrary"), [(-1, ["dots"]), (1, [])])
def test_a_weight_against_the_true_association_is_flagged(weight, contrary):
    data, _ = patients()
    weights = np.array([[1.0, weight], [0, 0]])
    result = cbmlab.audit(**data, weights=weights, bias=np.zeros(2), **QUICK)
    assert result.concepts["contrary_to"].dropna().index.tolist() == contrary
    found = [f for f in findings(result).values() if f.code == "contrary_weights"]
    assert [(*f.concepts, f.values["favoured"]) for f in found] == [(c, "ill") for c in contrary]
