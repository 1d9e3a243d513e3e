import pytest


@pytest.fixture
def by_sweeps(monkeypatch):
    """Send every job to pool and sweep, which small inputs would otherwise not reach."""
    monkeypatch.setattr("dpp_greedy.greedy.reranking.compiled._plan", lambda *_: None)
    # Pools would hold all of a small input, and so never be swept.
    monkeypatch.setattr("dpp_greedy.greedy.in_memory._first_pool_size", lambda *_: 128)


@pytest.fixture
def small_pools(monkeypatch, by_sweeps):
    """The same for files, which would be read whole."""
    monkeypatch.setattr("dpp_greedy.greedy.sharded.opening._READ_WHOLE", 0)
    monkeypatch.setattr("dpp_greedy.greedy.sharded.files._LEAST_POOL", 8)
    monkeypatch.setattr("dpp_greedy.api.select._FEW_PICKS", 0)


@pytest.fixture(params=["one pool", "sweeps", "arrays"])
def each_route(request, monkeypatch):
    if request.param == "sweeps":
        request.getfixturevalue("by_sweeps")
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array" if request.param == "arrays" else "compiled")
