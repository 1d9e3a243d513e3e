import numpy as np
import pytest

import dpp_greedy as dg
from submodular.facility import duplicates
from submodular.facility.cluster import ClusterRows
from tests.test_dpp_greedy.test_api.test_cover.definitions import clusters

da = pytest.importorskip("dask.array")
pytestmark = pytest.mark.usefixtures("cluster_client")
X = clusters(9000, d=40, count=60)[0].astype(np.float32)
CHUNKS = (1, 2999, 0, 6000), 20


@pytest.fixture
def fetched(monkeypatch):
    """How many rows each read has brought to the client."""
    counts, take = [], ClusterRows.take
    monkeypatch.setattr(ClusterRows, "take", lambda *a: counts.append(len(a[1])) or take(*a))
    return counts


@pytest.mark.parametrize("k", [20, 1500])
def test_the_rows_stay_on_the_workers_and_give_the_picks_in_memory(k, fetched):
    found, expected = dg.cover(da.from_array(X, CHUNKS), k), dg.cover(X, k)
    assert list(found) == list(expected)
    assert np.array_equal(found.assignments, expected.assignments)
    assert 0 < sum(fetched) < len(X) / 10


def test_near_copies_are_found_there_too(fetched, monkeypatch):
    monkeypatch.setattr(duplicates, "_AFFORDABLE", 1e20)
    rows = X[:4000]
    assert list(dg.deduplicate(da.from_array(rows, 1400), 0.9)) == list(dg.deduplicate(rows, 0.9))
    assert sum(fetched) < len(rows) / 10


def test_a_bad_row_is_named():
    rows = X.copy()
    rows[7000, 3] = np.nan
    with pytest.raises(ValueError, match="row 7000"):
        dg.cover(da.from_array(rows, CHUNKS), 5)
