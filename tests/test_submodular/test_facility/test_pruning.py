"""The shortcuts for large matrices, on small ones."""

import pickle

import numpy as np
import pytest

import submodular as sm
from submodular.facility import live, pruning
from tests.reference import similarity

X = np.random.default_rng(0).normal(size=(450, 12)) + 0.3
COSINES = np.tile(similarity(X), (2, 2)).astype(np.float32)  # Every row has a copy.
FIRST = int(COSINES.clip(0).sum(axis=1).argmax())


@pytest.fixture(autouse=True)
def passes(monkeypatch):
    """For each pass over a matrix, whether it kept the live entries."""
    kept = []

    def read_rows(*arguments):
        bounds, entries = live.read_rows(*arguments)
        kept.append(entries is not None)
        return bounds, entries

    monkeypatch.setattr(pruning, "read_rows", read_rows)
    monkeypatch.setattr(pruning, "_FEWEST_ENTRIES", 1)
    monkeypatch.setattr(pruning, "_POINTS_PER_HINT", 3)
    monkeypatch.setattr(pruning, "_GUESSED_SHARE", 0.15)
    monkeypatch.setattr(pruning, "_KNOWN_SHARE", 0.15)
    monkeypatch.setattr(live, "_ROOM", 0.3)
    monkeypatch.setattr("submodular.objectives.columns._LONG_ROW", 0)
    monkeypatch.setattr("submodular.optimisers.lazy._TURNS_PER_REVIEW", 20)
    return kept


def check_greedy(S, k, **options):
    f = sm.FacilityLocation(S, "precomputed")
    result = sm.maximize(f, k, **options)
    assert list(result) == list(sm.maximize(f, k, method="greedy", **options))
    best = np.vstack([0 * S[0], S[options.get("given", [])], S[result.indices]]).astype(float)
    values = np.maximum.accumulate(best).sum(axis=1)
    assert result.gains == pytest.approx(np.diff(values)[-len(result) :], rel=1e-9)
    return f, result


def gains_above(S, floors):
    return (S.astype(float) - floors[..., None, :]).clip(0).sum(axis=-1)


def test_right_guesses_leave_one_pass_and_can_be_used_again(passes):
    f, result = check_greedy(COSINES, 150)
    assert list(sm.maximize(f, 150)) == list(result)
    assert passes == [True]


@pytest.mark.parametrize(
    "options", [{"exclude": [FIRST, FIRST + 450]}, {"given": [5]}, {"groups": np.arange(900) % 2}]
)
def test_constraints_that_spoil_the_guesses_change_no_pick(options):
    caps = {"max_per_group": {FIRST % 2: 0}} if "groups" in options else {}
    check_greedy(COSINES, 150, **options, **caps)


def test_costs_change_no_pick():
    check_greedy(COSINES, 150, costs=0.1 + X.ravel()[:900] ** 2, budget=30)


@pytest.mark.parametrize("S", [COSINES[::-1].copy(), COSINES[:, :333]], ids=["skew", "tall"])
def test_without_right_guesses_a_later_pass_prunes(S, passes):
    check_greedy(S, 150)
    assert passes[-1]
    assert len(passes) == 1 + (S.shape == COSINES.shape)


@pytest.mark.parametrize("scale", [1.0, 1e-44, 1e-300])
def test_the_bounds_hold_though_they_are_summed_in_float32(scale):
    S = scale * (similarity(X) + 1000)
    floors, bounds, _ = sm.FacilityLocation(S, "precomputed")._opening
    assert (bounds[:4] >= gains_above(S, floors[:4])).all()
    assert bounds[:4] == pytest.approx(gains_above(S, floors[:4]), abs=0.1 * scale * 450 + 1e-30)


def test_what_is_kept_gives_every_gain_of_whole_numbers():
    S = np.random.default_rng(7).integers(250, size=(200, 333)).astype(np.float32)
    cursor, items = sm.FacilityLocation(S, "precomputed").cursor(0, np.arange(5)), np.arange(9, 200)
    first, cursor.state = live.read_rows(cursor.state, items)
    assert first[-1, items] == pytest.approx(gains_above(S[9:], S[:5].max(axis=0)), rel=1e-4)
    cursor.add(np.arange(9, 20))
    later, cursor.state = live.still_live(cursor.state, items)
    expected = gains_above(S[9:], S[np.r_[:5, 9:20]].max(axis=0))
    assert cursor.gains(items).tolist() == expected.tolist()
    assert later[items] == pytest.approx(expected)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("column", [3, -1])
def test_the_first_bad_row_is_still_named(bad, column):
    S = COSINES.copy()
    S[FIRST + 1, column] = bad
    with pytest.raises(ValueError, match=f"NaN or infinite value in row {FIRST + 1}"):
        sm.FacilityLocation(S, "precomputed")


def test_entries_that_do_not_fit_are_not_kept_but_still_bounded():
    S = np.ones((700, 700), np.float32)
    state = sm.FacilityLocation(S[:, 1:], "precomputed").cursor(1).state
    bounds, entries = live.read_rows(state, np.arange(700), True, np.full((3, 699), 0.5))
    assert entries is None
    assert bounds[:4, -1] == pytest.approx([699, 349.5, 349.5, 349.5], rel=1e-3)


def test_a_pickle_holds_no_unwritten_memory():
    f = sm.FacilityLocation(COSINES, "precomputed")
    copy = pickle.loads(pickle.dumps(f))
    assert f._opening.live
    assert copy._opening.live is None
    assert list(sm.maximize(copy, 100)) == list(sm.maximize(f, 100))
