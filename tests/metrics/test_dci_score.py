import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier

from cbmlab import InputError
from cbmlab.metrics import dci
from tests.simulated import simulate


def test_matches_the_definition_with_more_scores_than_concepts():
    data = simulate(n=2000, k=5, leak=0.2)
    scores, truth, train = data.scores + 0.7 * data.truth[:, ::-1], data.truth[:, :3], data.train
    models = [
        GradientBoostingClassifier(random_state=0).fit(scores[train], t[train]) for t in truth.T
    ]
    importance = np.column_stack([model.feature_importances_ for model in models])
    value = np.average(1 - entropy(importance, base=3, axis=1), weights=importance.sum(axis=1))
    accuracy = np.mean(
        [m.score(scores[~train], t[~train]) for m, t in zip(models, truth.T, strict=True)]
    )
    for probe, tolerance in ((None, 0.02), (GradientBoostingClassifier(random_state=0), 1e-6)):
        found = dci(scores, truth, train, probe=probe)
        assert found.importance.shape == (5, 3)
        assert found.value == pytest.approx(value, abs=tolerance)
        assert found.completeness == pytest.approx(
            np.mean(1 - entropy(importance, base=5)), abs=tolerance
        )
        assert found.informativeness == pytest.approx(accuracy, abs=tolerance)


def test_clean_mixed_and_random_scores():
    data, noise = simulate(n=3000, signal=6), simulate(n=3000, signal=0)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0]
    assert dci(data.scores, data.truth, data.train).value > 0.95
    assert dci(data.scores @ rotation, data.truth, data.train).value < 0.5
    assert dci(noise.scores, noise.truth, noise.train).value < 0.03


def test_a_constant_concept_is_left_out():
    data = simulate()
    found = dci(data.scores, np.hstack([data.truth, np.zeros((1200, 1))]), data.train)
    assert found.value == dci(data.scores, data.truth, data.train).value
    assert np.isnan(found.importance[:, -1]).all()


def test_a_probe_without_importances_is_refused():
    data = simulate()
    with pytest.raises(InputError, match="feature_importances_"):
        dci(data.scores, data.truth, data.train, probe=KNeighborsClassifier())
