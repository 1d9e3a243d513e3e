"""Threads, forks, interrupts and the progress bar."""

import _thread
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import dpp_greedy as dg
from dpp_greedy.greedy.in_memory import InMemory
from tests.test_dpp_greedy.exactness import clustered

X = clustered(0, 20_000, 48)


def picks(kernel="cosine"):
    return dg.select(X, 70, kernel=kernel).indices.tolist()


@pytest.mark.parametrize("kernel", ["cosine", "rbf"])
def test_the_result_does_not_depend_on_the_number_of_threads(kernel):
    with threadpool_limits(1):
        alone = dg.select(X, 70, kernel=kernel)
    shared = dg.select(X, 70, kernel=kernel)
    assert shared.indices.tolist() == alone.indices.tolist()
    np.testing.assert_allclose(shared.gains, alone.gains, atol=1e-13)


def test_calls_from_eight_threads():
    expected = picks()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(picks, ["cosine"] * 8)) == [expected] * 8


@pytest.mark.skipif(sys.platform != "linux", reason="fork is only safe on Linux")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_call_after_fork():
    expected = picks()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(picks).get(timeout=120) == expected


def test_ctrl_c_ends_a_run_and_leaves_the_library_usable(monkeypatch, by_sweeps):
    expected, made, sweep = picks("rbf"), [], InMemory.sweep

    def interrupted_in_the_third_sweep(self):
        made.append(self.made)
        if len(made) == 3:
            threading.Timer(0, _thread.interrupt_main).start()
        return sweep(self)

    with monkeypatch.context() as patch:
        patch.setattr(InMemory, "sweep", interrupted_in_the_third_sweep)
        with pytest.raises(KeyboardInterrupt):
            dg.select(X, 3000, kernel="rbf")
    assert made[-1] < 2000
    assert picks("rbf") == expected


def test_a_result_pickles():
    result = dg.select(X[:50], 5)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.indices.tolist() == result.indices.tolist()
    assert (copy.value, copy.stop_reason) == (result.value, dg.StopReason.SIZE)


@pytest.mark.parametrize(
    ("progress", "is_slow", "on_terminal", "is_shown"),
    [
        (True, False, False, True),
        (False, True, True, False),
        (None, True, True, True),
        (None, False, True, False),
        (None, True, False, False),
    ],
)
@pytest.mark.parametrize("n", [50, 5000])
def test_when_a_bar_is_shown(n, progress, is_slow, on_terminal, is_shown, capsys, monkeypatch):
    monkeypatch.setattr("submodular.core.progress._QUIET_SECONDS", -1 if is_slow else 1e9)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
    dg.select(X[:n, :8], 9, kernel="linear", given=[0], progress=progress)
    output = capsys.readouterr()
    assert not output.out
    assert "9/9" in output.err if is_shown else not output.err
