"""Inputs that are larger than the samples, and that a plain sample gets wrong."""

import csv
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from submodular.core.native.compiling import EntryPoint
from submodular.objectives import lagrangian
from tests.test_dpp_greedy.test_api.test_cover import definitions as defined
from tests.test_dpp_greedy.test_api.test_cover.definitions import clusters, cover, kernel_options


def test_every_cluster_gets_one_pick_and_the_value_counts_every_row():
    X, labels = clusters(70_000, count=25, noise=0.15)
    result = cover(X, 25)
    assert result.route == "sampled"
    assert len(set(labels[result.indices])) == 25
    K = defined.cosines(X, result.indices)
    assert result.gains == pytest.approx(defined.gains_in_order(K, range(25)), 1e-7)
    assert result.value == pytest.approx(K.max(axis=0).sum(), 1e-10)


@pytest.mark.parametrize(("noise", "shift"), [(1e-3, 0), (0.4, 20), (0.4, 1e4)])
def test_gains_are_true_where_cosines_differ_only_in_late_digits(noise, shift):
    X = clusters(3000, d=40, noise=noise)[0] + shift
    result = cover(X, 70, route="sampled")
    expected = defined.gains_in_order(defined.cosines(X, result.indices), range(70))
    assert result.gains == pytest.approx(expected, rel=1e-3, abs=1e-10)
    assert result.value == pytest.approx(expected.sum(), 1e-10)


@pytest.mark.parametrize(
    ("columns", "kernel", "options"),
    [
        (40, "cosine", {}),
        (40, "rbf", {"given": [1, 5], "weights": 1 + np.arange(1500) % 3}),
        (12, "cosine", {"costs": 1 + np.arange(1500) % 4, "budget": 40}),
        (2, "rbf", {"groups": np.arange(1500) % 7, "shares": "equal"}),
        (300, "cosine", {}),
        (300, "tanimoto", {}),
    ],
)
def test_a_search_on_arrays_makes_the_same_picks(columns, kernel, options, monkeypatch):
    """Rounded and repeated rows tie often, so that any difference in the arithmetic shows."""
    X = clusters(1500, columns)[0].round(1)[np.random.default_rng(0).zipf(1.1, 1500) % 1500]
    if columns == 300:  # Sparse rows, which are bits to Tanimoto.
        X = sparse.csr_array((np.quantile(X, 0.95) < X) * (X if kernel == "cosine" else 1))
    compiled = cover(X, 25, kernel=kernel, route="sampled", **options)
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array")
    monkeypatch.setattr(EntryPoint, "__call__", None)
    on_arrays = cover(X, 25, kernel=kernel, route="sampled", **options)
    assert on_arrays.indices.tolist() == compiled.indices.tolist()
    assert on_arrays.gains == pytest.approx(compiled.gains)


@pytest.mark.parametrize("k", [20, 400])
def test_gains_on_fingerprints_are_true(k):
    bits = clusters(3000, 300, noise=1)[0] > 2
    bits[7] = False
    result = cover(np.packbits(bits, axis=1), k, kernel="tanimoto", route="sampled")
    K = 1 - cdist(bits[result.indices], bits, "jaccard")
    assert result.gains == pytest.approx(defined.gains_in_order(K, range(k)))
    assert result.value >= 0.98 * cover(bits, k, kernel="tanimoto").value


@pytest.mark.parametrize("unit", [np.int8(1), np.float16(30), 0.3, np.int64(10**9), 0])
def test_gains_on_counts_are_true(unit, engine):
    counts = (2 * clusters(900, 30, noise=1)[0]).clip(0).astype(np.int8) * unit
    result = cover(counts, 20, kernel="tanimoto", route="sampled")
    pairs = counts[result.indices, None].astype(float), counts
    K = np.minimum(*pairs).sum(axis=2) / np.maximum(*pairs).sum(axis=2).clip(1e-9)
    assert result.gains == pytest.approx(defined.gains_in_order(K, range(20)))


def test_large_counts_take_no_more_memory_than_small_ones():
    counts = np.random.default_rng(0).integers(5000, size=(300, 20))
    cover(counts, 5, kernel="tanimoto", route="sampled")  # Compiling takes memory too.
    tracemalloc.start()
    cover(counts, 5, kernel="tanimoto", route="sampled").assign(counts, counts[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_a_few_distinct_rows_among_copies_are_all_found():
    X = np.eye(12)[np.arange(100_000) % 4]
    X[5::12_500] = np.eye(12)[4:]
    assert cover(X, 12).value == 100_000
    assert cover(X, None, costs=np.ones(100_000), budget=20).value == 100_000


@pytest.mark.parametrize("k", [1, 30, 700, 2500])
def test_it_is_as_good_as_exact_greedy_for_any_k(k):
    X = clusters(3000, count=100)[0]
    sampled = cover(X, k, route="sampled")
    assert len(set(sampled.indices)) == k
    assert sampled.value >= 0.999 * cover(X, k).value


@pytest.mark.parametrize("case", ["skewed costs", "one huge group", "long rows", "many given"])
def test_it_is_near_exact_greedy_where_few_rows_are_worth_picking(case):
    X, rng = clusters(5000, count=60)[0], np.random.default_rng(1)
    k, options = 40, {}
    if case == "skewed costs":
        k, options = None, {"costs": rng.lognormal(0, 1.5, 5000), "budget": 1.0}
    elif case == "one huge group":
        options = {"groups": np.maximum(np.arange(5000) - 4900, 0), "max_per_group": 1}
    elif case == "long rows":
        X, options = X * rng.lognormal(0, 1, (5000, 1)), kernel_options("linear")
    else:
        options = {"given": range(30)}
    assert cover(X, k, route="sampled", **options).value >= 0.99 * cover(X, k, **options).value


def test_a_budget_for_more_picks_than_one_stage_is_spent_but_not_overspent():
    X, costs = clusters(3000, count=100)[0], np.random.default_rng(0).integers(1, 9, 3000) / 10
    result = cover(X, None, costs=costs, budget=150, route="sampled")
    assert 149.8 < costs[result.indices].cumsum()[-1] <= 150
    assert result.value >= 0.999 * cover(X, None, costs=costs, budget=150).value


@pytest.mark.parametrize("cheap_rows_are_alike", [False, True])
def test_hundreds_of_cheap_rows_do_not_crowd_out_one_that_takes_the_budget(cheap_rows_are_alike):
    X = np.concatenate([np.arange(1.0, 1001), np.zeros(3000)])[:, None]
    if cheap_rows_are_alike:  # The first cheap pick then has by far the best rate.
        X[:200] = -5
    costs = np.where(X[:, 0] == 0, 900, 1)
    options = {"kernel": "rbf", "length_scale": 0.01, "route": "sampled"}
    assert cover(X, None, costs=costs, budget=900, **options).value == pytest.approx(3000)


def test_refining_leaves_no_swap_among_rows_that_no_pool_holds():
    X = clusters(2500, noise=2)[0]
    picks, K = cover(X, 8, route="sampled", refine=True).indices, defined.clipped(X)
    for place in range(8):
        values = np.maximum(K, K[np.delete(picks, place)].max(axis=0)).sum(axis=1)
        assert values.max() <= defined.value(K, picks) * (1 + 1e-7)


def test_beyond_the_pair_limit_the_bound_is_perfect_coverage(monkeypatch):
    X = clusters(300)[0]
    tight = cover(X, 15, route="sampled", certify=True)
    assert tight.value >= 0.97 * tight.upper_bound
    monkeypatch.setattr(lagrangian, "MOST_PAIRS", 100)
    assert cover(X, 15, route="sampled", certify=True).upper_bound == pytest.approx(300, 1e-3)


def test_sparse_rows_stay_sparse():
    X = sparse.random_array((1200, 250_000), density=2e-4, rng=0, format="csr")
    cover(X[:50], 2, route="sampled")  # Compile first.
    tracemalloc.start()
    try:
        sizes = [len(cover(X, k, route=route)) for k in (100, 1000) for route in defined.ROUTES]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sizes == [100, 100, 1000, 1000]
    assert peak < 150e6


def test_the_small_gaps_between_many_given_sentences_are_found(real_data):
    X, given = np.load(real_data / "text" / "clinc150_minilm.npy")[::3], range(0, 7900, 16)
    exact, sampled = (cover(X, 50, given=given, route=route) for route in defined.ROUTES)
    assert sampled.value >= 0.98 * exact.value


def test_the_nearest_of_300_picks_labels_real_sentences(real_data):
    X = np.load(real_data / "text" / "clinc150_minilm.npy")
    with open(real_data / "text" / "clinc150.csv", newline="", encoding="utf-8") as file:
        labels = np.array([row["label"] for row in csv.DictReader(file)])
    picks, X = cover(X, 300).indices, X.astype(np.float32)
    assert np.mean(labels[picks][(X @ X[picks].T).argmax(axis=1)] == labels) >= 0.78
