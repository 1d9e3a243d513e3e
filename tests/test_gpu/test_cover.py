from itertools import combinations

import numpy as np
import pytest
from scipy import sparse

import dpp_greedy as dg
from dpp_greedy.cli import main
from submodular.core.kernels.choosing import build_kernel
from submodular.facility import search
from submodular.facility.comparing import Comparer
from submodular.facility.gpu.screening import GpuScreen
from submodular.facility.space import Space
from tests.reference import KERNEL_NAMES
from tests.test_dpp_greedy.test_api.test_cover import definitions as defined
from tests.test_dpp_greedy.test_api.test_cover.definitions import (
    ROUTES,
    clusters,
    cover,
    kernel_options,
)

both_routes = pytest.mark.parametrize("route", ROUTES)
X = clusters(240)[0]


@pytest.mark.parametrize("kernel", KERNEL_NAMES)
def test_every_kernel_gives_greedys_picks_or_as_good_ones_and_the_true_gains(cp, kernel):
    options = kernel_options(kernel)
    K = defined.clipped(rows := X[:70], **options)
    exact = cover(cp.asarray(rows), 8, given=[3], **options)
    sampled = cover(rows, 8, given=[3], route="sampled", device="cuda", **options)
    assert (exact.route, sampled.route) == ("exact", "sampled")
    assert exact.indices.tolist() == defined.greedy(K, 8, [3])
    assert sampled.value >= exact.value * (1 - 1e-6)
    for result in exact, sampled:
        assert result.gains == pytest.approx(defined.gains_in_order(K, result.indices, [3]), 1e-8)


@pytest.mark.parametrize(("kernel", "offset"), [("cosine", 0), ("linear", 30), ("rbf", 1e5)])
def test_the_float32_screen_loses_no_pair_that_float64_finds(cp, kernel, offset):
    rng = np.random.default_rng(0)
    # Near-copies, which float32 cannot put in order.
    rows = offset + X[rng.integers(30, size=150)] + 1e-6 * rng.normal(size=(150, X.shape[1]))
    there, here = (Space.of(build_kernel(each, kernel)) for each in (cp.asarray(rows), rows))
    assert isinstance(there.comparer, GpuScreen)
    results, bars = [], None
    for space, comparer in (here, Comparer(here.similarity)), (there, there.comparer):
        sides = space.part(np.arange(40)), space.part(np.arange(40, 150))
        links = comparer.closest(*sides, 9)
        bars = links.values[:, 7:].mean(axis=1) if bars is None else bars
        results.append([links, comparer.records(*sides, True), comparer.above(*sides, bars)])
    (exact_links, *exact), (links, *screened) = results
    np.testing.assert_allclose(links.values, exact_links.values, 1e-5, 1e-4)
    for ours, theirs in zip(screened, exact, strict=True):
        np.testing.assert_array_equal(ours[:2], theirs[:2])
        np.testing.assert_allclose(ours.closeness, theirs.closeness, 1e-12)


def test_exact_ties_go_to_the_lowest_index(cp):
    rows = np.random.default_rng(0).normal(size=(60, 12)).astype(np.float16)
    for device in None, "cpu":
        picks = cover(cp.asarray(rows), 50, device=device).indices
        assert picks.tolist() == defined.greedy(defined.clipped(rows), 50)


@both_routes
def test_constraints_refine_and_certify_together(cp, route):
    rows, (options, allows) = X[:80], defined.random_constraints(80, 1)
    result = cover(cp.asarray(rows), 4, route=route, refine=True, certify=True, **options)
    picks, K, held = result.indices.tolist(), defined.clipped(rows), options["given"]
    assert allows(picks)
    assert result.gains == pytest.approx(defined.gains_in_order(K, picks, held))
    for kept in combinations(picks, 3):
        values = np.maximum(K, K[[*held, *kept]].max(axis=0)).sum(axis=1)
        better = np.flatnonzero(values > defined.value(K, [*held, *picks]) * 1.000001)
        assert not any(allows([*kept, item]) for item in better)
    host = cover(rows, 4, route=route, refine=True, certify=True, **options)
    assert result.upper_bound == pytest.approx(host.upper_bound, abs=0.01)  # Its float32 margin.


@pytest.mark.parametrize("kernel", ["cosine", "rbf"])
def test_samples_and_cells_find_every_cluster(cp, kernel, monkeypatch):
    small = {
        "_FEWEST_IN_POOL": 30,
        "_FULL_POOL": 30,
        "_ROWS_PER_CELL": 10,
        "_EFFORT": 2,
    }
    for name, value in small.items():
        monkeypatch.setattr(search, name, value)
    (rows, labels), options = clusters(400, noise=0.1), kernel_options(kernel)
    result = cover(cp.asarray(rows), 15, route="sampled", **options)
    assert len(set(labels[result.indices])) == 15
    assert np.array_equal(labels[result.assignments], labels)
    assert result.value == pytest.approx(defined.value(defined.clipped(rows, **options), result))


@both_routes
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_the_scale_of_the_data_changes_only_the_unit(cp, route, scale):
    usual, scaled = (
        cover(cp.asarray(X[:50] * s), 3, kernel="linear", route=route) for s in (1, scale)
    )
    assert scaled.indices.tolist() == usual.indices.tolist()
    assert scaled.value / scale**2 == pytest.approx(usual.value)


@both_routes
def test_few_rows_and_no_picks(cp, route):
    for n, k, size in (0, 2, 0), (5, 0, 0), (1, 2, 1), (5, 9, 5):
        assert len(cover(cp.asarray(X[:n]), k, kernel="rbf", route=route)) == size
    assert cover(cp.zeros((4, 2)), None, costs=np.ones(4), budget=2, route=route).value == 0


def test_rows_that_do_not_fit_stream_and_give_the_same_result(card, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_MOST_LINKS", 16)  # Simulated threads are slow to rank.
    rows = clusters(400, d=60)[0]
    for place, part in enumerate(np.split(rows, [150])):
        np.save(tmp_path / f"{place}.npy", part)
    held = cover(rows, 5, route="sampled", device="cuda")
    card.free_bytes = rows.nbytes - 1
    for data in rows, tmp_path:
        streamed = cover(data, 5, device="cuda")
        assert (streamed.route, streamed.indices.tolist()) == ("sampled", held.indices.tolist())
        assert streamed.value == pytest.approx(defined.value(defined.clipped(rows), held.indices))
    with pytest.raises(MemoryError, match=r"400 × 400 .* GPU memory.*route='sampled'"):
        cover(rows, 5, route="exact", device="cuda")


def test_bad_rows_are_named_and_sparse_ones_refused(cp, tmp_path):
    np.save(tmp_path / "a.npy", X)
    np.save(tmp_path / "b.npy", X * np.nan)
    with pytest.raises(ValueError, match=r"NaN .* row 240.*b\.npy"):
        cover(tmp_path, 3, device="cuda")
    with pytest.raises(ValueError, match="must be 2-D"):
        cover(cp.asarray(X[0]), 3)
    with pytest.raises(RuntimeError, match="a sparse X has no GPU path"):
        cover(sparse.csr_array(X), 3, device="cuda")
    with pytest.raises(RuntimeError, match="no GPU path"):
        dg.coreset_weights(cp.asarray(X), [3])


def test_the_command_takes_the_device(card, tmp_path, capsys):
    np.save(path := tmp_path / "rows.npy", X[:50])
    assert main(["cover", str(path), "-k", "3", "--kernel", "cosine", "--device", "cuda"]) == 0
    picks = [int(line.split(",")[0]) for line in capsys.readouterr().out.split()[1:]]
    assert picks == defined.greedy(defined.clipped(X[:50]), 3)
    assert card.waits


def test_weights_shape_the_default_length_scale_as_on_the_host(cp):
    rows, weights = X[:, :3].copy(), 1 + 20 * (X[:, 0] > 0)
    result = dg.cover(cp.asarray(rows), 4, weights=weights)
    assert result.length_scale == pytest.approx(dg.cover(rows.repeat(weights, 0), 4).length_scale)


@both_routes
def test_weighted_targets_are_covered_as_on_the_host(cp, route):
    options = {"weights": np.arange(30) % 3, "kernel": "rbf", "length_scale": 4.0, "route": route}
    there = cover(cp.asarray(X[:50]), 4, targets=cp.asarray(X[50:80]), **options)
    here = cover(X[:50], 4, targets=X[50:80], **options | {"route": "exact"})
    assert there.value == pytest.approx(here.value, rel=1e-9 if route == "exact" else 0.02)
