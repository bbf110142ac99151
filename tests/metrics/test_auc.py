import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from cbmlab.metrics.auc import rank_concept
from cbmlab.metrics.f1_y import class_counts
from cbmlab.metrics.intervals import auc_interval, bootstrap_draws

rows = st.lists(st.tuples(st.integers(-4, 4), st.booleans(), st.integers(0, 2)), min_size=4)


@given(rows.filter(lambda found: len({row[1] for row in found}) == 2))
def test_matches_scikit_learn_and_counting_pairs(found):
    score, truth, classes = np.array(found).T
    weights = 1 + np.arange(len(found), dtype=np.uint8)[:, None] % 3
    ranking = rank_concept(score * 1.0, truth * 1.0, classes, weights)
    assert ranking.auc == pytest.approx(roc_auc_score(truth, score))
    assert ranking.average_precision == pytest.approx(average_precision_score(truth, score))
    assert ranking.resampled[0] == pytest.approx(
        roc_auc_score(truth, score, sample_weight=weights[:, 0])
    )
    pairs = (truth[:, None] > truth) & (classes[:, None] == classes)
    wins = (np.sign(score[:, None] - score) + 1) / 2
    assert (ranking.class_wins, ranking.class_pairs) == (wins[pairs].sum(), pairs.sum())


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1))
def test_macro_f1_matches_scikit_learn(pairs):
    labels, predictions = np.array(pairs).T
    expected = f1_score(labels, predictions, average="macro")
    assert class_counts(labels, predictions).macro_f1 == pytest.approx(expected)


@pytest.mark.parametrize(("positives", "signal"), [(150, 1.0), (15, 1.0), (15, 3.0), (150, 3.0)])
def test_a_concepts_interval_covers(positives, signal):
    rng, draws = np.random.default_rng(0), bootstrap_draws(400, None, 0)
    truth, true_auc, covered = (np.arange(400) < positives) * 1.0, norm.cdf(signal / 2**0.5), []
    for _ in range(400):
        ranking = rank_concept(signal * truth + rng.normal(size=400), truth, None, draws)
        low, high = auc_interval(ranking, positives, 400 - positives)
        covered.append(low <= true_auc <= high)
    assert np.mean(covered) >= 0.925
    assert positives * (1 - true_auc) < 20 or np.mean(covered) <= 0.975


def test_a_subjects_rows_are_drawn_together():
    draws = bootstrap_draws(6, np.array(list("aabbbc")), 0)
    assert (draws[0] == draws[1]).all()
    assert (draws[[0, 2, 5]].sum(axis=0) == 3).all()
