"""Equal rows are found by their fingerprints."""

import numpy as np
import pytest
from scipy import sparse

import dpp_greedy as dg
from submodular.core.native.compiling import jit


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_one_hot_rows_get_distinct_fingerprints(form):
    codes = np.unique(np.random.default_rng(15).integers(5, size=(3000, 10)), axis=0)
    rows = dg.LinearKernel(form(np.eye(5)[codes].reshape(len(codes), -1))).rows
    fingerprint = jit(lambda rows, item: rows.fingerprint(item))
    assert len({fingerprint(rows, item) for item in range(len(codes))}) == len(codes)
