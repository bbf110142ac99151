import numpy as np
import pytest

import cbmlab
from cbmlab.metrics.intervention import intervention_curves
from cbmlab.metrics.published.nec_anec import anec, nec
from cbmlab.solvers.elastic_net import fit_elastic_net


def test_nec_counts_weights_for_each_class():
    assert nec(np.array([[1, 0, 1e-7, -2], [0, 0, 0, 3]])) == 1.5


def test_anec_rises_until_the_head_has_the_concepts_that_the_label_needs():
    rng = np.random.default_rng(0)
    scores, train = rng.normal(size=(3000, 22)), np.arange(3000) < 2000
    classes = (scores[:, :15].sum(axis=1) > 0).astype(int)
    found = anec(7 * scores + 3, classes, train, ~train)
    assert list(found) == [5, 10, 15, 20]
    # The sign of t of 15 equal terms agrees with their sum's this often.
    assert found[20] > 0.95
    for target in (5, 10):
        assert found[target] == pytest.approx(1 - np.arccos(np.sqrt(target / 15)) / np.pi, abs=0.09)
    assert anec(scores, rng.permutation(classes), train, ~train)[20] < 0.56


def test_a_warm_start_reaches_the_same_minimum_sooner():
    rng = np.random.default_rng(0)
    x = 5 + 3 * rng.normal(size=(500, 8))
    y = (x[:, :3] + rng.normal(size=(500, 3))).argmax(axis=1)
    cold = fit_elastic_net(x, y, 1e-3, 1e-5, 1e-7, 9999)
    warm = fit_elastic_net(x, y, 1e-3, 1e-5, 1e-7, 9999, start=cold)
    np.testing.assert_allclose(warm.weights, cold.weights, atol=1e-4)
    assert warm.iterations < cold.iterations / 2


def test_correcting_the_uncertain_first_beats_chance_and_both_end_on_the_truth():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=(2000, 8)).astype(float)
    classes, scores = truth[:, 0].astype(int), 0.98 * truth + 0.01
    scores[:, 0] = rng.uniform(0.4, 0.6, 2000)
    head = cbmlab.SparseHead().fit(truth, classes)

    def classify(corrected):
        return head.predict_proba(np.where(corrected, truth, scores))

    intervention_values, units = np.repeat([[0], [1]], 8, 1), np.array([0, 1, 1, 1, 2, 2, 3, 3])
    curves = intervention_curves(
        scores, intervention_values, units, classes, classify, 0, scores, head.coef_
    )
    np.testing.assert_allclose(curves["random"].accuracy, np.linspace(0.5, 1, 5), atol=0.03)
    for order in ("most uncertain first", "most useful first"):
        assert curves[order].accuracy[1:].tolist() == [1, 1, 1, 1]
