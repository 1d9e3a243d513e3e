import pytest


@pytest.fixture
def by_sweeps(monkeypatch):
    """Send every job to pool and sweep, which small inputs would otherwise not reach."""
    monkeypatch.setattr("dpp_greedy.greedy.reranking.heap._MOST_PICKS", 0)
    # Pools would hold all of a small input, and so never be swept.
    monkeypatch.setattr("dpp_greedy.greedy.in_memory._first_pool_size", lambda *_: 128)


@pytest.fixture(params=["usual route", "sweeps"])
def each_route(request):
    if request.param == "sweeps":
        request.getfixturevalue("by_sweeps")
