"""The shortcuts for large matrices, on small ones."""

import numpy as np
import pytest

import submodular as sm
from submodular.facility import pruning
from submodular.objectives.columns import DenseColumns, SparseColumns
from tests.reference import similarity

X = np.random.default_rng(0).normal(size=(450, 12)) + 0.3
COSINES = np.tile(similarity(X), (2, 2)).astype(np.float32)  # Every row has a copy.
FIRST = int(COSINES.clip(0).sum(axis=1).argmax())


@pytest.fixture(autouse=True)
def states(monkeypatch):
    """The kind of state that each attempt to prune has left."""
    kinds, prune = [], pruning._prune
    monkeypatch.setattr(pruning, "_FEWEST_ENTRIES", 0)
    monkeypatch.setattr("submodular.objectives.columns._LONG_ROW", 0)
    monkeypatch.setattr(pruning, "_LARGEST_LIVE_SHARE", 0.15)
    monkeypatch.setattr(
        pruning, "_prune", lambda c, *a: prune(c, *a) or kinds.append(type(c.state))
    )
    return kinds


def check_greedy(S, k, **options):
    f = sm.FacilityLocation(S, "precomputed")
    result = sm.maximize(f, k, **options)
    assert list(result) == list(sm.maximize(f, k, method="greedy", **options))
    best = np.vstack([0 * S[0], S[options.get("given", [])], S[result.indices]]).astype(float)
    values = np.maximum.accumulate(best).sum(axis=1)
    assert result.gains == pytest.approx(np.diff(values)[-len(result) :], rel=1e-9)
    return f


def test_pruning_changes_no_pick(states):
    check_greedy(COSINES, 150, exclude=[7])
    assert states[-1] is SparseColumns


def test_pruning_keeps_every_gain_of_whole_numbers():
    S = np.random.default_rng(7).integers(250, size=(200, 333), dtype=np.uint8)
    cursor = sm.FacilityLocation(S, "precomputed").cursor(0, np.arange(80))
    pruning._prune(cursor, S, items := np.arange(80, 200))
    assert isinstance(cursor.state, SparseColumns)
    expected = (S[80:].astype(float) - S[:80].max(axis=0)).clip(0).sum(axis=1)
    assert cursor.gains(items).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "options",
    [{}, {"exclude": [FIRST]}, {"given": [5]}, {"costs": X.ravel()[:900] ** 2, "budget": 9}],
)
def test_a_right_guess_is_used_only_where_greedy_would_open_with_it(options):
    assert check_greedy(COSINES, 4, **options)._opening.guess == FIRST


def test_a_wrong_guess_changes_no_pick():
    S = np.random.default_rng(1).random((900, 900), np.float32)
    S[899, :899] += 0.2
    S[:, 899] = 0
    assert check_greedy(S, 4)._opening.guess != 899


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_the_first_bad_row_is_still_named(bad):
    S = COSINES.copy()
    S[FIRST + 1, 3] = S[-1, 0] = bad
    with pytest.raises(ValueError, match=f"NaN or infinite value in row {FIRST + 1}"):
        sm.FacilityLocation(S, "precomputed")


def test_pruning_gives_up_when_its_sample_was_too_hopeful():
    S = np.ones((1100, 700), np.uint8)
    S[::35] = 0
    cursor = sm.FacilityLocation(S, "precomputed").cursor(1)
    pruning._prune(cursor, S, np.arange(1100))
    assert isinstance(cursor.state, DenseColumns)
