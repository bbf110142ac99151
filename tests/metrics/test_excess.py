import numpy as np
import pytest

from cbmlab.metrics.concept_tests.permutation_tests import class_excess, concept_excess
from tests.simulated import simulate


@pytest.mark.parametrize("kind", ["plain", "shared noise", "hard", "partly labelled"])
def test_honest_scores_get_uniform_p_values(kind):
    p_values = []
    for seed in range(40):
        data, rng = simulate(200, 8, classes=2, seed=seed), np.random.default_rng(seed + 99)
        scores, truth = data.scores, data.truth
        if kind == "shared noise":
            scores = scores + 3 * rng.normal(size=(200, 1))
        elif kind == "hard":
            scores = 1.0 * (scores > 1)
        elif kind == "partly labelled":
            truth = np.where(rng.random(truth.shape) < 0.3, np.nan, truth)
        found = (
            class_excess(scores, truth, data.labels, None, 0),
            concept_excess(scores, truth, None, 0),
        )
        p_values.append([excess.p_value for excess in found])
    assert np.mean(p_values, axis=0) == pytest.approx([0.5, 0.5], abs=0.15)
    assert np.mean(np.array(p_values) <= 0.01) <= 0.05


def test_a_leak_is_found_even_under_shared_noise():
    data = simulate(600, 8, leak=0.15)
    scores = data.scores + 3 * np.random.default_rng(9).normal(size=(600, 1))
    assert class_excess(scores, data.truth, data.labels, None, 0).is_found


def test_mixing_concepts_is_impurity_of_the_planted_size():
    data = simulate(1000, 6, classes=2)
    others = np.roll(data.truth, 1, axis=1)
    found = concept_excess(data.scores + others, data.truth, None, 0)
    assert found.is_found
    assert found.size == pytest.approx(others.var() / (1 + others.var()), abs=0.04)
