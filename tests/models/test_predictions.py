"""What a reader of one prediction, or of a cohort's, is given."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cbmlab
from cbmlab.data.vocabulary import Concept, Vocabulary
from cbmlab.errors import CbmlabWarning
from cbmlab.models.calibration.concepts import fit_calibration
from cbmlab.models.calibration.outliers import fit_outlier_detector
from tests.training_data import planted_data

BRIEF = {"lr": 0.02, "epochs": 60}


@pytest.fixture
def saved(squares, tiny_clip, tmp_path):
    data = cbmlab.load_dataset(squares, split_seed=1)
    cbmlab.train(data, "cbm", backbone=tiny_clip, **BRIEF).save(tmp_path / "model")
    return tmp_path / "model"


def test_a_rare_concept_with_inflated_logits_gets_its_true_probability():
    rng = np.random.default_rng(0)
    truth = 1.0 * (rng.random((3000, 2)) < 0.1)
    scores = 5 * (np.array([1.5, 0]) * truth + rng.normal(size=truth.shape))
    vocabulary = Vocabulary((Concept("seen"), Concept("noise")))
    presence = fit_calibration(scores, "logits", vocabulary, truth, np.arange(3000) > 1500, True)
    found = presence.probabilities(scores, "logits", vocabulary, np.full(truth.shape, np.nan))
    exact = 1 / (1 + 9 * np.exp(1.5**2 / 2 - 1.5 * scores[:, 0] / 5))
    assert np.abs(found[:, 0] - exact).mean() < 0.02
    assert np.abs(found[:, 1] - 0.1).max() < 0.06


def test_few_like_features_are_unfamiliar_and_all_unlike_ones(squares):
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(5, 60))
    features = rng.normal(size=(1120, 5)) @ mixing + 0.3 * rng.normal(size=(1120, 60))
    data = planted_data(features[:120], np.zeros((120, 1)), np.arange(120) % 2)
    familiarity = fit_outlier_detector(replace(data, inputs=cbmlab.load_dataset(squares).inputs))
    assert familiarity.is_unfamiliar(features[120:]).mean() < 0.04
    assert familiarity.is_unfamiliar(features[120:, ::-1]).mean() > 0.95


def test_an_explanation_adds_up_has_a_line_for_a_group_and_warns_of_a_stranger(saved, squares):
    model = cbmlab.load_model(saved)
    why = model.explain(squares.parent / "images/000.png")
    odds = why.probabilities[why.label] / why.probabilities[why.rival]
    assert (why.label, why.probabilities["warm"] > 0.8) == ("warm", True)
    assert why.concepts["evidence"].filter(like="colour").sum() > 1
    assert why.baseline + why.concepts["evidence"].sum() == pytest.approx(np.log(odds))
    assert why.concepts["probability"].filter(like="colour").sum() == pytest.approx(1)
    assert (repr(why).count("colour:"), why.unfamiliar) == (1, False)
    with pytest.warns(CbmlabWarning, match="unlike the model's training images"):
        assert model.explain(Image.new("RGB", (32, 32), "yellow")).unfamiliar


@pytest.mark.parametrize("method", ["cbm", "cbm-joint"])
def test_under_signs_confirming_a_concept_never_counts_against_its_class(
    method, squares, tiny_clip
):
    data = cbmlab.load_dataset(squares)
    model = cbmlab.train(data, method, backbone=tiny_clip, signs=True, lr=0.02, epochs=20)
    for name, sign in (("colour: red", 1), ("colour: blue", -1)):
        assert sign * (model.weights[name]["warm"] - model.weights[name]["cool"]) >= 0
    assert model.weights["colour: red"]["warm"] > 0
    before, after = (model.predict_proba(data, s)[:, 1] for s in (None, {"colour: red": 1}))
    assert (after >= before).all()
    assert after.mean() > before.mean() + 0.1


def test_a_cohorts_test_rows_are_those_that_the_model_never_learned_from(saved, squares, command):
    out = saved.parent / "scores.csv"
    assert command("predict", saved, squares, "--out", out)[0] == 0
    was_test = cbmlab.load_dataset(squares, split_seed=1).split == "test"
    assert (pd.read_csv(out)["split"] == "test").tolist() == was_test.tolist()


def test_images_without_labels_get_a_table_of_predictions(saved, squares, command):
    out = saved.parent / "predictions.csv"
    assert command("predict", saved, squares.parent / "images", "--out", out)[0] == 0
    table = pd.read_csv(out)
    expected = cbmlab.load_model(saved).predict_proba(cbmlab.load_dataset(squares))
    np.testing.assert_allclose(table[["prob:cool", "prob:warm"]], expected, atol=1e-5)
    data = cbmlab.load_dataset(squares)
    assert (table["prediction"] == data.labels).mean() > 0.95
    is_red = data.truth_for(["colour: red"])[:, 0]
    assert (table["present:colour: red"] - is_red).abs().mean() < 0.2
    assert table["present:bright"].between(0, 1).all()
