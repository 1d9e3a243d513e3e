"""The route that updates all items at each pick, on inputs of many chunks."""

import tracemalloc

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import dpp_greedy as dg
from dpp_greedy.greedy.eager import Eager
from tests.reference import select_matrix
from tests.test_dpp_greedy.exactness import assert_greedy_by_elimination, clustered

N = 20_000
X = clustered(0, N, 3)
X[5000:6000] = X[:1000]
RNG = np.random.default_rng(0)
OPTIONS = {
    "plain": {},
    "quality": {"quality": RNG.lognormal(0, 1, N)},
    "rising quality": {"quality": np.linspace(1, 30, N)},
    "given": {"given": [N - 1, 7, 900], "exclude": np.arange(0, N, 2)},
    "caps": {"groups": np.arange(N) // 2500, "max_per_group": 3},
    "budget": {"costs": RNG.uniform(1, 9, N), "budget": 40},
}


@pytest.fixture
def completions(monkeypatch):
    """Choose the eager route, and record whether each run ends without pool and sweep."""
    for module in "greedy.solver", "api.pivoted_cholesky":
        monkeypatch.setattr(f"dpp_greedy.{module}.suits_eager", lambda *_, **__: True)
    outcomes, pick_all = [], Eager.pick_all

    def recorded(self, bar):
        outcomes.append(pick_all(self, bar))
        return outcomes[-1]

    monkeypatch.setattr(Eager, "pick_all", recorded)
    return outcomes


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("kernel", ["cosine", "rbf"])
def test_the_picks_are_those_of_pool_and_sweep(kernel, options, completions, request):
    eager = dg.select(X, 35, kernel=kernel, **options)
    with threadpool_limits(1):
        alone = dg.select(X, 35, kernel=kernel, **options)
    assert set(completions) == {True}
    request.getfixturevalue("by_sweeps")
    swept = dg.select(X, 35, kernel=kernel, **options)
    assert eager.indices.tolist() == alone.indices.tolist() == swept.indices.tolist()
    np.testing.assert_allclose(eager.gains, swept.gains, atol=1e-9)


def test_pool_and_sweep_takes_over_where_residuals_near_rounding(completions):
    result = dg.select(X[:1500], 30, ridge=1e-8)
    assert (len(result), completions) == (30, [False])
    assert_greedy_by_elimination(result, select_matrix(X[:1500], ridge=1e-8), tolerance=1e-6)


def test_fortran_order_is_read_in_place():
    rows = clustered(1, N, 60)
    columns = np.asfortranarray(rows)
    assert dg.select(columns, 20).indices.tolist() == dg.select(rows, 20).indices.tolist()
    tracemalloc.start()
    dg.select(columns, 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < columns.nbytes / 3


def test_fortran_order_that_cannot_be_copied_is_read_in_place_or_refused(monkeypatch):
    rows = clustered(2, 1000, 200)
    expected = dg.select(rows, 150).indices.tolist()
    monkeypatch.setattr("submodular.core.memory._ALWAYS_FITS", 0)
    monkeypatch.setattr("submodular.core.memory.available_memory", lambda: rows.nbytes // 2)
    assert dg.select(np.asfortranarray(rows), 150).indices.tolist() == expected
    with pytest.raises(MemoryError, match="a copy of 1,000 × 200 in C order"):
        dg.select(np.asfortranarray(rows), 150, kernel="rbf")


def test_the_factor_is_whole_although_chunks_were_passed_by(completions):
    quality = np.geomspace(1e3, 1, 3000)
    result = dg.pivoted_cholesky(
        dg.RBFKernel(X[:3000], 2.0, quality=quality, ridge=0.01), 30, given=[2900]
    )
    assert completions == [True]
    chosen, L = [2900, *result.indices], select_matrix(X[:3000], "rbf", 2.0, quality, 0.01)
    expected = np.linalg.solve(np.linalg.cholesky(L[np.ix_(chosen, chosen)]), L[chosen]).T
    np.testing.assert_allclose(result.factor, expected, atol=1e-7)
    np.testing.assert_allclose(result.variances, L.diagonal() - (expected**2).sum(1), atol=1e-6)
