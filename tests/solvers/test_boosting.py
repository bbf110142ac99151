import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier

from cbmlab.solvers.boosting import boost
from tests.simulated import simulate


@pytest.mark.parametrize("decimals", [0, 8], ids=["tied and repeated rows", "continuous"])
def test_gives_scikit_learns_importances_and_predictions(decimals):
    data = simulate(n=3000, k=4, leak=0.3)
    scores, truth = (
        (data.scores + 0.5 * data.truth[:, ::-1]).round(decimals),
        data.truth[:, :2].copy(),
    )
    truth[::5, 1] = np.nan
    ours = boost(scores, truth, data.train)
    for column, target in enumerate(truth.T):
        rows = data.train & ~np.isnan(target)
        theirs = GradientBoostingClassifier(random_state=0).fit(scores[rows], target[rows])
        np.testing.assert_allclose(
            ours.importance[:, column], theirs.feature_importances_, atol=0.01
        )
        assert np.mean(ours.predictions[:, column] == theirs.predict(scores[~data.train])) > 0.95


def test_a_rare_target_is_split_exactly_and_not_at_a_bins_edge():
    scores = np.random.default_rng(0).normal(size=(5000, 5))
    target = (scores[:, [2]] > 1.7371) * 1.0
    found = boost(scores, target, np.arange(5000) < 4000)
    assert found.importance[:, 0].tolist() == [0, 0, 1, 0, 0]
    assert np.mean(found.predictions == target[4000:]) > 0.998


def test_equal_features_share_the_credit_and_a_constant_one_gets_none():
    data = simulate(k=1)
    scores = np.hstack([data.scores, 3 * data.scores, np.ones((1200, 1))])
    np.testing.assert_allclose(
        boost(scores, data.truth, data.train).importance[:, 0], [0.5, 0.5, 0]
    )
