from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from cbmlab.metrics.concept_tests.concept_leakage import (
    class_leaks,
    confusions,
    leak_sizes,
    rank_shares,
    residual_ranks,
)
from tests.simulated import simulate


def tested(scores, truth, labels, subjects=None):
    every = np.ones(truth.shape[1], dtype=bool)
    q_values = class_leaks(residual_ranks(scores, truth), truth, labels, every, subjects, seed=0)
    size = leak_sizes(scores, truth, labels)
    return SimpleNamespace(q_value=q_values, size=size, leaky=(q_values <= 0.05) & (size >= 0.14))


tested.__test__ = False


@pytest.mark.parametrize(("n", "classes"), [(60, 5), (750, 5), (1500, 50)])
def test_honest_noisy_concepts_are_rarely_flagged(n, classes):
    found = [tested(*simulate(n, 20, classes, seed=seed).arrays) for seed in range(10)]
    assert np.mean([leaks.leaky for leaks in found]) <= 0.05
    assert np.mean([(leaks.q_value <= 0.05).any() for leaks in found]) <= 0.2


@pytest.mark.parametrize(("n", "classes"), [(750, 2), (750, 5), (1500, 50)])
def test_planted_leaks_of_a_quarter_are_flagged(n, classes):
    found = [tested(*simulate(n, 20, classes, leak=0.25, seed=seed).arrays) for seed in range(5)]
    assert np.mean([leaks.leaky for leaks in found]) >= 0.9
    assert np.mean([leaks.size for leaks in found]) == pytest.approx(0.25, abs=0.03)


def test_one_leak_among_312_concepts_survives_the_correction():
    data = simulate(500, 312, 5)
    data.scores[:, 7] = simulate(500, 312, 5, leak=0.3).scores[:, 7]
    assert np.flatnonzero(tested(*data.arrays).leaky).tolist() == [7]


def test_the_rank_share_is_the_adjusted_r_squared_of_the_ranks():
    data = simulate(300, 1, 4, leak=0.3)
    ranks = pd.Series(data.scores[:, 0]).rank()
    residual = ranks - ranks.groupby(data.labels).transform("mean")
    expected = 1 - ((residual**2).sum() / (300 - 4)) / ranks.var()
    truth = np.ones((300, 1))
    found = rank_shares(residual_ranks(data.scores, truth), truth, data.labels)
    assert found[0] == pytest.approx(expected)


def test_repeated_rows_of_a_subject_are_no_evidence():
    data = simulate(24, 30, 6)
    subjects = np.repeat(np.arange(24), 20)
    repeated = [array[subjects] for array in data.arrays]
    assert tested(*repeated).leaky.mean() > 0.5
    assert not tested(*repeated, subjects).leaky.any()


def test_a_confusion_is_found_and_a_true_correlation_is_not():
    data = simulate(2000, 4)
    data.truth[:, 3] = np.maximum(data.truth[:, 3], data.truth[:, 2])
    data.scores[:, 3] = simulate(2000, 4, signal=0).scores[:, 3] + 2 * data.truth[:, 3]
    data.scores[:, 0] += data.truth[:, 1]
    assert confusions(residual_ranks(data.scores, data.truth), data.truth) == [[1], [], [], []]
