import gc
import os
import re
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
# Idle BLAS threads would spin on the cores that the other test workers need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

# A shell's background job starts with Ctrl-C ignored, and the tests of it would then never stop.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Most compiling is for exact greedy. One worker takes all its tests, so that no other repeats that.
# The others begin with what needs none of it, and short files come last.
GREEDY = "tests/test_(docs|dpp_greedy/test_(greedy/|entry|shared|api/test_(?!cover/)))"
ORDER = GREEDY, "tests/test_submodular/", "tests/test_(garsdc|gpu)/", "tests/", ""


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not re.match(start, item.nodeid) for start in ORDER].index(False))
    gc.freeze()  # Or each full collection would search all the libraries again.


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadFileScheduling

    class Scheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return GREEDY if re.match(GREEDY, nodeid) else super()._split_scope(nodeid)

    config.option.loadscopereorder = False
    return Scheduling(config, log)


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
