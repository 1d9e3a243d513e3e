"""Assignments, weights, targets and quotas, and the kernels that `cover` takes."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import dpp_greedy as dg
import submodular as sm
from tests.test_dpp_greedy.test_api.test_cover import definitions as defined
from tests.test_dpp_greedy.test_api.test_cover.definitions import ROUTES, clusters, cover

both_routes = pytest.mark.parametrize("route", ROUTES)
X, LABELS = clusters(400)
K = defined.clipped(X)


@both_routes
def test_every_row_is_assigned_to_its_most_similar_pick_or_given_row(route):
    result, new = cover(X, 0.02, given=[7], route=route), clusters(50, seed=1)[0]
    items = np.append(result.indices, 7)
    assert len(result) == 8
    assert np.array_equal(result.assignments, items[cdist(X, X[items], "cosine").argmin(axis=1)])
    nearest = items[cdist(new, X[items], "cosine").argmin(axis=1)]
    assert np.array_equal(result.assign(X, new), nearest)
    assert (cover(X, 0, route=route).assignments == -1).all()
    with pytest.raises(ValueError, match="rows must have the 12 columns"):
        result.assign(X, new[:, :3])


@both_routes
def test_a_row_beyond_the_kernels_reach_goes_to_the_nearest_pick(route):
    line = np.append(np.linspace(0, 1, 20), 1e6)[:, None]
    result = dg.cover(line, 2, length_scale=0.2, exclude=[20], route=route)
    assert result.assignments[20] == result.indices.max()


def test_a_weight_of_three_acts_as_three_copies():
    weights = np.random.default_rng(0).integers(1, 4, 400) * (1 + 5 * (LABELS == 2))
    original = np.arange(400).repeat(weights)
    weighted, copied = cover(X, 12, weights=weights), cover(X[original], 12)
    assert weighted.indices.tolist() == original[copied.indices].tolist()
    assert weighted.gains == pytest.approx(copied.gains)


@pytest.mark.parametrize("options", [{}, {"kernel": "matern32"}, {"metric": "haversine"}])
def test_the_default_length_scale_counts_a_weight_as_copies(options, tmp_path):
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(200, 2)) * [1, 30], rng.choice([0, 1, 1, 1, 30], 200)
    expected = dg.cover(rows.repeat(weights, axis=0), 5, **options)
    np.save(tmp_path / "rows.npy", rows)
    assert not np.allclose(dg.cover(rows, 5, **options).length_scale, expected.length_scale)
    for data, unit in (rows, 1), (tmp_path / "rows.npy", 1), (rows, 1e-9), (rows, 1e30):
        result = dg.cover(
            data, 5, weights=weights * unit, exclude=np.where(weights == 0)[0], **options
        )
        assert result.length_scale == pytest.approx(expected.length_scale)
        assert result.value == pytest.approx(expected.value * unit)


def test_weights_count_as_copies_among_precomputed_distances_too():
    weights = np.random.default_rng(0).choice([1, 1, 1, 9], 100)
    original, distances = np.arange(100).repeat(weights), cdist(X[:100], X[:100])
    run = partial(dg.cover, k=5, metric="precomputed")
    result, expected = run(distances, weights=weights), run(distances[original][:, original])
    assert result.length_scale == pytest.approx(expected.length_scale)
    assert result.length_scale != pytest.approx(run(distances).length_scale)
    assert result.indices.tolist() == original[expected.indices].tolist()


def test_one_heavy_row_does_not_change_the_kind_of_kernel():
    rng, weights = np.random.default_rng(0), np.append(1e9, np.ones(49))
    assert dg.cover(rng.normal(size=(50, 64)), 3, weights=weights).kernel == "cosine"
    result = dg.cover(rng.normal(size=(50, 2)), 3, weights=weights)
    assert (result.kernel, result.indices[0], len(result)) == ("rbf", 0, 3)


@both_routes
def test_weights_steer_the_picks_and_the_value(route):
    rows, labels = clusters(1000)
    weights = np.where(labels < 3, 50.0, labels > 9)
    result = cover(rows, 3, weights=weights, route=route, refine=True, certify=True)
    assert sorted(labels[result.indices]) == [0, 1, 2]
    assert result.value == pytest.approx(defined.cosines(rows, result.indices).max(0) @ weights)
    assert result.value <= result.upper_bound <= 1.05 * result.value


@both_routes
def test_targets_are_covered_in_place_of_the_rows(route):
    targets = X[LABELS < 4][::2] + 0.1
    S = np.maximum(1 - cdist(X, targets, "cosine"), 0)
    result = cover(X, 4, targets=targets, route=route)
    assert result.gains == pytest.approx(defined.gains_in_order(S, result.indices))
    assert result.value >= defined.value(S, defined.greedy(S, 4)) * (1 - 1e-6)
    assert np.array_equal(result.assignments, result.indices[S[result.indices].argmax(axis=0)])


@both_routes
def test_picks_far_beyond_the_number_of_targets_stay_on_target(route):
    rows, labels = clusters(3000)
    targets = np.array([rows[labels == label].mean(axis=0) for label in (1, 4, 6)])
    result = cover(rows, 150, targets=targets, exclude=range(0, 3000, 2), route=route)
    assert (len(set(result)), result.stop_reason) == (150, "size")
    assert (result.indices % 2).all()
    assert np.bincount(labels[result.indices])[[1, 4, 6]].min() >= 48


@both_routes
def test_shares_and_minimums_hold_on_long_tails(route):
    rows = clusters(1000)[0]
    groups = np.repeat(np.arange(5), [800, 100, 50, 45, 5])

    def counts(k, **options):
        return np.bincount(groups[cover(rows, k, groups=groups, route=route, **options)]).tolist()

    assert counts(45, shares="equal", refine=True) == [10, 10, 10, 10, 5]
    assert counts(20, shares="proportional")[:3] == [16, 2, 1]
    assert min(counts(25, min_per_group=4)) == 4
    assert counts(None, min_per_group={4: 5}, costs=np.ones(1000), budget=8)[4] == 5
    with pytest.raises(ValueError, match="4"):
        counts(50, min_per_group=6)


def test_kernel_objects_and_precomputed_matrices_give_greedys_picks():
    quality, signed = np.linspace(1, 2, 400), 1 - cdist(X, X, "cosine")
    L = np.outer(quality, quality) * (K + 0.5 * np.eye(400))
    weighted = {"quality": quality, "ridge": 0.5}
    callable_ = dg.CallableKernel(np.ones(400), lambda row: signed[row], **weighted)
    for kernel in dg.CosineKernel(X, **weighted), dg.MatrixKernel(signed, **weighted), callable_:
        assert list(dg.cover(kernel, 6)) == defined.greedy(L, 6)
        with pytest.raises(ValueError, match="route='sampled' needs rows"):
            dg.cover(kernel, 6, route="sampled")
    for matrix in signed, sparse.csr_array(K):
        result = dg.cover(matrix, 6, kernel="precomputed")
        assert list(result) == defined.greedy(K, 6)
        assert np.array_equal(result.assignments, result.indices[K[result.indices].argmax(axis=0)])
    assert list(dg.cover(dg.CosineKernel(X), 6, route="sampled")) == list(
        cover(X, 6, route="sampled")
    )
    with pytest.raises(ValueError, match="length_scale does not apply"):
        dg.cover(dg.RBFKernel(X), 6, length_scale=2)


def test_distances_are_taken_only_as_such():
    distances = cdist(X, X)
    result = dg.cover(distances, 6, metric="precomputed", length_scale=2)
    assert list(result) == defined.greedy(np.exp(-(distances**2) / 8), 6)
    for matrix in distances, -distances:
        with pytest.raises(ValueError, match="metric='precomputed'"):
            dg.cover(matrix, 6, kernel="precomputed")
        with pytest.raises(ValueError, match="metric='precomputed'"):
            sm.FacilityLocation(matrix, "precomputed")


@both_routes
@pytest.mark.parametrize("case", ["tanimoto", "haversine", "a scale for each column"])
def test_further_kernels_come_through_the_interface(route, case):
    rows = clusters(900, d=64 if case == "tanimoto" else 2)[0]
    if case == "tanimoto":
        S = 1 - cdist(rows > 0, rows > 0, "jaccard")
        rows, options = np.packbits(rows > 0, axis=1), {"kernel": "tanimoto"}
    elif case == "haversine":
        rows = np.column_stack([10 * rows[:, 0], (10 * rows[:, 1]) % 360 - 180])
        lat, lon = np.radians(rows).T
        xyz = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
        S = np.exp(-((6371.0088 * cdist(xyz, xyz) / 500) ** 2) / 2)
        options = {"metric": "haversine", "length_scale": 500}
    else:
        S = np.exp(-cdist(rows / [1, 0.1], rows / [1, 0.1], "sqeuclidean") / 2)
        options = {"length_scale": [1, 0.1]}
    result = dg.cover(rows, 15, route=route, **options)
    assert result.gains == pytest.approx(defined.gains_in_order(S, result.indices))
    assert result.value >= 0.99 * defined.value(S, defined.greedy(S, 15))


@both_routes
def test_the_default_suits_measurements_in_any_units(route):
    points = np.random.default_rng(0).normal(size=(1500, 3))
    rows = points * [1, 1e3, 1e-2] + [50, 1e5, 0]
    result = dg.cover(rows, 20, route=route)
    chance = np.mean([cdist(points, points[s::75]).min(axis=1).mean() for s in range(20)])
    assert cdist(points, points[result.indices]).min(axis=1).mean() < 0.9 * chance
    assert (result.kernel, result.length_scale.shape) == ("rbf", (3,))


def test_pages_agree_when_they_pass_the_length_scale():
    whole = dg.cover(X[:, :2], 10)
    page = dg.cover(X[:, :2], 4, given=whole.indices[:6], length_scale=whole.length_scale)
    assert list(page) == list(whole)[6:]


@pytest.mark.parametrize("name", ["glass", "mpg", "penguins"])
def test_picks_from_real_tables_beat_random_ones(real_data, name):
    frame = pd.read_csv(real_data / "tables" / f"{name}.csv")
    frame = frame.drop(columns="name", errors="ignore")
    numbers = frame.select_dtypes("number").drop(columns="Type", errors="ignore")
    points = ((numbers - numbers.mean()) / numbers.std()).fillna(0).to_numpy()
    rng, picks = np.random.default_rng(0), dg.cover(frame, 15).indices
    chance = [cdist(points, rng.choice(points, 15, False)).min(axis=1).mean() for _ in range(50)]
    assert cdist(points, points[picks]).min(axis=1).mean() <= 0.9 * np.mean(chance)
