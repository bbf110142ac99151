import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier

from cbmlab.solvers.boosting import boost
from cbmlab.solvers.runtime import at_most_threads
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


@pytest.mark.parametrize("k", [3, 9, 14], ids="{} features".format)
def test_a_group_of_features_need_not_be_full(k):
    rng = np.random.default_rng(k)
    scores, train = rng.normal(size=(700, k)), np.arange(700) < 500
    target = 1.0 * (scores @ rng.normal(size=k) + rng.normal(size=700) > 1)
    filled = np.hstack([scores, np.zeros((700, 16 - k))])
    partial, full = (boost(own, target[:, None], train).importance for own in (scores, filled))
    np.testing.assert_allclose(partial, full[:k], atol=1e-12)


@pytest.mark.parametrize("k", [11, 300], ids=["narrow", "wide"])
def test_no_target_is_affected_by_the_others_in_its_batch(k):
    data = simulate(n=400, k=k, leak=0.2)
    targets = data.truth[:, :11].copy()
    targets[::3, 2] = np.nan
    targets[:, 5] = data.scores[:, 0] > 0  # needs one split only
    with at_most_threads(1):
        together = boost(data.scores, targets, data.train)
    for column in range(11):
        alone = boost(data.scores, targets[:, [column]], data.train)
        assert np.array_equal(alone.importance[:, 0], together.importance[:, column])
        assert np.array_equal(alone.predictions[:, 0], together.predictions[:, column])


def test_sums_do_not_overflow_where_many_rows_are_merged():
    rng = np.random.default_rng(0)
    scores, train = rng.integers(3, size=(1200, 3)) * 1.0, np.arange(1200) < 1000
    target = 1.0 * (scores @ [1, 0.5, 0] + rng.normal(size=1200) > 2)
    theirs = GradientBoostingClassifier(random_state=0).fit(scores[train], target[train])
    ours = boost(*(np.repeat(own, 500, axis=0) for own in (scores, target[:, None], train)))
    np.testing.assert_allclose(ours.importance[:, 0], theirs.feature_importances_, atol=0.002)
