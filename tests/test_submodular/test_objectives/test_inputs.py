from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import coo_array, csr_array

import submodular as sm
from submodular.core.kernels import MatrixKernel

COUNTS = np.random.default_rng(0).integers(0, 9, size=(12, 12)).astype(np.float64)
WITH_NAN = [[1, 0, 0], [0, 1, np.nan], [0, np.nan, 1]]
BUILDERS = {
    "facility": sm.FacilityLocation,
    "precomputed": lambda X: sm.FacilityLocation(X, "precomputed"),
    "features": sm.FeatureBased,
    "cover": sm.SetCover,
    "probabilistic": sm.ProbabilisticSetCover,
    "saturated": lambda X: sm.SaturatedCoverage(X, "precomputed"),
    "cut": lambda X: sm.GraphCut(X, "precomputed"),
    "regression": lambda X: sm.RegressionR2(X, np.arange(12)),
    "design": sm.AOptimalDesign,
}


def with_repeated_entries(X):
    rows, columns = np.nonzero(X)
    halves = np.tile(X[rows, columns] / 2, 2)
    return coo_array((halves, (np.tile(rows, 2), np.tile(columns, 2))), X.shape)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.float16),
        lambda X: X.astype(np.uint8),
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        with_repeated_entries,
    ],
)
@pytest.mark.parametrize(
    ("name", "engine"),
    [("precomputed", "compiled"), *product(BUILDERS, ["array"])],
    indirect=["engine"],
)
def test_every_layout_gives_the_clean_result(name, convert, engine):
    clean = COUNTS // 6 if name in ("cover", "probabilistic") else COUNTS
    X = clean.copy()
    assert BUILDERS[name](convert(X))([1, 5, 7]) == pytest.approx(BUILDERS[name](clean)([1, 5, 7]))
    assert (clean == X).all()


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("name", ["facility", "features", "saturated", "regression"])
def test_the_units_of_the_data_change_no_pick(name, scale):
    X = np.random.default_rng(2).random((12, 12))
    scaled, plain = (
        sm.maximize(BUILDERS[name](each), 2, method="greedy") for each in (scale * X, X)
    )
    assert list(scaled) == list(plain)


def test_zero_rows_are_chosen_last():
    f = sm.FacilityLocation([[0, 0], [1, 0], [0, 0], [1, 1]])
    assert list(sm.maximize(f, 4, method="greedy", exact_size=True))[2:] == [0, 2]


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_the_first_bad_row_is_named(name, bad, layout, engine):
    X = COUNTS / 10
    X[5, 2] = X[9, 0] = bad
    with pytest.raises(ValueError, match="NaN or infinite value in row 5"):
        BUILDERS[name](layout(X))


@pytest.mark.parametrize("name", BUILDERS)
def test_complex_numbers_are_refused(name):
    with pytest.raises(ValueError, match="real numbers"):
        BUILDERS[name](COUNTS * 1j)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sm.FeatureBased([[1.0], [-1.0]]), "non-negative, but row 1"),
        (lambda: sm.FeatureBased(np.ones((2, 3, 3))), r"images pass X.reshape\(len"),
        (lambda: sm.FeatureBased([[1e308], [1e308]]), "too large"),
        (lambda: sm.FeatureBased(COUNTS, "cube"), "'sqrt', 'log', 'inverse'"),
        (lambda: sm.FeatureBased(COUNTS, weights=[1, 2]), "each of the 12 columns"),
        (lambda: sm.ProbabilisticSetCover([[0.5], [1.5]]), "between 0 and 1, but row 1"),
        (lambda: sm.SetCover([{"a"}], weights={"b": 1}), "weight for every topic"),
        (lambda: sm.SetCover([["a", "b"], ["c"]]), "each as a set"),
        (lambda: sm.FacilityLocation(MatrixKernel(WITH_NAN), n_neighbors=1), "value in row 1"),
        (lambda: sm.SetCover([[0, 1], [2, 3]]), "topics as a set"),
        (lambda: sm.FacilityLocation(COUNTS, "gauss"), "'precomputed'"),
        (lambda: sm.FacilityLocation(COUNTS, "precomputed", n_neighbors=2), "does not apply"),
        (lambda: sm.FacilityLocation(COUNTS, targets=[[1.0]]), "the 12 columns of X"),
        (lambda: sm.SaturatedCoverage(COUNTS, alpha=0.1, caps=1), "not both"),
        (lambda: sm.GraphCut(COUNTS[:3], "precomputed"), "square"),
        (lambda: sm.RegressionR2(COUNTS, np.ones(12)), "y is constant"),
        (lambda: sm.RegressionR2(COUNTS, [1, 2]), "each of the 12 rows"),
        (lambda: sm.AOptimalDesign(1e9 * COUNTS), "lower prior_variance"),
        (lambda: sm.Modular([1, np.nan]), "row 1"),
        (lambda: sm.Modular([1]) + sm.Modular([1, 2]), "1 and 2 items"),
        (lambda: sm.maximize(sm.FeatureBased([[1, 1]], weights=[1e308] * 2), 1), "overflows"),
        (lambda: sm.maximize(1e300 * sm.FeatureBased([[1]], weights=[1e300]), 1), "overflows"),
        (lambda: -1 * sm.Modular([1]), "must be positive"),
        (lambda: sm.Modular([1])([1]), "out of range"),
    ],
)
def test_bad_arguments_name_their_cause(build, message, engine):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_matrix_that_cannot_fit_is_refused_with_the_alternatives():
    with pytest.raises(MemoryError, match=r"8,000\.0 GB.*n_neighbors"):
        sm.FacilityLocation(np.ones((10**6, 1)))


def test_a_copy_or_a_state_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"8,000\.0 GB.*by rows"):
        sm.GraphCut(np.broadcast_to(1.0, (10**6, 10**6)), "precomputed")
    with pytest.raises(MemoryError, match="drop the empty ones"):
        sm.FeatureBased(csr_array((3, 2**40)))


def test_a_numpy_scalar_multiplies():
    assert (np.float64(0.5) * sm.Modular([4.0]))([0, 0]) == 2


def test_float32_far_from_the_origin_keeps_its_distances(engine):
    X = (np.random.default_rng(1).normal(size=(20, 2)) + 1e4).astype(np.float32)
    narrow, wide = sm.FacilityLocation(X, "rbf"), sm.FacilityLocation(X.astype(float), "rbf")
    np.testing.assert_allclose(narrow.matrix, wide.matrix, atol=1e-7)


@pytest.mark.parametrize("failure", [lambda: 1 / 0, lambda: np.nan, lambda: None, lambda: [1, 2]])
@pytest.mark.parametrize("method", ["auto", "stochastic", "pareto", "two_round"])
def test_a_failing_function_stops_the_run_and_names_the_subset(failure, method):
    f = sm.SetFunction(lambda A: failure() if A.tolist() == [2, 3] else A.sum(), 4)
    with pytest.raises(sm.SetFunctionError, match=r"subset \[2, 3\]") as caught:
        sm.maximize(f, 2, method=method, rng=0)
    assert caught.value.subset == [2, 3]
