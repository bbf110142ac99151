import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from cbmlab.metrics import ois
from tests.simulated import simulate


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_agrees_with_the_original_network():
    data = simulate(n=4000, k=4, leak=0.2)
    scores, truth, train = data.scores + data.truth[:, [1, 2, 3, 0]], data.truth, data.train

    def matrix(table):
        cells = np.empty((4, 4))
        for i, j in np.ndindex(4, 4):
            network = MLPClassifier((32,), max_iter=25, batch_size=512, random_state=0)
            network.fit(table[train, i, None], truth[train, j])
            cells[i, j] = roc_auc_score(
                truth[~train, j], network.predict_proba(table[~train, i, None])[:, 1]
            )
        return cells

    oracle = matrix(truth)
    np.fill_diagonal(oracle, 1)
    original = 2 * np.linalg.norm(matrix(scores) - oracle) / 4
    assert ois(scores, truth, train).value == pytest.approx(original, abs=0.02)
    tree = DecisionTreeClassifier(max_depth=4)
    assert ois(scores, truth, train, probe=tree).value == pytest.approx(original, abs=0.02)


def test_the_oracle_is_a_plain_auc():
    data = simulate(k=2)
    truth = np.column_stack([data.truth[:, 0], data.truth.max(axis=1)])
    held_out = truth[~data.train]
    found = ois(data.scores, truth, data.train).oracle[0, 1]
    assert found == pytest.approx(roc_auc_score(held_out[:, 1], held_out[:, 0]))


@pytest.mark.parametrize("as_vectors", [False, True])
def test_a_planted_impurity_shows_in_its_own_cell(as_vectors):
    data = simulate(n=6000, signal=8)
    scores = data.scores.copy()
    if as_vectors:
        scores = np.stack([scores, simulate(n=6000, seed=1).scores], axis=2)
    pure = ois(scores, data.truth)
    scores.reshape(6000, 6, -1)[:, 0, -1] += 3 * data.truth[:, 4]
    impure = ois(scores, data.truth)
    assert pure.value < 0.03 < 0.1 < impure.value
    assert np.unravel_index(np.argmax(impure.purity - impure.oracle), (6, 6)) == (0, 4)


def test_perfect_scores_give_zero_also_with_rare_and_unknown_truth():
    rng = np.random.default_rng(0)
    truth = (rng.random((2000, 4)) < [0.01, 0.3, 0.5, 0.99]) * 1.0
    assert ois(5 * truth - 2, np.where(rng.random(truth.shape) < 0.3, np.nan, truth)).value == 0
