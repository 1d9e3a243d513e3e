import numpy as np
import pytest
import scipy.sparse as sp

import dpp_greedy as dg
from dpp_greedy.approximate.sparse import with_quick_blocks


@pytest.mark.parametrize("kind", [dg.CosineKernel, dg.LinearKernel])
def test_blocks_equal_those_of_the_dense_features(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 200)) * (rng.random((90, 200)) < 0.05)
    X[3] = 0
    kernel, whole = with_quick_blocks(kind(sp.csr_array(X), ridge=0.1)), kind(X, ridge=0.1).block()
    for shape in (0, 5), (1, 90), (2, 2), (24, 25), (70, 49):
        rows, columns = (rng.integers(90, size=size) for size in shape)
        assert kernel.block(rows, columns) == pytest.approx(whole[np.ix_(rows, columns)])
