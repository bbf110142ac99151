"""NIS, CTL, ICL, CAS, calibration, Equation 3 and the matching."""

import numpy as np
import pytest
from scipy.integrate import trapezoid
from scipy.spatial.distance import cdist
from scipy.special import digamma, expit
from sklearn.calibration import calibration_curve
from sklearn.metrics import homogeneity_score, mutual_info_score, roc_auc_score
from sklearn.neural_network import MLPClassifier

from cbmlab.metrics.published.cas_score import cas
from cbmlab.metrics.published.ctl_icl import ctl, icl
from cbmlab.metrics.published.ece import ece
from cbmlab.metrics.published.matching import match
from cbmlab.metrics.published.nis_score import nis
from cbmlab.metrics.published.ois_eq3 import ois_eq3
from tests.simulated import simulate

pytestmark = pytest.mark.filterwarnings("ignore:Stochastic Optimizer")


def test_nis_matches_its_definition():
    data = simulate(400, 3)
    train, truth = data.train, data.truth
    scores = (data.scores - data.scores[train].mean(axis=0)) / data.scores[train].std(axis=0)
    network = MLPClassifier((20, 20), max_iter=1000, batch_size=240, random_state=1)
    network.fit(scores[train], truth[train])
    correlation, curve = np.abs(np.corrcoef(scores[train].T, truth[train].T)[:3, 3:]), []
    for beta in np.arange(20) / 20:
        masked = [np.where(correlation[:, j] > beta, 0, scores[~train]) for j in range(3)]
        guesses = np.column_stack([network.predict_proba(x)[:, j] for j, x in enumerate(masked)])
        curve.append(roc_auc_score(truth[~train], guesses.round(12)))
    assert nis(data.scores, truth, train).value == pytest.approx(
        trapezoid(curve, dx=0.05), abs=1e-3
    )


def test_nis_is_at_chance_for_pure_scores_and_above_for_mixed_ones():
    data = simulate(2000, 4, classes=2)
    mixed = data.truth @ np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    assert nis(data.truth, data.truth, data.train).value == pytest.approx(0.475, abs=0.04)
    assert nis(mixed, data.truth, data.train).value > 0.6


def test_ctl_and_icl_of_hard_scores_are_counted():
    data = simulate(leak=0.6, k=2, classes=2)
    hard, information = (data.scores > 1) * 1.0, mutual_info_score
    gains = [
        information(s, data.labels) - information(t, data.labels)
        for s, t in zip(hard.T, data.truth.T, strict=True)
    ]
    expected = np.clip(gains, 0, None).mean() / information(data.labels, data.labels)
    assert ctl(hard, data.truth, data.labels).value == pytest.approx(expected)

    def shared(table):
        a, b = table.T
        return information(a, b) / np.sqrt(information(a, a) * information(b, b))

    assert icl(hard, data.truth).value == pytest.approx(shared(hard) - shared(data.truth))


def test_ctl_and_icl_of_continuous_scores_find_known_information():
    data, rng = simulate(2000, 2, classes=2), np.random.default_rng(1)
    assert ctl(*data.arrays).value < 0.03
    assert icl(data.scores, data.truth).value < 0.005
    assert ctl(data.scores + 50 * data.labels[:, None], data.truth, data.labels).value > 0.85
    gaussian = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 2000)
    expected = -np.log(1 - 0.81) / 2 / (digamma(2000) - digamma(3))
    assert icl(gaussian, data.truth).value == pytest.approx(expected, abs=0.01)


def test_cas_matches_plain_k_medoids():
    data = simulate(60, 2)
    vectors, curve = data.scores[:, None, :], []
    distances = cdist(data.scores, data.scores)
    for count in np.linspace(2, 60, 50).astype(int):
        medoids, before = np.argsort(distances.sum(axis=1))[:count], None
        while before is None or (before != medoids).any():
            before, clusters = medoids.copy(), distances[medoids].argmin(axis=0)
            for index in range(count):
                members = np.flatnonzero(clusters == index)
                costs = distances[np.ix_(members, members)].sum(axis=1)
                if costs.min() < distances[medoids[index], members].sum() - 1e-9:
                    medoids[index] = members[costs.argmin()]
        curve.append(homogeneity_score(data.truth[:, 0], clusters))
    assert cas(vectors, data.truth[:, :1], data.labels).value == pytest.approx(
        trapezoid(curve) / 49
    )


def test_cas_is_one_for_perfect_scores_and_lower_for_noise():
    data = simulate(200, 2, signal=0)
    assert cas(data.truth, data.truth, data.labels).value == pytest.approx(1)
    assert cas(*data.arrays).value < 0.7


def test_calibration():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 1))
    truth, sharp = (rng.random(logits.shape) < expit(logits)) * 1.0, expit(3 * logits)
    seen, said = calibration_curve(truth[:, 0], sharp[:, 0], n_bins=10)
    expected = np.average(np.abs(seen - said), weights=np.histogram(sharp, 10, (0, 1))[0])
    assert ece(sharp, truth, "probabilities").value == pytest.approx(expected)
    assert ece(expit(logits), truth, "probabilities").value < 0.015 < 0.1 < expected
    assert "needs probabilities" in ece(logits, truth, "logits").note


def test_equation_three():
    data = simulate(k=2)
    assert ois_eq3(data.truth, data.truth, data.train).value == 0
    assert ois_eq3(data.truth[:, ::-1], data.truth, data.train).value == pytest.approx(4)


def test_matching_recovers_a_shuffle_and_finds_nothing_in_noise():
    data, noise = simulate(k=3), simulate(k=200, signal=0, seed=1).scores
    scores = np.hstack([noise[:, :2], data.scores[:, [2, 0, 1]] * [1, -1, 1]])
    found = match(scores, data.truth, data.train)
    assert (found.scores.tolist(), found.signs.tolist()) == ([3, 4, 2], [-1, 1, 1])
    assert found.value == pytest.approx(
        roc_auc_score(data.truth[~data.train], data.scores[~data.train])
    )
    assert match(noise, data.truth, data.train).value == pytest.approx(0.5, abs=0.04)
