import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from cbmlab.solvers.fingerprints import row_fingerprints
from cbmlab.solvers.rows import dense_ranks

values = [st.integers(0, 5), st.integers(-99, 99), st.floats(allow_nan=False)]
values.append(st.sampled_from([-0.0, 0.0, 0.5]))


@given(st.one_of(st.lists(value, min_size=1) for value in values))
def test_dense_ranks_match_scipys(column):
    assert dense_ranks(np.array(column)).tolist() == (rankdata(column, "dense") - 1).tolist()


def test_only_equal_rows_share_a_fingerprint():
    every_pattern = 1.0 * (np.arange(2**18)[:, None] >> np.arange(18) & 1)
    found = row_fingerprints(every_pattern)
    assert len(set(found.tolist())) == 2**18
    assert np.array_equal(row_fingerprints(np.asfortranarray(every_pattern[::-3])), found[::-3])
