"""A run holds no more than it needs, and refuses what cannot fit."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import dpp_greedy as dg
from tests.test_dpp_greedy.exactness import (
    assert_greedy_by_elimination,
    by_cosine,
)


def peak_memory(call):
    """The caller has made such a call before, since compiling takes memory too."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_sparse_text_features_stay_sparse(engine):
    X = sparse.random_array((1200, 25_000), density=0.002, rng=0, format="csr")
    result = by_cosine(X, 1000)
    assert peak_memory(lambda: by_cosine(X, 1000)) < 30e6
    unit = sparse.diags_array(1 / sparse.linalg.norm(X, axis=1)) @ X
    L = (unit @ unit.T).toarray() + 1e-3 * np.eye(1200)
    assert_greedy_by_elimination(result, L)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_cosine_selection_neither_copies_the_data_nor_stores_a_factor(dtype, monkeypatch):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "compiled")
    X = np.random.default_rng(14).standard_normal((40_000, 128), np.float32).astype(dtype)
    by_cosine(X, 5)
    assert peak_memory(lambda: by_cosine(X, 100)) < 130 * len(X)


def test_a_factor_that_cannot_fit_is_refused_with_its_size(engine):
    with pytest.raises(MemoryError, match=r"1,000,000 × 900,000 .* 7,200.0 GB.*lower k"):
        dg.pivoted_cholesky(dg.RBFKernel(np.arange(1e6)[:, None]), 900_000)
    with pytest.raises(MemoryError, match=r"900,000 × 900,000 .* 12,960.0 GB.*lower k"):
        dg.select(np.arange(1e6)[:, None], 900_000, kernel="rbf")


def test_many_picks_from_short_rows_store_no_factor(monkeypatch):
    monkeypatch.setattr("dpp_greedy.greedy.rules.log_det._MOST_STORED", 2**24)
    X = np.random.default_rng(16).random((20_000, 2))
    dg.select(X[:4200], 512)
    assert peak_memory(lambda: dg.select(X, 512)) < 8 * len(X) * 512 / 4
