"""Bad arguments and awkward containers, at every entry point."""

import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import dpp_greedy as dg
from tests.reference import select_matrix
from tests.test_dpp_greedy.exactness import (
    assert_greedy,
    by_cosine,
    clustered,
)

pytestmark = pytest.mark.usefixtures("engine")
ENTRY_POINTS = {
    "select": dg.select,
    "cosine": by_cosine,
    "rbf": lambda X, k, **options: dg.select(X, k, kernel="rbf", **options),
    "greedy_map": lambda X, k, **options: dg.greedy_map(
        dg.CosineKernel(X, ridge=1e-3), k, **options
    ),
    "rerank": lambda X, k, **options: dg.rerank(X, np.arange(len(X)), k, **options),
    "top_k": lambda X, k, **options: dg.rerank(X, np.arange(len(X)), k, diversity=0, **options),
    "window": lambda X, k, **options: dg.rerank(X, np.arange(len(X)), k, window=2, **options),
    "many": lambda X, k, **options: dg.rerank_many([X], [np.arange(len(X))], k, **options)[0],
}
everywhere = pytest.mark.parametrize("choose", ENTRY_POINTS.values(), ids=ENTRY_POINTS)


@everywhere
@pytest.mark.parametrize(("n", "k"), [(5, 9), (5, 5), (5, 0), (0, 3), (0, 0), (1, 1), (1, 10**30)])
def test_edge_sizes_give_as_many_as_there_are(choose, n, k):
    result = choose(clustered(0, n, 3), k)
    assert len(set(result.indices.tolist()) & set(range(n))) == len(result.gains) == min(n, k)
    assert (result.indices.dtype, result.gains.dtype) == (np.int64, np.float64)
    assert result.stop_reason == ("size" if k <= n else "exhausted")
    assert result.upper_bound is None


@everywhere
@pytest.mark.parametrize("k", [-1, 2.5, True, "3"])
def test_k_must_be_a_count(choose, k):
    with pytest.raises((TypeError, ValueError), match="k must be"):
        choose(np.eye(3), k)


@everywhere
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("n", [20, 3000])
def test_the_first_row_that_is_not_finite_is_named(choose, value, n):
    X = clustered(1, n, 40)
    X[[17, 19], 2] = value
    with pytest.raises(ValueError, match=r"(X|embeddings) has a NaN or infinite value in row 17"):
        choose(X, 1)


@everywhere
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.eye(3, dtype=complex), "complex"),
        (np.ones(3), "must be 2-D"),
        (np.ones((3, 0)), "at least one column"),
        ([[1, 2], [3]], "rectangular"),
        ([["1", "2"]], "text"),
        ([[1, 2], [3, None]], "row 1"),
        (pd.DataFrame({"a": [1.0, 2.0], "b": pd.array([1, None], "Int64")}), "row 1"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 4), "masked value in row 1"),
    ],
)
def test_data_that_is_no_table_of_real_numbers_is_refused(choose, X, message):
    with pytest.raises(ValueError, match=message):
        choose(X, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "gaussian"}, "kernel must be one of 'auto', 'cosine'"),
        ({"kernal": "rbf"}, "kernal"),
        ({"kernel": "cosine", "length_scale": 2}, "length_scale applies to"),
        ({"kernel": "rbf", "length_scale": 0}, "length_scale must be positive"),
        ({"ridge": -1}, "ridge must be"),
        ({"ridge": np.nan}, "ridge must be finite"),
        ({"quality": [1, 2]}, "quality must have one value for each of the 3"),
        ({"quality": [1, np.nan, 1]}, "quality .* row 1"),
        ({"quality": [1, 1, -1]}, "quality .* row 2"),
        ({"given": [3]}, "given holds index 3"),
        ({"exclude": [-1]}, "exclude holds index -1"),
        ({"exclude": [True, False, True]}, "flatnonzero"),
        ({"given": [0.5]}, "given must hold integer"),
        ({"progress": "yes"}, "progress must be"),
        ({"refine": "no"}, "refine must be"),
        ({"device": "tpu"}, "device must be one of"),
        ({"groups": [0, 1, 2]}, "passed together"),
        ({"groups": [0, None, 2], "max_per_group": 1}, "missing label in row 1"),
        ({"costs": [1, 1, 1], "budget": 2, "ridge": 0}, "budget needs ridge"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dg.select(np.eye(3), 2, **options)


def test_an_unknown_method_lists_the_choices():
    with pytest.raises(ValueError, match="method must be one of 'exact'"):
        dg.greedy_map(np.eye(2), method="fast")


@everywhere
def test_asking_for_a_gpu_never_falls_back(choose, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match="cuda"):
        choose(np.eye(3), 1, device="cuda")


def unsorted_with_duplicates(X):
    rows, columns = np.nonzero(X[:, ::-1])
    halves = X[:, ::-1][rows, columns].repeat(2) / 2
    starts = 2 * np.searchsorted(rows, np.arange(len(X) + 1))
    return sparse.csr_matrix((halves, (X.shape[1] - 1 - columns).repeat(2), starts), X.shape)


def snapshot(data):
    return pickle.dumps(data if sparse.issparse(data) else np.asarray(data).tolist())


def frozen(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda X: X.repeat(2, axis=1)[:, ::2],
        frozen,
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.float16),
        lambda X: X.astype(np.uint16),
        lambda X: X.astype(np.longdouble),
        lambda X: X.astype(int).tolist(),
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype({0: "Int64"}),
        lambda X: pd.Series(list(X)),
        lambda X: pl.DataFrame(X, orient="row"),
        sparse.coo_matrix,
        sparse.csc_array,
        sparse.lil_array,
        sparse.dok_array,
        sparse.bsr_array,
        unsorted_with_duplicates,
    ],
)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_every_container_gives_the_picks_of_its_values(convert, kernel):
    X = np.random.default_rng(2).integers(0, 9, (60, 7)).astype(float)
    data = convert(X)
    before = snapshot(data)
    result = dg.select(data, 12, kernel=kernel)
    assert result.indices.tolist() == dg.select(X, 12, kernel=kernel).indices.tolist()
    assert snapshot(data) == before


def test_booleans_count_as_zero_and_one():
    X = np.random.default_rng(3).random((60, 25)) < 0.4
    assert_greedy(by_cosine(X, 12), select_matrix(X))


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    X = torch.randn(50, 6, generator=torch.Generator().manual_seed(0), requires_grad=True)
    for tensor in X, X.bfloat16():
        assert_greedy(by_cosine(tensor, 8), select_matrix(tensor.detach().double().numpy()))
