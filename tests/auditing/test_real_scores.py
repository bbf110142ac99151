"""A linear extractor on stored embeddings of the real blood cells."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import cbmlab
from benchmarks.blind_models import real_world
from benchmarks.calibration import verdicts
from cbmlab.metrics import dci, leak


@pytest.fixture(scope="module")
def cells(real_data):
    data = cbmlab.load_dataset(real_data / "wbcatt/dataset.csv")
    features = normalize(np.load(real_data / "wbcatt/siglip.npz")["image"].astype(float))
    train = data.split == "train"
    return data, Ridge(0.01).fit(features[train], data.truth[train]).predict(features)


def test_leak_and_dis_agree_with_scikit_learn(cells):
    data, scores = cells
    test = data.split == "test"
    arguments = scores, data.truth, data.labels, ~test
    slow = leak(*arguments, probe=LinearSVC(class_weight="balanced"))
    assert leak(*arguments).value == pytest.approx(slow.value, abs=0.01)
    arguments = scores[test], data.truth[test], np.arange(750) % 10 < 7
    slow = dci(*arguments, probe=GradientBoostingClassifier())
    assert dci(*arguments).value == pytest.approx(slow.value, abs=0.02)


def test_verdicts_tell_concepts_apart(cells):
    data, scores = cells
    result = cbmlab.audit(scores, data.truth, data.labels, split=data.split, metrics=[])
    assert result.concepts["seen"].sum() >= 15
    assert {"keep", "leaky", "unproven"} <= set(result.concepts["verdict"])
    assert result.summary.at["class-only", "auc_c"] == pytest.approx(0.92, abs=0.01)


def test_a_mix_of_the_classes_usual_values_sees_nothing(real_data):
    world = real_world(real_data / "wbcatt")
    concepts = verdicts(
        scores=softmax(world.evidence, axis=1) @ world.usual, truth=world.truth, labels=world.labels
    )
    assert (concepts["within_class_low"] > 0.6).sum() >= 5
    assert not concepts["seen"].any()
