import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import submodular as sm
from submodular.core.kernels import CosineKernel
from submodular.objectives.states import Cursor
from tests.reference import KERNEL_NAMES, select_matrix, similarity
from tests.test_submodular import definitions
from tests.test_submodular.definitions import CASE_NAMES, N, cases, plain_greedy


@pytest.mark.parametrize("name", CASE_NAMES)
def test_values_gains_and_declared_properties_match_the_definition_on_every_subset(name):
    f, value = cases()[name]
    f, bits = pickle.loads(pickle.dumps(f)), 1 << np.arange(N)
    table = np.array([value(np.flatnonzero(mask & bits).tolist()) for mask in range(2**N)])
    for mask in range(2**N):
        A, others = np.flatnonzero(mask & bits), np.flatnonzero(~mask & bits)
        others = np.setdiff1d(others, f.reserved)
        assert abs(f(A[::-1]) - table[mask]) < 1e-10
        errors = Cursor(f, 0, A).gains(others) - (table[mask | bits[others]] - table[mask])
        assert (abs(errors) < 1e-10).all()
    for axis in range(N):
        gains = np.diff(table.reshape([2] * N), axis=axis)
        assert not f.monotone or gains.min() > -1e-12
        assert not f.submodular or all(np.diff(gains, axis=a).max() < 1e-12 for a in range(axis))


def test_properties_follow_the_data():
    monotone = {name for name, (f, _) in cases().items() if f.monotone}
    assert {"cut-monotone", "conditional", "information", "regression"} <= monotone
    assert not {"cut-directed", "modular", "sum", "function"} & monotone
    assert cases()["information"][0].submodular
    assert not sm.MutualInformation(cases()["saturated"][0], [0]).submodular


@pytest.mark.parametrize("name", ["facility", "regression", "sum-with-function"])
def test_many_sets_at_once(name):
    f, value = cases()[name]
    masks = np.random.default_rng(0).random((40, N)) < 0.5
    assert f.values(masks) == pytest.approx([value(np.flatnonzero(row)) for row in masks])
    with pytest.raises(ValueError, match="boolean array with 7 columns"):
        f.values([[0, 1]])


@pytest.mark.parametrize("kernel", KERNEL_NAMES)
def test_facility_location_on_every_kernel(kernel):
    X = np.random.default_rng(1).normal(size=(30, 4))
    length_scale = None if kernel in ("cosine", "linear") else 1.5
    value = definitions.facility_location(similarity(X, kernel, length_scale))
    f = sm.FacilityLocation(X, kernel, length_scale=length_scale)
    assert f([3, 9, 20]) == pytest.approx(value([3, 9, 20]))


def test_facility_location_on_a_kernel_object():
    X, quality = np.random.default_rng(1).normal(size=(9, 4)), np.arange(9.0)
    f = sm.FacilityLocation(CosineKernel(X, quality=quality, ridge=0.5))
    assert f.matrix == pytest.approx(select_matrix(X, quality=quality, ridge=0.5))
    with pytest.raises(ValueError, match="kernel does not apply"):
        sm.FacilityLocation(CosineKernel(X), "rbf")


def test_sparse_features_and_neighbours_of_targets():
    X = np.random.default_rng(2).normal(size=(30, 9)).clip(0)
    S = similarity(X)[:20, 20:]
    S[np.sort(S, axis=0)[-4] > S] = 0
    f = sm.FacilityLocation(csr_array(X[:20]), targets=X[20:], n_neighbors=4)
    assert f.matrix.toarray() == pytest.approx(S)


@pytest.mark.parametrize(("kernel", "columns"), [("cosine", 128), ("rbf", 3)])
def test_a_matrix_that_is_mirrored_is_the_whole_kernel(kernel, columns):
    X = np.random.default_rng(7).normal(size=(517, columns))
    length_scale = 1.5 if kernel == "rbf" else None
    matrix = sm.FacilityLocation(X, kernel, length_scale=length_scale).matrix
    np.testing.assert_allclose(matrix, similarity(X, kernel, length_scale), atol=1e-12)


@pytest.mark.parametrize(("n", "d", "dtype"), [(300, 70, np.float64), (703, 200, np.float32)])
def test_equal_rows_tie_exactly_wherever_they_stand(n, d, dtype):
    rng = np.random.default_rng(10)
    X = rng.normal(size=(20, d)).astype(dtype)[np.r_[:20, rng.integers(20, size=n - 20)]]
    for options in {}, {"targets": X[::2]}, {"n_neighbors": 3}:
        f = sm.FacilityLocation(X, **options)
        assert sorted(sm.maximize(f, None, method="greedy")) == list(range(20))
    matrix = sm.GraphCut(X).matrix
    assert (matrix == matrix.T).all()


def test_neighbours_that_tie_go_to_the_lowest_index():
    X = np.random.default_rng(8).integers(4, size=(150, 3))
    S, expected = X @ X.T, np.zeros((150, 150))
    nearest = np.argsort(-S, axis=0, kind="stable")[:5]
    np.put_along_axis(expected, nearest, np.take_along_axis(S, nearest, 0), 0)
    assert (sm.FacilityLocation(X, "linear", n_neighbors=5).matrix.toarray() == expected).all()


def test_a_sum_keeps_an_objective_that_has_terms_of_its_own():
    f = sm.Modular([1, 2])
    f.terms = ["tea", "milk"]
    assert (f + f)([1]) == 4


def test_the_logarithm_is_accurate_at_every_size():
    entries = np.geomspace(1e-300, 1e300, 4001)
    gains = Cursor(sm.FeatureBased(entries[:, None], "log"), 0).gains(np.arange(len(entries)))
    np.testing.assert_allclose(gains, np.log1p(entries), rtol=1e-14)


def test_set_cover_takes_labels_and_matrices_alike():
    weights = {"a": 1, "b": 10, ("c", 1): 100}
    assert sm.SetCover([{"a", "b"}, set(), {"b", ("c", 1)}], weights=weights)([1, 2]) == 110
    assert sm.SetCover(np.array([[2, 0, 0], [1, 0.5, 0]]))([0, 1]) == 2


@pytest.mark.parametrize("compiled", [True, False])
def test_the_manuals_compiled_objective_makes_set_covers_picks(compiled):
    page = (Path(__file__).parents[3] / "docs/set-functions.md").read_text(encoding="utf-8")
    source = page.split("## Writing a compiled objective")[1].split("```")[1]
    names = {"__name__": "recipe", "np": np, "sm": sm}
    exec(source.removeprefix("python").split("assert")[0], names)
    colours = np.random.default_rng(0).integers(25, size=60)
    mine, covers = names["Colours"](colours), np.eye(25)[colours]
    mine.compiled = compiled
    options = {"groups": np.arange(60) // 50, "min_per_group": 4, "given": [3]}
    result = sm.maximize(mine, 10, **options)
    expected = sm.maximize(sm.SetCover(covers), 10, method="greedy", **options)
    assert result.indices.tolist() == expected.indices.tolist()
    assert result.value == expected.value == mine([3, *result]) - mine([3])


def test_constant_and_repeated_columns_gain_nothing():
    rng = np.random.default_rng(3)
    a, b, y = rng.normal(size=(3, 50))
    X = np.column_stack([np.full(50, 0.1), a, a, 3 - 2 * a, b, a + b])
    result = sm.maximize(sm.RegressionR2(X, y), 6, exact_size=True)
    assert len(sm.maximize(sm.RegressionR2(X, y), 6)) == 2
    assert (result.gains[2:] == 0).all()
    assert result.value == pytest.approx(definitions.r_squared(X, y)([1, 4]))


def test_regression_resolves_nearly_equal_columns_in_any_units():
    a, y = np.random.default_rng(4).normal(size=(2, 40))
    X = np.column_stack([1e200 * a, 1e-200 * (a + 1e-7 * y)])
    assert sm.maximize(sm.RegressionR2(X, 1e9 + y), 2).value == pytest.approx(1)


def test_of_equal_columns_the_first_is_chosen():
    for seed in range(10):
        X = np.random.default_rng(seed).normal(size=(300, 8))
        assert sm.maximize(sm.RegressionR2(np.tile(X[:, 1:], 9), X[:, 0]), 7).indices.max() == 6


def test_regression_stops_after_a_perfect_fit():
    X = np.random.default_rng(9).normal(size=(90, 12))
    assert sorted(sm.maximize(sm.RegressionR2(X, X[:, 2] - X[:, 7]), None)) == [2, 7]


def test_regression_with_more_columns_than_rows():
    rng = np.random.default_rng(5)
    X, y = rng.normal(size=(6, 20)), rng.normal(size=6)
    result = sm.maximize(sm.RegressionR2(X, y), 12)
    assert result.indices[:4].tolist() == plain_greedy(definitions.r_squared(X, y), range(20), 4)[0]
    assert result.value == pytest.approx(1)


def test_design_stays_exact_when_observations_are_precise():
    X = np.random.default_rng(6).normal(size=(40, 5))
    result = sm.maximize(sm.AOptimalDesign(X, noise_variance=1e-6), 12)
    variances = [
        np.linalg.inv(np.eye(5) + 1e6 * X[A].T @ X[A]).trace()
        for A in (result.indices[:size] for size in range(5, 13))
    ]
    np.testing.assert_allclose(result.gains[5:], -np.diff(variances), rtol=1e-5)
