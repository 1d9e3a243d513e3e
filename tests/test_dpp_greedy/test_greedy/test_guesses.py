"""Guesses spare passes, and change no pick, however wrong they are."""

import numpy as np
import pytest

import dpp_greedy as dg
from dpp_greedy.greedy import driver
from dpp_greedy.greedy.arrays import home
from dpp_greedy.greedy.factors.directions import _CONFIRMATIONS
from dpp_greedy.greedy.sharded.gathered import Gathered
from tests.test_dpp_greedy.exactness import clustered

X = clustered(3, 3000, 40).astype(np.float32)
ITEMS = np.arange(len(X))
COPIES = np.tile(X[:70, :12], (40, 1))
JOBS = {
    "cosine": lambda data: dg.select(data(X), 120, kernel="cosine"),
    "rbf": lambda data: dg.select(data(X), 60, kernel="rbf", given=[5]),
    "caps": lambda data: dg.select(data(X), 90, groups=ITEMS % 25, max_per_group=4),
    "budget": lambda data: dg.select(data(X), None, costs=1 + ITEMS % 4, budget=90),
    "copies past the rank": lambda data: dg.select(data(COPIES), 90, kernel="cosine"),
    "spread": lambda data: dg.spread(data(X), 120),
}


@pytest.fixture(params=["files", "arrays"])
def guessing(request, small_pools, monkeypatch, tmp_path):
    """Return a function that runs a job in a home that guesses, and counts its sweeps."""
    owner, sweeps = Gathered if request.param == "files" else home.OnArrays, []
    sweep = owner.sweep
    monkeypatch.setattr(owner, "sweep", lambda self: sweeps.append(1) or sweep(self))
    monkeypatch.setattr(home, "_HOST_POOL", 40)
    monkeypatch.setattr(home, "_LEAST_GUESSED_COST", 0)

    def saved(rows):
        np.save(tmp_path / "rows.npy", rows)
        return tmp_path / "rows.npy"

    def run(job, daring):
        sweeps.clear()
        with monkeypatch.context() as patch:
            patch.setattr(driver, "_FIRST_DARING", daring)
            patch.setenv("DPP_GREEDY_ENGINE", "compiled" if owner is Gathered else "array")
            return job(saved if owner is Gathered else np.asarray), len(sweeps)

    return run


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
@pytest.mark.parametrize("daring", [1.2, 20])
def test_the_picks_are_those_made_without_guesses(job, daring, guessing):
    result, expected = guessing(job, daring)[0], job(np.asarray)
    assert list(result) == list(expected)
    np.testing.assert_allclose(result.gains, expected.gains, atol=1e-8)


def test_guesses_spare_a_quarter_of_the_sweeps(guessing):
    assert guessing(JOBS["cosine"], 1.2)[1] <= 0.75 * guessing(JOBS["cosine"], 0)[1]


def test_guesses_leave_no_count_of_confirmations_behind(small_pools, monkeypatch, tmp_path):
    """Too many would end the screening in float32, and send every row back to the start."""
    guess, changes = Gathered.guess, []

    def watched(self, pool, stops):
        tally = self.store.updater.tally
        before, stages = tally[_CONFIRMATIONS], guess(self, pool, stops)
        changes.extend([tally[_CONFIRMATIONS] - before] * len(stages))
        return stages

    monkeypatch.setattr(Gathered, "guess", watched)
    np.save(tmp_path / "rows.npy", X + 30)  # Nearly parallel, so that float32 leaves doubts.
    dg.select(tmp_path / "rows.npy", 30, kernel="cosine")
    assert changes
    assert not any(changes)
