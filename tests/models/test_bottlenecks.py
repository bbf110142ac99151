import numpy as np
import pytest
from scipy.stats import spearmanr

import cbmlab
from cbmlab.models.heads.bottlenecks import with_bottleneck
from cbmlab.models.heads.linear import SparseHeadOptions
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.method import FittedCBM
from cbmlab.models.methods import METHODS, cbm
from cbmlab.solvers.linear import Linear
from tests.training_data import planted_data


@pytest.mark.parametrize("method", METHODS)
def test_any_method_can_have_a_hard_bottleneck(train, data, answers, tiny_clip, method, tmp_path):
    train(method, annotations=answers, backbone=tiny_clip, bottleneck="hard").save(
        tmp_path / "model"
    )
    model = cbmlab.load_model(tmp_path / "model")
    assert (model.scale, set(np.unique(model.concepts(data)))) == ("hard", {0, 1})
    assert np.mean(model.predict(data) == data.labels) > 0.9


def test_a_harder_bottleneck_leaks_less_of_the_same_concepts():
    rng = np.random.default_rng(0)
    truth, classes = rng.integers(2, size=(1200, 3)), rng.integers(2, size=1200)
    features = truth + 0.25 * classes[:, None] + rng.normal(0, 0.08, truth.shape)
    training = planted_data(features, truth, classes)
    fitted = cbm.fit_sequential(training, cbm.CbmOptions(lr=0.05, epochs=10))
    logits, chances, hard = (
        with_bottleneck(fitted, kind, SparseHeadOptions()).concept_layer(features)
        for kind in ("logits", "probabilities", "hard")
    )
    assert spearmanr(logits[:, 0], chances[:, 0])[0] == pytest.approx(1)
    assert cbmlab.metrics.leak(hard, truth, classes, training.train).value < 0.03
    assert cbmlab.metrics.leak(logits, truth, classes, training.train).value > 0.1


@pytest.mark.parametrize("bias", [0, 1.5])
def test_debiasing_takes_out_the_class_and_keeps_the_order_within_it(bias):
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=2000)
    truth = 1 * (rng.random((2000, 1)) < 0.3 + 0.4 * classes[:, None])
    logits = 2 * truth - 1 + bias * classes[:, None] + rng.normal(size=truth.shape)
    features = np.column_stack([logits, 10 * classes + rng.normal(size=2000)])
    extractor = Extractor((Linear.without_bias(np.eye(1, 2)),))
    fitted = FittedCBM(planted_data(features, truth, classes), extractor, None, is_calibrated=True)
    scores = with_bottleneck(fitted, "debiased", SparseHeadOptions()).concept_layer(features)

    design = np.column_stack([classes, truth, np.ones(2000)])
    before, after = (np.linalg.lstsq(design, own[:, 0])[0][:2] for own in (logits, scores))
    assert after == pytest.approx(before * [0, 1], abs=0.1)
    assert spearmanr(scores[classes == 0], logits[classes == 0])[0] > 0.999


def test_debiasing_hides_no_class_in_a_sum_that_was_constant():
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=400)
    first = 1.0 * (rng.random(400) < 0.3 + 0.4 * classes)
    features = np.column_stack([2 * first - 1 + classes, 10 * classes]) + rng.normal(size=(400, 2))
    truth = np.column_stack([first, 1 - first])
    truth[50:, 1] = np.nan  # so that the two estimates of the class's part differ
    extractor = Extractor((Linear.without_bias(np.array([[1.0, 0], [-1, 0]])),))
    fitted = FittedCBM(planted_data(features, truth, classes), extractor, None, is_calibrated=True)
    scores = with_bottleneck(fitted, "debiased", SparseHeadOptions()).concept_layer(features)
    assert scores.sum(axis=1).std() < 1e-6


@pytest.mark.parametrize("method", ["cbm-independent", "labo", "dn-cbm", "local-cbm"])
def test_a_debiased_model_is_saved_whole(train, data, answers, tiny_clip, method, tmp_path):
    model = train(method, annotations=answers, backbone=tiny_clip, bottleneck="debiased")
    model.save(tmp_path / "model")
    loaded = cbmlab.load_model(tmp_path / "model")
    np.testing.assert_allclose(loaded.concepts(data), model.concepts(data))
    assert np.mean(loaded.predict(data) == data.labels) > 0.9


def test_a_run_shows_the_trade(squares, tiny_clip, tmp_path):
    result = cbmlab.run(
        squares, "ph-cbm", tmp_path / "out", model=tiny_clip, bottleneck="probabilities"
    )
    assert "What each bottleneck trades" in result._repr_html_()
    assert cbmlab.load_model(tmp_path / "out/ph-cbm/model").scale == "probabilities"
    with pytest.raises(cbmlab.InputError, match="'logits', 'debiased', 'probabilities' or 'hard'"):
        cbmlab.run(squares, "ph-cbm", tmp_path / "out", model=tiny_clip, bottleneck="soft")
