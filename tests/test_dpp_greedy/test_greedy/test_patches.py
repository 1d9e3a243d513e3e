"""Bounds from the picks near each patch spare work, and change no pick."""

import gc
import weakref

import numpy as np
import pytest

import dpp_greedy as dg
from dpp_greedy.greedy.patches import Patches
from tests.test_dpp_greedy.exactness import clustered

RNG = np.random.default_rng(0)
SQUARE, ITEMS = RNG.random((4000, 2)), np.arange(4000)
JOBS = {
    "default": (SQUARE, {}),
    "far apart": (SQUARE, {"kernel": "rbf", "length_scale": 1e-3}),
    "lattice": (np.column_stack(np.divmod(ITEMS, 80)), {"kernel": "rbf", "length_scale": 1.0}),
    "clusters": (clustered(0, 4000, 2), {"kernel": "matern32", "given": [7, 3], "ridge": 0}),
    "copies": (np.tile(SQUARE[:200], (20, 1)), {"quality": RNG.lognormal(0, 0.3, 4000)}),
    "caps": (SQUARE, {"groups": SQUARE[:, 0] > 0.5, "max_per_group": {True: 20, False: 300}}),
    "budget": (SQUARE, {"costs": 1 + ITEMS % 3, "budget": 300}),
}


@pytest.mark.parametrize(("X", "options"), JOBS.values(), ids=JOBS)
def test_the_picks_are_those_of_a_stored_factor(X, options, by_sweeps, monkeypatch):
    expected, bounded, tighten = dg.select(X, 260, **options), [], Patches.tighten
    monkeypatch.setattr("dpp_greedy.greedy.rules.log_det.fits_in_memory", lambda size: False)
    monkeypatch.setattr("dpp_greedy.greedy.patches._LEAST_POINTS", 100)
    monkeypatch.setattr(Patches, "tighten", lambda *both: bounded.append(tighten(*both)))
    result = dg.select(X, 260, **options)
    assert bounded
    assert list(result) == list(expected)
    np.testing.assert_allclose(result.gains, expected.gains, atol=1e-8)


def test_their_factors_are_freed_when_the_call_returns(by_sweeps, monkeypatch):
    used, tighten = weakref.WeakSet(), Patches.tighten
    monkeypatch.setattr("dpp_greedy.greedy.rules.log_det.fits_in_memory", lambda size: False)
    monkeypatch.setattr("dpp_greedy.greedy.patches._LEAST_POINTS", 100)
    calls = []
    monkeypatch.setattr(
        Patches, "tighten", lambda *both: calls.append((used.add(both[0]), tighten(*both)))
    )
    dg.select(SQUARE, 260)  # Compiling leaves cycles of its own.
    gc.collect()
    gc.disable()
    try:
        dg.select(SQUARE, 260)
        assert calls
        assert not used
    finally:
        gc.enable()
