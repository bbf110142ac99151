"""The temperature, signed weights, and the black box's probe."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

import cbmlab
from cbmlab.solvers.linear_probe import tuned_probe
from cbmlab.solvers.temperature import fit_temperature


def drawn(logits, rng):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("planted", [0.3, 1, 6])
def test_a_planted_temperature_is_found(planted):
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=(4000, 3))
    assert fit_temperature(planted * logits, drawn(logits, rng)) == pytest.approx(planted, rel=0.07)


def test_ten_rows_without_a_mistake_give_no_certainty():
    classes = np.arange(10) % 2
    logits = 40 * np.eye(2)[classes]
    chances = softmax(logits / fit_temperature(logits, classes), axis=1)
    assert chances.max() == pytest.approx(11 / 12, abs=1e-3)


def test_signed_weights_agree_with_a_bounded_optimiser():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(300, 4))
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    classes = drawn(scores @ rng.normal(size=(4, 3)), rng)
    signs = rng.choice([-1.0, 1.0], size=(3, 4))
    lam, alpha = 0.01, 0.5

    def loss(flat):
        sizes, bias = flat[:12].reshape(3, 4), flat[12:]
        fit = log_softmax(scores @ (signs * sizes).T + bias, axis=1)[np.arange(300), classes]
        return -fit.mean() + lam / alpha * (
            alpha * sizes.sum() + (1 - alpha) / 2 * (sizes**2).sum()
        )

    best = minimize(loss, np.zeros(15), bounds=[(0, None)] * 12 + [(None, None)] * 3, tol=1e-12)
    head = cbmlab.SparseHead(lam, alpha).fit(scores, classes, signs=signs)
    np.testing.assert_allclose(head.coef_, signs * best.x[:12].reshape(3, 4), atol=1e-3)
    assert (cbmlab.SparseHead(lam, alpha).fit(scores, classes).coef_ * signs).min() < -0.1


@pytest.mark.parametrize(("signal", "count"), [(0.3, 2), (0.3, 3), (0, 2)])
def test_the_probe_is_as_good_as_scikit_learns_tuned_one(signal, count):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2200, 40))
    classes = drawn(signal * features @ rng.normal(size=(40, count)), rng)
    features = 50 * features + 9
    own, new = slice(200), slice(200, None)
    held_out = [np.arange(200) % 4 == fold for fold in range(4)]
    probe = tuned_probe(features[own], classes[own], np.ones(200, dtype=bool), held_out)
    search = GridSearchCV(
        LogisticRegression(max_iter=2000),
        {"C": np.logspace(-8, -2, 7)},
        scoring="neg_log_loss",
        cv=4,
    )
    theirs = search.fit(features[own] - 9, classes[own]).predict_proba(features[new] - 9)
    ours = softmax(probe(features[new]), axis=1)
    assert log_loss(classes[new], ours) <= log_loss(classes[new], theirs) + 0.02
