import shutil

import pytest

from submodular.core.gpu.runtime import cupy
from tests.test_gpu.emulation import emulated_gpu
from tests.test_gpu.emulation.threads import COMPILER


def pytest_collection_modifyitems(items):
    """Of the CPU's suite, the emulation runs cases that hold each value of each parameter."""
    seen = set()

    def is_wanted(item):
        if item.path.name != "test_cpu_suite.py" or item.get_closest_marker("gpu"):
            return True
        values = {(item.originalname, n, id(value)) for n, value in item.callspec.params.items()}
        is_new = not values <= seen
        seen.update(values)
        return is_new

    items[:] = filter(is_wanted, items)


@pytest.fixture
def card():
    """The emulated card, whose free memory can be set and whose transfers are counted."""
    if not shutil.which(COMPILER):
        pytest.skip("the emulation needs a C++ compiler")
    with emulated_gpu() as card:
        yield card


@pytest.fixture(params=[pytest.param("cuda", marks=pytest.mark.gpu), "emulated"])
def cp(request):
    """CuPy on a real GPU, and then the stand-in, with which a test is not a GPU test."""
    if request.param == "emulated":
        request.getfixturevalue("card")
    try:
        return cupy()
    except RuntimeError:
        pytest.skip("there is no GPU, or no CuPy")


@pytest.fixture
def small_pools(monkeypatch):
    """So that small inputs take several rounds."""
    monkeypatch.setattr("dpp_greedy.greedy.arrays.home._LEAST_GPU_POOL", 48)
    monkeypatch.setattr("dpp_greedy.greedy.arrays.home._GPU_SHORTLIST_SHARE", 8)
    monkeypatch.setattr("dpp_greedy.greedy.arrays.home._STREAMED_SHORTLIST_SHARE", 6)
    monkeypatch.setattr("dpp_greedy.greedy.arrays.home._LEAST_GUESSED_COST", 0)
    monkeypatch.setattr("dpp_greedy.greedy.arrays.candidates._SAMPLED_LEADERS", 8)
