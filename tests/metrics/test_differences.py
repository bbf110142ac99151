import numpy as np
import pytest
from scipy import stats

from cbmlab.metrics.base import Result
from cbmlab.metrics.differences import paired_difference


def test_over_seeds_it_is_the_paired_t_interval():
    first, second = np.random.default_rng(0).random((2, 5))
    found = paired_difference(list(zip(map(Result, first), map(Result, second), strict=True)))
    expected = stats.ttest_rel(first, second).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected))
    assert np.isnan(paired_difference([(Result(1), Result(0))]).low)


def test_equal_methods_are_told_apart_at_the_stated_rate_even_if_seeds_change_nothing():
    rng = np.random.default_rng(0)

    def differ(advantage):
        draws, hard = rng.multinomial(200, np.full(200, 1 / 200), 200), rng.random(200) < 0.3
        hits = (~hard | (rng.random(200) < chance) for chance in (0.3 + advantage, 0.3))
        pair = tuple(Result(hit.mean(), resamples=draws @ hit / 200) for hit in hits)
        found = paired_difference([pair] * 3)
        return not found.low <= 0 <= found.high

    assert 0.02 < np.mean([differ(0) for _ in range(300)]) < 0.09
    assert np.mean([differ(0.4) for _ in range(50)]) > 0.9
