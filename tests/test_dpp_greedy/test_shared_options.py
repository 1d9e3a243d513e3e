"""Every function that takes the constraints reads them the same way, and honours them."""

import numpy as np
import pandas as pd
import pytest

import dpp_greedy as dg
import submodular as sm

N = 40
X = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 48)))
# The last three rows are the least attractive to every objective: short, and near the mean.
X.iloc[-3:] = 0.01 * (X.iloc[-3:] + 30 * X.iloc[0])
RARE = np.arange(N) >= N - 3


def from_a_file(verb):
    def call(data, k, folder, **options):
        np.save(folder / "X.npy", data.to_numpy())
        return verb(folder / "X.npy", k, **options)

    return call


def in_memory(verb):
    return lambda data, k, folder, **options: verb(data, k, **options)


def gram(data):
    return data @ data.T + np.eye(len(data))


CALLS = {
    "select": in_memory(dg.select),
    "spread": in_memory(dg.spread),
    "cover": in_memory(dg.cover),
    "cover, sampled": in_memory(lambda *a, **o: dg.cover(*a, route="sampled", **o)),
    "rerank": in_memory(lambda X, k, **o: dg.rerank(X, -np.arange(N), k, **o)),
    "mmr": in_memory(lambda X, k, **o: dg.rerank(X, -np.arange(N), k, method="mmr", **o)),
    "greedy_map": in_memory(lambda X, k, **o: dg.greedy_map(gram(X), k, **o)),
    "partitioned": in_memory(
        lambda X, k, **o: dg.greedy_map(gram(X), k, method="partitioned", **o)
    ),
    "batch": in_memory(lambda X, k, **o: dg.greedy_map(gram(X), k, method="batch", **o)),
    "facility location": in_memory(lambda X, k, **o: sm.maximize(sm.FacilityLocation(X), k, **o)),
    "features": in_memory(lambda X, k, **o: sm.maximize(sm.FeatureBased(X**2), k, **o)),
    "LogDet": in_memory(lambda X, k, **o: sm.maximize(dg.LogDet(gram(X)), k, **o)),
    "select, file": from_a_file(dg.select),
    "spread, file": from_a_file(dg.spread),
    "cover, file": from_a_file(dg.cover),
}


@pytest.fixture(params=CALLS)
def call(request, tmp_path):
    def run(k, data=X, **options):
        return CALLS[request.param](data, k, tmp_path, **options)

    run.takes_budgets = request.param not in ("partitioned", "batch")
    run.sees_labels = "file" not in request.param
    return run


def test_minimums_count_given_items_and_skip_excluded_ones(call, engine):
    result = call(6, groups=RARE, min_per_group={True: 2}, given=[N - 1], exclude=[N - 2])
    assert (len(result), {*result} & {N - 3, N - 2, N - 1}) == (6, {N - 3})
    with pytest.raises(ValueError, match="min_per_group cannot be met for group True"):
        call(6, groups=RARE, min_per_group=3, exclude=[N - 2])


def test_money_is_set_aside_for_a_minimum(call, engine):
    options = {
        "groups": RARE,
        "min_per_group": 2,
        "costs": np.r_[[1] * (N - 3), 9, 4, 3],
        "budget": 10,
    }
    if not call.takes_budgets:
        with pytest.raises(ValueError, match="budget"):
            call(8, **options)
        return
    result = call(8, **options)
    assert (len(result), result.stop_reason) == (5, "budget")
    assert {N - 2, N - 1} < {*result}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_three_tenths_fit_three_times(call, dtype, engine):
    for budget, count in [(0.3, 3), (dtype(0.3), 3), (0.299999, 2)] * call.takes_budgets:
        result = call(9, costs=np.full(N, 0.1, dtype), budget=budget)
        assert (len(result), result.stop_reason) == (count, "budget")


def test_a_cap_finds_its_date(call):
    days = np.datetime64("2024-01-01") + RARE.astype(int)
    assert {*call(3, groups=days, max_per_group={np.unique(days)[0]: 0})} == {N - 3, N - 2, N - 1}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"groups": ["a"] * N, "max_per_group": {"A": 1}}, ValueError, "keys like 'A'"),
        ({"exclude": RARE.astype(int)}, TypeError, "flatnonzero"),
        ({"groups": np.ma.array(RARE, mask=RARE), "max_per_group": 1}, ValueError, "masked"),
    ],
)
def test_an_option_that_would_be_misread_is_refused(call, options, error, message):
    with pytest.raises(error, match=message):
        call(3, **options)


def test_series_must_be_aligned(call):
    ones, shuffled = pd.Series(np.ones(N)), X.iloc[::-1]
    with pytest.raises(ValueError, match="align them"):
        call(3, groups=ones[::-1], max_per_group=5, costs=ones, budget=5)
    if call.sees_labels:
        with pytest.raises(ValueError, match=r"align them with groups\.loc"):
            call(3, shuffled, groups=ones, max_per_group=5)
        assert len(call(3, shuffled, groups=ones.loc[shuffled.index], max_per_group=5)) == 3
