from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import dpp_greedy as dg
from tests.test_dpp_greedy.exactness import clustered

RNG = np.random.default_rng(0)
WIDE, POINTS = clustered(0, 1500, 12), clustered(1, 1500, 3)
NARROW = (POINTS + 100).astype(np.float32)
BITS = RNG.random((1500, 256)) < 0.1
PLACES = np.column_stack([RNG.uniform(-90, 90, 1500), RNG.uniform(-180, 180, 1500)])
GRID = np.argwhere(np.ones((12, 11, 10)))[RNG.permutation(1320)].astype(float)
GROUPS, COSTS = RNG.integers(9, size=1500), RNG.uniform(1, 4, 1500)


def along_the_globe(X):
    latitude, longitude = np.radians(X).T[:, :, None]
    north, east = np.sin((latitude - latitude.T) / 2), np.sin((longitude - longitude.T) / 2)
    share = north**2 + np.cos(latitude) * np.cos(latitude.T) * east**2
    return 2 * 6371.0088 * np.arcsin(np.sqrt(share))


def from_the_mean(points):
    return np.linalg.norm(points - points.mean(axis=0), axis=1)


def on_the_sphere(X):
    latitude, longitude = np.radians(X).T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def euclidean(X, passed=None):
    return X if passed is None else passed, "euclidean", cdist(X, X), from_the_mean(X)


UNIT, JACCARD = WIDE / np.linalg.norm(WIDE, axis=1)[:, None], cdist(BITS, BITS, "jaccard")
CITY = cdist(WIDE, WIDE, "cityblock")
# The data, its metric, all its distances, and what the first pick maximises.
CASES = {
    "wide": euclidean(WIDE),
    "sparse": euclidean(WIDE * (WIDE > 0), sparse.csr_array(WIDE * (WIDE > 0))),
    "points": euclidean(POINTS),
    "float32": euclidean(NARROW.astype(float), NARROW),
    "far from the origin": euclidean(POINTS + 1e9),
    "a grid, full of ties": euclidean(GRID),
    "copies and an outlier": euclidean(np.vstack([np.tile(POINTS[:3], (400, 1)), [1e6, 0, 0]])),
    "cosine": (WIDE, "cosine", cdist(WIDE, WIDE, "cosine"), from_the_mean(UNIT)),
    "tanimoto": (np.packbits(BITS, axis=1), "tanimoto", JACCARD, JACCARD[0]),
    "globe": (PLACES, "haversine", along_the_globe(PLACES), from_the_mean(on_the_sphere(PLACES))),
    "precomputed": (CITY, "precomputed", CITY, CITY[0]),
}


def first_largest(values):
    return int(np.argmax(values >= values.max() * (1 - 1e-12)))


def plain_loop(distances, opening, k, given=(), allows=lambda picks: True, least=0):
    picks, gains = [], []
    while len(picks) < k:
        chosen = [*given, *picks]
        scores = np.where(allows(picks), distances[chosen].min(axis=0) if chosen else opening, -1)
        scores[chosen] = -1
        if scores.max() < (least if chosen else 0):
            break
        picks.append(first_largest(scores))
        gains.append(scores.max())
    return picks, gains


@pytest.fixture(params=["compiled", "array", "files"])
def spread(request, monkeypatch, tmp_path, small_pools):
    """`dg.spread` on each engine, and from a file where its input could be one."""
    monkeypatch.setenv("DPP_GREEDY_ENGINE", request.param.replace("files", "compiled"))

    monkeypatch.setattr("dpp_greedy.greedy.sharded.opening.fits_in_memory", lambda size: False)

    def from_a_file(X, *arguments, **options):
        if sparse.issparse(X):
            pytest.skip("only dense rows are read in blocks")
        np.save(tmp_path / "rows.npy", X)
        result = dg.spread(tmp_path / "rows.npy", *arguments, **options)
        assert result.passes or options["metric"] == "precomputed"
        return result

    return from_a_file if request.param == "files" else dg.spread


@pytest.mark.parametrize(("X", "metric", "distances", "opening"), CASES.values(), ids=CASES)
def test_each_pick_is_the_farthest_row(X, metric, distances, opening, spread):
    result, (picks, gains) = spread(X, 60, metric=metric), plain_loop(distances, opening, 60)
    assert list(result) == picks
    np.testing.assert_allclose(result.gains[1:], gains[1:], rtol=1e-9)
    assert result.value == pytest.approx(min(distances[i, j] for i, j in combinations(picks, 2)))
    assert (result.stop_reason, result.metric) == ("size", metric)


@pytest.mark.parametrize("case", ["wide", "points", "tanimoto"])
def test_limits_bar_rows_and_given_ones_are_kept_away_from(case, spread):
    X, metric, distances, opening = CASES[case]

    def allows(picks):
        has_room = np.bincount(GROUPS[given + picks], minlength=9)[GROUPS] < 4
        return has_room & (COSTS[picks].sum() + COSTS <= 70) & (np.arange(1500) % 3 > 0)

    limits = {"groups": GROUPS, "max_per_group": 4, "costs": COSTS, "budget": 70}
    for given in [], [7, 900]:
        result = spread(X, metric=metric, given=given, exclude=np.arange(0, 1500, 3), **limits)
        assert list(result) == plain_loop(distances, opening, 1500, given, allows)[0]
        assert result.stop_reason == "budget"


@pytest.mark.parametrize(
    ("case", "least"), [("wide", 2.3), ("a grid, full of ties", 3), ("cosine", 0.2), ("globe", 2e3)]
)
def test_it_stops_at_the_least_distance_which_is_itself_allowed(case, least, spread):
    X, metric, distances, opening = CASES[case]
    result = spread(X, metric=metric, min_distance=least)
    assert list(result) == plain_loop(distances, opening, len(X), least=least)[0]
    assert result.stop_reason == "tolerance"
    assert distances[result.indices].min(axis=0).max() < least <= result.value


def test_minimums_are_met_even_past_the_least_distance(spread):
    groups = np.where(np.arange(1500) < 4, "rare", "common")
    for size in {"k": 0.01}, {"min_distance": 2.0}:
        result = spread(POINTS, **size, groups=groups, min_per_group={"rare": 3})
        assert np.count_nonzero(result.indices < 4) == 3
        assert len(result) == 15 or "k" not in size


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "precomputed"])
@pytest.mark.parametrize("options", [{}, {"given": [3]}, {"max_per_group": 2}], ids=str)
def test_no_allowed_set_beats_the_certificate(metric, options, monkeypatch):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array")
    groups, given = np.arange(10) % 3 // 2, options.get("given", [])
    options = options | ({"groups": groups} if "max_per_group" in options else {})
    for seed in range(12):
        X = np.random.default_rng(seed).normal(size=(10, 2))
        # These precomputed distances break the triangle inequality.
        D = cdist(X, X) ** 6 if metric == "precomputed" else cdist(X, X, metric)
        data = D if metric == "precomputed" else X
        result = dg.spread(data, 4, metric=metric, certify=True, **options)
        best = max(
            min(D[pair] for pair in combinations([*given, *items], 2))
            for items in combinations(np.setdiff1d(range(10), given), 4)
            if np.bincount(groups[list(items)]).max() <= options.get("max_per_group", 4)
        )
        assert result.value - 1e-12 <= best <= result.upper_bound + 1e-12
        if metric == "euclidean" and "groups" not in options:
            assert result.upper_bound == 2 * result.value


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "tanimoto"])
@pytest.mark.parametrize(("n", "k"), [(0, 3), (1, 3), (5, 0), (5, 1), (5, 9)])
def test_every_size_is_served_even_by_equal_rows(n, k, metric, engine):
    result = dg.spread(np.ones((n, 2)), k, metric=metric, certify=True)
    assert sorted(result) == list(range(min(n, k)))
    assert result.value == pytest.approx(0, abs=1e-12)


def test_zero_rows_go_last_under_the_cosine(engine):
    assert list(dg.spread([[0, 0], [1, 0.1], [1, 0], [1, 1.0]], 4, metric="cosine")) == [3, 2, 1, 0]


def test_the_date_line_is_no_gap(engine):
    result = dg.spread([[0, 179.9], [0, -179.9], [0, 170]], metric="haversine", min_distance=30)
    assert list(result) == [2, 1]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": None}, TypeError, "k, min_distance or a budget"),
        ({"refine": True}, ValueError, "does not take refine"),
        ({"metric": "manhattan"}, ValueError, "metric must be one of"),
        ({"min_distance": -1}, ValueError, "min_distance must be at least 0"),
        ({"X": [[0, 1], [np.nan, 1]]}, ValueError, "NaN .* row 1"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        dg.spread(**{"X": POINTS, "k": 2} | options)


def test_a_result_carries_the_scales_that_were_given_to_a_frames_columns():
    rows = np.random.default_rng(0).random((200, 2)) * [1, 1000]
    frame = pd.DataFrame(rows, columns=["height", "price"])
    result = dg.spread(frame, 9)
    assert result.length_scale == pytest.approx(rows.std(axis=0))
    scaled = rows / result.length_scale
    assert list(result) == list(dg.spread(scaled, 9))
    nearest = ((scaled[:, None] - scaled[result.indices]) ** 2).sum(axis=2).argmin(axis=1)
    assert dg.coreset_weights(frame, result).tolist() == np.bincount(nearest).tolist()
