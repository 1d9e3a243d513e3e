import os
import signal
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

# No deadline: an example may be the one that compiles.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# Left to itself, a small job would run on whichever engine happened to be ready.
os.environ.setdefault("DPP_GREEDY_ENGINE", "compiled")

# A shell's background job starts with Ctrl-C ignored, and the tests of it would then never stop.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["compiled", "array"])
def engine(request, monkeypatch):
    """Run a test on each engine."""
    monkeypatch.setenv("DPP_GREEDY_ENGINE", request.param)
    return request.param


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which is not part of the repository."""
    folder = Path(os.environ.get("DPP_GREEDY_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real data sets are absent; set DPP_GREEDY_DATA to their folder")
    return folder


@pytest.fixture(scope="module")
def cluster_client():
    """The current Dask client, on two single-threaded worker processes bound to loopback."""
    distributed = pytest.importorskip("distributed")
    with (
        mock.patch.dict(os.environ),  # Dask sets its workers' thread limits in our environment.
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client
