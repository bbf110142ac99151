import numpy as np
import pytest

from cbmlab.solvers.tiles import as_panels, product


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("count", "depth", "columns"), [(1, 1, 1), (4, 20, 32), (7, 13, 37)])
def test_multiplies_by_a_corner_as_numpy_does(dtype, count, depth, columns):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(count, depth)), rng.normal(size=(20, 37))
    found = product(left, as_panels(right, dtype), columns)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, left @ right[:depth, :columns], atol=1e-5)
