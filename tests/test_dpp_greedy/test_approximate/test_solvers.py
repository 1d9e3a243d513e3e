import dataclasses
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

import dpp_greedy as dg
from benchmarks.harness import han_kernel
from dpp_greedy.approximate.first_order import batch_estimates, item_estimates
from dpp_greedy.approximate.reserve import Reserve
from tests.reference import log_det, select_matrix, similarity
from tests.test_dpp_greedy.exactness import clustered
from tests.test_dpp_greedy.test_approximate.cases import (
    PUBLISHED,
    all_four,
    assert_true_gains,
    both,
    both_types,
    by_callback,
    true_gains,
)

X = clustered(0, 300, 12)
QUALITY = np.random.default_rng(1).lognormal(0.8, 0.3, len(X))
RBF = similarity(X, "rbf", 2.0)
L = (RBF + 0.01 * np.eye(len(X))) * np.outer(QUALITY, QUALITY)
KERNELS = {
    "dense": (lambda **options: dg.MatrixKernel(RBF, **options), RBF),
    "sparse": (lambda **options: dg.MatrixKernel(sparse.csr_array(RBF), **options), RBF),
    "callback": (lambda **options: by_callback(RBF, **options), RBF),
    "rbf": (lambda **options: dg.RBFKernel(X, 2.0, **options), RBF),
    "matern": (lambda **options: dg.MaternKernel(X, 2.0, **options), similarity(X, "matern52", 2)),
    "linear": (lambda **options: dg.LinearKernel(X, **options), X @ X.T),
    "cosine": (lambda **options: dg.CosineKernel(sparse.csr_array(X), **options), similarity(X)),
}


@pytest.mark.parametrize("method", PUBLISHED)
@pytest.mark.parametrize("name", KERNELS)
def test_the_published_methods_give_true_gains_on_every_kernel_type(name, method):
    build, K = KERNELS[name]
    result = dg.greedy_map(build(quality=QUALITY, ridge=0.01), 33, method=method, given=[2], rng=0)
    assert len(result) == 33
    assert_true_gains(result, (K + 0.01 * np.eye(len(K))) * np.outer(QUALITY, QUALITY), [2])


@both
@pytest.mark.parametrize("k", [None, 90])
@pytest.mark.parametrize("name", KERNELS)
def test_gains_are_true_on_every_kernel_type(name, k, method):
    build, K = KERNELS[name]
    matrix = (K + 0.01 * np.eye(len(K))) * np.outer(QUALITY, QUALITY)
    result = dg.greedy_map(build(quality=QUALITY, ridge=0.01), k, method=method, rng=0)
    assert_true_gains(result, matrix, max_loss=5)
    if k is None:
        assert result.stop_reason == "no_gain"
        assert result.gains.min() > 0 >= true_gains(matrix, result.indices)[-1].max()
    else:
        assert (len(result), result.stop_reason) == (k, "size")


@pytest.mark.parametrize(("make", "share"), [(dg.Partitioned, 0.99), (dg.Batch, 0.95)])
def test_quality_on_the_papers_kernel(make, share):
    kernel = han_kernel(1000)
    result = dg.greedy_map(kernel, method=make(reserve=300), rng=0)
    assert log_det(kernel, result.indices) >= share * dg.greedy_map(kernel).value


@both
def test_real_embeddings_close_most_of_the_gap_from_random_to_exact(method, real_data):
    embeddings = np.load(real_data / "text" / "clinc150_minilm.npy")[::3].astype(float)
    kernel = dg.CosineKernel(embeddings, ridge=1e-3)
    drawn = np.random.default_rng(0).choice(kernel.n, 200, replace=False)
    floor = np.linalg.slogdet(kernel.block(drawn, drawn))[1]
    gap = dg.greedy_map(kernel, 200).value - floor
    assert dg.greedy_map(kernel, 200, method=method, rng=0).value - floor > 0.85 * gap


@pytest.mark.parametrize("method", ["partitioned", "batch"])
def test_by_default_a_small_job_gets_exact_greedys_picks(method, engine):
    kernel = dg.RBFKernel(X, quality=QUALITY, ridge=0.01)
    assert list(dg.greedy_map(kernel, 40, method=method)) == list(dg.greedy_map(kernel, 40))


@pytest.mark.parametrize(("method", "share"), [("partitioned", 0.92), ("batch", 0.9)])
def test_many_points_keep_most_of_exact_greedys_lead_over_chance(method, share):
    kernel = dg.RBFKernel(np.random.default_rng(0).random((20_000, 3)), 0.2, ridge=1e-3)
    chance = np.linalg.slogdet(kernel.block(*[np.arange(250)] * 2))[1]
    lead = dg.greedy_map(kernel, 250).value - chance
    assert dg.greedy_map(kernel, 250, method=method, rng=0).value - chance >= share * lead


@both_types
def test_no_allowed_loss_gives_exact_greedys_picks(make):
    result = dg.greedy_map(L, 120, method=make(max_loss=0), rng=0)
    assert result.indices.tolist() == dg.greedy_map(L, 120).indices.tolist()


@pytest.mark.parametrize("max_loss", [0.01, 0.3])
@pytest.mark.parametrize(
    "method",
    [dg.Partitioned(leaders=1, reserve=1), dg.Batch(size=3, leaders=4, reserve=4, screened=1)],
)
def test_no_pick_loses_more_than_allowed(method, max_loss):
    result = dg.greedy_map(L, 150, method=dataclasses.replace(method, max_loss=max_loss), rng=0)
    assert_true_gains(result, L, max_loss=max_loss)


@pytest.mark.parametrize("offset", [0, 3e3, 1e7])
@pytest.mark.parametrize("nu", [0.5, 2.5])
def test_rounding_in_the_distances_loses_nothing(offset, nu):
    points = 1e-3 * clustered(1, 400, 4) + offset * (np.arange(400) % 2)[:, None]
    kernel = dg.MaternKernel(points, 1.0, nu, ridge=1e-7, quality=1 + np.arange(400) / 400)
    result = dg.greedy_map(kernel, 12, method=dg.Partitioned(reserve=1, max_loss=0), rng=0)
    assert list(result) == list(dg.greedy_map(kernel, 12))


def test_the_batch_solver_adds_several_picks_a_round(monkeypatch):
    made, admit = [], Reserve.admit
    monkeypatch.setattr(Reserve, "admit", lambda own, new: made.append(own.made) or admit(own, new))
    kernel = dg.MatrixKernel(han_kernel(300), quality=QUALITY)
    dg.greedy_map(kernel, 100, method=dg.Batch(size=8, reserve=30), rng=0)
    assert np.diff(made).max() == 3 * 8
    assert np.diff(made).mean() > 6


@pytest.mark.parametrize(
    "change",
    [
        {"partitions": 2},
        {"leaders": 7},
        {"redeal": 0},
        {"reserve": 30},
        {"max_loss": 0.1},
        {"size": 3},
        {"batches": 7},
        {"screened": 4},
    ],
    ids=str,
)
def test_a_parameter_changes_the_picks(change):
    base = dg.Batch(size=4, leaders=6, reserve=7, screened=1, batches=200, partitions=40)
    kernel = select_matrix(clustered(2, 600, 100) + 0.5)
    picks = [
        dg.greedy_map(kernel, 60, method=method, rng=0).indices.tolist()
        for method in (base, dataclasses.replace(base, **change))
    ]
    assert picks[0] != picks[1]


@pytest.mark.parametrize("rough", [{"cg_steps": 1}, {"cg_tolerance": 0.5}], ids=str)
def test_rougher_solves_loosen_the_bounds(rough):
    def total(**options):
        method, rng = dg.Partitioned(partitions=5, **options), np.random.default_rng(0)
        tiles, items = [(slice(None), L[:40])].__iter__, np.arange(40, len(L))
        return item_estimates(L[:40, :40], tiles, L.diagonal(), items, method, rng)[0].sum()

    assert total(**rough) > total() + 1


def test_more_probes_and_a_higher_degree_sharpen_the_batch_scores():
    K, batches = (
        similarity(X[::8][:20], "rbf", 3.0) + 0.1 * np.eye(20),
        np.arange(20).reshape(2, 10),
    )

    def error(**options):
        scores = batch_estimates(K, batches, dg.Batch(**options), np.random.default_rng(0))
        return abs(scores - [log_det(K, batch) for batch in batches]).max()

    assert error(probes=20_000, degree=60) < 0.1 < error(probes=2, degree=60)
    assert error(probes=20_000, degree=1) > 0.1


@both_types
def test_a_name_means_the_defaults_and_a_seed_fixes_the_picks(make):
    kernel = dg.RBFKernel(clustered(3, 36_000, 5), ridge=1e-3)
    method = pickle.loads(pickle.dumps(make()))
    expected = dg.greedy_map(kernel, 60, method=method, rng=np.random.default_rng(7)).indices
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(
            lambda _: dg.greedy_map(kernel, 60, method=make.__name__.lower(), rng=7), range(4)
        )
    assert all(result.indices.tolist() == expected.tolist() for result in results)


@both
def test_given_and_excluded_items(method):
    given, exclude = list(range(0, 300, 4)), dg.greedy_map(L, 30).indices
    result = dg.greedy_map(L, 60, method=method, given=given, exclude=exclude, rng=0)
    assert len(set(result.indices) - {*given, *exclude}) == 60
    assert_true_gains(result, L, given)


@both
def test_given_items_may_be_dependent(method):
    rows = np.array([[1.0, 0, 0], [2, 0, 0], [0, 0, 0], [1, 3, 0], [5, 0, 1], [1, 1, 0]])
    result = dg.greedy_map(rows @ rows.T, 3, method=method, given=[2, 0, 1])
    assert (result.indices.tolist(), result.stop_reason) == ([3, 4], "rank")
    assert result.gains == pytest.approx(np.log([9, 1]))


@both
def test_group_caps_hold_inside_a_batch_and_count_given_items(method):
    groups = np.arange(len(L)) % 40
    result = dg.greedy_map(L, 200, method=method, groups=groups, max_per_group=2, given=[0], rng=0)
    assert np.bincount(groups[result.indices]).tolist() == [1] + [2] * 39
    assert result.stop_reason == "exhausted"
    assert_true_gains(result, L, [0])


@pytest.mark.parametrize("k", [None, 30])
@all_four
def test_minimums_are_met_even_by_items_that_gain_nothing(method, k):
    groups = np.arange(len(L)) % 10
    matrix = L * np.outer(*[np.where(groups == 3, 0.01, 1)] * 2)
    result = dg.greedy_map(matrix, k, method=method, groups=groups, min_per_group=2, rng=0)
    assert np.bincount(groups[result.indices], minlength=10).min() == 2
    assert_true_gains(result, matrix)


@pytest.mark.parametrize("method", [dg.Batch(), dg.Batch(reserve=20), *PUBLISHED])
def test_shortfalls_are_those_among_the_items_that_were_eligible(method):
    groups, given = np.arange(len(L)) % 20, [4, 9]
    limits = {"given": given, "exclude": [int(QUALITY.argmax())], "groups": groups}
    kernel = dg.MatrixKernel(RBF, quality=QUALITY, ridge=0.01)
    method = dataclasses.replace(method, shortfalls=True)
    result = dg.greedy_map(kernel, 50, method=method, max_per_group=3, rng=0, **limits)
    order, steps = [*given, *result], true_gains(L, [*given, *result])
    steps[:, limits["exclude"]] = -np.inf
    for step in range(50):
        has_room = np.bincount(groups[order[: step + 2]], minlength=20)[groups] < 3
        best = steps[step + 2][has_room].max()
        assert result.shortfalls[step] == pytest.approx(best - result.gains[step], abs=1e-8)
    with pytest.raises(ValueError, match=r"shortfalls.*refine"):
        dg.greedy_map(kernel, 5, method=method, refine=True)


@both
def test_swaps_improve_the_picks_and_the_certificate_bounds_them(method):
    matrix = select_matrix(X, "rbf", 2.0)
    plain = dg.greedy_map(matrix, 40, method=method, rng=0, certify=True)
    refined = dg.greedy_map(matrix, 40, method=method, rng=0, refine=True)
    assert plain.value < refined.value <= plain.upper_bound
    assert_true_gains(refined, matrix)


@both
def test_progress_counts_the_picks(method, capsys):
    dg.greedy_map(L, 35, method=method, progress=True)
    assert "35/35" in capsys.readouterr().err


@both
@pytest.mark.parametrize("form", ["features", "callback"])
def test_no_n_by_k_factor_is_held(method, form):
    times = np.random.default_rng(4).random(20_000)
    kernel = dg.RBFKernel(times[:, None], 1e-3)
    if form == "callback":
        kernel = dg.CallableKernel(times, lambda i: np.minimum(times, times[i]))
    dg.greedy_map(kernel, 25, method=method)
    tracemalloc.start()
    try:
        assert len(dg.greedy_map(kernel, 300, method=method, rng=0)) == 300
        assert tracemalloc.get_traced_memory()[1] < 8 * len(times) * 300 / 2
    finally:
        tracemalloc.stop()


@both
def test_sorted_data_is_covered_from_end_to_end(method):
    points = np.linspace(0, 1, 5000)[:, None]
    matrix = select_matrix(points[::10], "rbf", 0.01)
    result = dg.greedy_map(dg.RBFKernel(points, 0.01, ridge=1e-3), 50, method=method, rng=0)
    assert result.value > dg.greedy_map(matrix, 50).value - 2
