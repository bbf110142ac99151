import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from cbmlab import InputError, SparseHead
from tests.simulated import simulate


@parametrize_with_checks([SparseHead()])
def test_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


def test_reaches_sagas_minimum_on_unstandardised_inputs():
    data, lam, alpha = simulate(400, 8, 4, leak=0.3), 0.02, 0.9
    features = data.scores * np.linspace(0.3, 3, 8) + 1
    ours = SparseHead(lam, alpha).fit(features, data.labels)
    saga = LogisticRegression(
        C=alpha / (lam * 400), l1_ratio=alpha, solver="saga", tol=1e-9, max_iter=20_000
    )
    if saga.get_params().get("penalty") == "l2":  # before scikit-learn 1.8
        saga.set_params(penalty="elasticnet")
    saga.fit(features, data.labels)

    def objective(model):
        penalty = alpha * np.abs(model.coef_).sum() + (1 - alpha) / 2 * np.sum(model.coef_**2)
        return log_loss(data.labels, model.predict_proba(features)) + lam / alpha * penalty

    assert objective(ours) <= objective(saga) + 1e-7
    np.testing.assert_allclose(ours.coef_, saga.coef_, atol=5e-3)
    assert ours.optimality_ <= ours.tol


def test_keeps_a_planted_concept_and_nothing_of_noise():
    features = np.random.default_rng(0).normal(size=(2000, 10))
    head = SparseHead(0.05).fit(features, np.where(features[:, 3] > 0, "yes", "no"))
    assert head.coef_.shape == (2, 10)
    assert np.flatnonzero(head.coef_.any(axis=0)).tolist() == [3]
    assert not SparseHead(0.05).fit(features, np.arange(2000) % 2).coef_.any()


def test_says_when_it_stops_short_or_is_set_wrongly():
    data = simulate(leak=0.5)
    with pytest.warns(ConvergenceWarning, match="from optimal"):
        SparseHead(max_iter=2).fit(data.scores, data.labels)
    with pytest.raises(InputError, match="alpha must be"):
        SparseHead(alpha=0).fit(data.scores, data.labels)
