import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array

import submodular as sm
from tests.test_submodular.definitions import feature_based, is_allowed

X = np.random.default_rng(0).random((10_000, 30)) ** 12


def stream(rows, size, objective=sm.FeatureBased, k=10, **options):
    sieve = sm.SieveStreaming(objective, k, **options)
    for start in range(0, rows.shape[0], size):
        sieve.update(rows[start : start + size])
    return sieve


def test_rows_and_global_indices_come_out_close_to_greedy():
    result = stream(X, 700).result()
    assert (result.rows == X[result.indices]).all()
    assert (len(result), result.stop_reason) == (10, "size")
    assert result.value == pytest.approx(feature_based(X)(result.indices))
    assert result.value > 0.9 * sm.maximize(sm.FeatureBased(X), 10).value


def test_a_short_stream_has_the_same_picks_on_arrays(monkeypatch):
    compiled = stream(X[:200], 70).result()
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array")
    assert list(stream(X[:200], 70).result()) == list(compiled)


def test_the_sieves_keep_what_the_best_single_rows_lack():
    rows = np.zeros((9000, 10))
    rows[:, 0] = 2
    rows[500::1000] = np.eye(10)[1:]
    assert stream(rows, 1000).result().value == pytest.approx(9 + 2**0.5)


def test_batching_and_interim_results_change_nothing():
    sieve, buffer = sm.SieveStreaming(sm.FeatureBased, 10), np.empty((2500, 30))
    for batch in np.split(X, 4):
        buffer[:] = batch
        sieve.update(buffer).result()
        sieve = pickle.loads(pickle.dumps(sieve))
    assert sieve.result().indices.tolist() == stream(X, len(X)).result().indices.tolist()


def test_memory_stays_bounded():
    assert len(pickle.dumps(stream(X[:8192], 1024))) < X[:400].nbytes


def test_sparse_rows_with_every_constraint():
    index = np.arange(len(X))
    groups, costs = index % 6, 1 + index % 5
    options = {"given": [0, 5000], "exclude": index[1::2], "max_per_group": 3, "budget": 12}
    sieve = sm.SieveStreaming(sm.FeatureBased, 10, **options)
    for part in np.split(index, 5):
        sieve.update(csr_array(X[part]), groups=groups[part], costs=costs[part])
    result, value = sieve.result(), feature_based(X)
    assert len(result) > 3
    assert is_allowed(result.indices, 10, groups=groups, costs=costs, **options)
    assert result.value == pytest.approx(value([0, 5000, *result.indices]) - value([0, 5000]))
    assert (result.rows.toarray() == X[result.indices]).all()


def test_facility_location_needs_fixed_targets():
    result = stream(X[:900], 400, lambda rows: sm.FacilityLocation(rows, targets=X[:50])).result()
    assert result.value == pytest.approx(
        sm.FacilityLocation(X[:900], targets=X[:50])(result.indices)
    )
    with pytest.raises(ValueError, match="depends on the other rows"):
        stream(X[:100], 50, sm.FacilityLocation).result()


@pytest.mark.parametrize("bad", [-X[:5], -X, np.full((2, 30), np.nan), X[:5, :3]])
def test_a_refused_batch_leaves_the_stream_as_it_was(bad):
    sieve = stream(X[:50], 50)
    with pytest.raises(ValueError, match=r"row|columns"):
        sieve.update(bad)
    assert sieve.update(X[50:99]).result().value == stream(X[:99], 99).result().value


def test_an_objective_with_negative_gains_and_an_exact_size_is_refused():
    def log_like(rows):
        return sm.SetFunction(lambda A: -len(A), len(rows), submodular=True, exact_size=True)

    with pytest.raises(ValueError, match="ridge=1"):
        stream(X[:9], 9, log_like).result()


def test_a_bad_row_is_named_by_its_place_in_the_batch():
    bad = X.copy()
    bad[6000, 0] = -1
    with pytest.raises(ValueError, match="row 6000 "):
        stream(X[:50], 50).update(bad)


@pytest.mark.parametrize(("n", "k"), [(0, 3), (2, 3), (5, 0)])
def test_edge_sizes(n, k):
    assert len(stream(np.zeros((n, 2)), 1, k=k).result()) == min(n, k)


@pytest.mark.parametrize("rows_after", [0, 1])
def test_a_given_row_that_comes_late_still_counts_toward_its_cap(rows_after):
    rows, groups = np.zeros((4097 + rows_after, 3)), np.ones(4097 + rows_after, int)
    rows[0, 0], rows[1, 1], rows[4097:, 2] = 100, 1, 36
    groups[[0, 4096]] = 0
    sieve = sm.SieveStreaming(sm.FeatureBased, 1, given=[4096], max_per_group=1)
    result = sieve.update(rows, groups=groups).result()
    assert result.indices.tolist() == [4097 if rows_after else 1]


def test_one_strong_group_does_not_crowd_out_the_others():
    groups = np.arange(4096) % 8
    rows = X[:4096] * np.where(groups == 0, 1e6, 1)[:, None]
    sieve = sm.SieveStreaming(sm.FeatureBased, 5, max_per_group=1)
    result = sieve.update(rows, groups=groups).result()
    assert (len(set(groups[result.indices])), result.stop_reason) == (5, "size")


@pytest.mark.parametrize(("k", "reason"), [(0, "size"), (3, "budget")])
def test_a_whole_chunk_from_which_nothing_can_be_chosen(k, reason):
    sieve = sm.SieveStreaming(sm.FeatureBased, k, budget=1)
    result = sieve.update(X[:4096], costs=np.full(4096, 2)).result()
    assert (len(result), result.stop_reason) == (0, reason)


def test_a_huge_k_allocates_only_for_the_rows_that_came():
    assert len(stream(X[:5], 5, k=10**12).result()) == 5


@pytest.mark.parametrize("budget", [None, 12])
def test_minimums_are_met_by_rows_that_no_sieve_wants(budget):
    X = np.random.default_rng(0).random((9000, 4))
    groups, costs = np.full(9000, "common"), np.ones(9000)
    rare = [5, 6, 7, 5000]
    X[rare], groups[rare], costs[rare] = [[4e-9], [1e-9], [2e-9], [3e-9]], "rare", [50, 1, 50, 1]
    limits = {"min_per_group": {"rare": 2}, "max_per_group": {"rare": 2}, "budget": budget}
    sieve = sm.SieveStreaming(sm.FeatureBased, 5, **limits)
    for rows in np.split(np.arange(9000), 9):
        sieve.update(X[rows], groups=groups[rows], costs=budget and costs[rows])
    result = sieve.result()
    assert len(result) == 5
    assert {*result} & {*rare} == ({6, 5000} if budget else {5, 5000})


@pytest.mark.parametrize("name", ["max_per_group", "min_per_group"])
def test_a_label_that_never_came_is_reported_at_the_end(name):
    sieve = sm.SieveStreaming(sm.FeatureBased, 2, **{name: {"cta": 1}})
    sieve.update(np.eye(2), groups=["cat", "dog"])
    with pytest.raises(ValueError, match=f"{name}.*'cta'"):
        sieve.result()
