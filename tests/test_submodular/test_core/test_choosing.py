"""The kernel that a call gets by default, and the options that name others."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform

from submodular.core.kernels import MatrixKernel, RBFKernel
from submodular.core.kernels.blocks import stored_rows
from submodular.core.kernels.checks import refuse_distances
from submodular.core.kernels.choosing import build_kernel

RNG = np.random.default_rng(0)
N = 600


def normal(d):
    return RNG.normal(size=(N, d))


def unit(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


EMBEDDINGS = {
    "unit length": unit(normal(16)).astype(np.float16),
    "one length": 1e9 * unit(normal(16)),
    "any length": normal(64) * RNG.lognormal(0, 2, (N, 1)),
    "aligned, of any length": (2 + normal(384)) * RNG.lognormal(0, 1, (N, 1)),
    "tight clusters": normal(64)[RNG.integers(4, size=N)] + 0.05 * normal(64),
    "one rogue dimension": 0.3 * normal(768) - 9 * (np.arange(768) == 5),
    "principal components": normal(50) / np.sqrt(np.arange(1, 51)),
    "pixels": (RNG.integers(256, size=(N, 784)) * (RNG.random((N, 784)) < np.linspace(0, 1, 784))),
    "word counts": RNG.poisson(0.5 / np.arange(1, 301), (N, 300)),
    "bits": RNG.random((N, 128)) < 0.1,
    "tiny values": 1e-170 * normal(40),
    "sparse": sparse.csr_array(normal(3)),
}
TABLES = {
    "plane": RNG.random((N, 2)),
    "directions": unit(normal(3)),
    "a year among readings": np.c_[normal(9), RNG.integers(2020, 2024, N)],
    "mixed units": normal(40) * 10.0 ** RNG.integers(-2, 4, 40),
    "embeddings and a length": np.c_[unit(normal(32)), 5e4 + 1e4 * normal(1)],
    "categories and readings": np.c_[np.eye(60)[RNG.integers(60, size=N)], 7 + normal(2)],
    "readings with an offset": 300 + normal(200),
    "sensors with two causes": normal(2) @ normal(50)[:2] + 0.05 * normal(50),
    "spectra": RNG.random((N, 3)) @ RNG.random((3, 200)) ** 4 * RNG.uniform(0.2, 5, (N, 1)),
    "positive readings": RNG.lognormal(0, 0.3, (N, 60)),
}


@pytest.mark.parametrize("name", EMBEDDINGS)
def test_embeddings_get_the_cosine(name):
    assert build_kernel(EMBEDDINGS[name], k=10).settings["kernel"] == "cosine"


@pytest.mark.parametrize("name", TABLES)
def test_tables_get_a_radial_kernel_that_their_settings_rebuild(name):
    kernel = build_kernel(TABLES[name], k=10)
    assert kernel.settings["kernel"] == "rbf"
    again = build_kernel(TABLES[name], **kernel.settings)
    np.testing.assert_array_equal(again.block([1, 2]), kernel.block([1, 2]))


def test_no_column_decides_through_its_unit():
    X = np.c_[normal(3) * [1, 30, 900], RNG.random(N) < 0.02, np.full(N, 7.0)]
    kernel = build_kernel(X, k=10)
    scales = kernel.settings["length_scale"]
    np.testing.assert_allclose(scales[:4] / scales[3], [*X[:, :3].std(axis=0), 1])
    rescaled = build_kernel(X * [1e9, 1e-9, 1, 12, 3] + [0, 0, 1e6, 5, 0], k=10)
    np.testing.assert_allclose(rescaled.block([0]), kernel.block([0]), atol=1e-9)


def test_principal_components_keep_their_sizes_but_falling_units_do_not():
    components = normal(200) / np.arange(1, 201)
    assert np.ndim(build_kernel(components).length_scale) == 0
    for units in np.logspace(3, -3, 20), [1000] + [1] * 19, [1] * 19 + [1e-3]:
        lengths = build_kernel(normal(20) * units).length_scale / units
        assert lengths.max() < 1.3 * lengths.min()


def test_a_few_sentinels_do_not_flatten_their_column():
    X = normal(2) * [1, 100]
    X[::40, 0] = -9999
    first, second = build_kernel(X).length_scale
    assert second / first == pytest.approx(100, 0.2)


def test_coordinates_are_not_distorted_and_a_named_kernel_never_rescales():
    world = np.c_[
        RNG.normal(20, 28, N).clip(-90, 90), RNG.uniform(-160, 160, N)
    ]  # As airports lie.
    for X in RNG.random((N, 2)) * [2, 1], world:
        assert np.ndim(build_kernel(X, k=10).length_scale) == 0
    assert np.ndim(build_kernel(normal(2) * [4, 15], k=10).length_scale) == 1  # height, weight
    assert np.ndim(build_kernel(TABLES["mixed units"], "rbf", k=10).length_scale) == 0
    assert build_kernel(TABLES["mixed units"], length_scale=2).length_scale == 2


@pytest.mark.parametrize("k", [10, 100, 1000])
def test_the_default_length_scale_is_the_distance_to_the_nearest_of_k_rows(k):
    X = np.random.default_rng(k).random((20_000, 2))
    expected = np.sqrt(np.log(2) / (np.pi * k))  # for points that are uniform in the plane
    assert build_kernel(X, "rbf", k=k).length_scale == pytest.approx(expected, rel=0.3)


def test_the_length_scale_of_cover_follows_a_long_tail_but_not_one_stray():
    def length(X):
        return build_kernel(X, "rbf", k=10, purpose="cover").length_scale

    X = normal(2)
    assert length(X * np.where(np.arange(N) % 3, 1e-3, 1)[:, None]) > length(X) / 10
    assert length(np.r_[[[-9999, -9999]], X[1:]]) == pytest.approx(length(X), rel=0.2)


@pytest.mark.parametrize("n", [0, 1, 2, 300])
def test_equal_rows_have_a_length_scale(n):
    np.testing.assert_array_equal(build_kernel(np.full((n, 2), 3.0), k=2).block(), np.ones((n, n)))


@pytest.mark.parametrize("k", [None, 10])
def test_precomputed_distances_give_the_kernel_of_their_points(k):
    X = normal(3)
    ours = build_kernel(squareform(pdist(X)), "matern32", metric="precomputed", k=k)
    theirs = build_kernel(X, "matern32", k=k)
    assert ours.settings["length_scale"] == pytest.approx(theirs.length_scale)
    np.testing.assert_allclose(ours.block([3, 4]), theirs.block([3, 4]), atol=1e-12)


@pytest.mark.parametrize("n", [5, 300])
@pytest.mark.parametrize("sign", [1, -1])
def test_distances_are_not_taken_for_similarities(n, sign):
    X = normal(20)[:n]
    for distances in cdist(X, X), 1 - unit(X) @ unit(X).T:
        with pytest.raises(ValueError, match="metric='precomputed'"):
            build_kernel(sign * distances, "precomputed")
        with pytest.raises(ValueError, match="metric='precomputed'"):
            MatrixKernel(sign * distances)


def test_similarities_without_a_diagonal_are_told_from_distances():
    distances = squareform(pdist(normal(2)))
    for similarities in np.exp(-distances) - np.eye(N), (distances < 1) - np.eye(N):
        refuse_distances(stored_rows(similarities, "X"), is_kernel=False)
    for matrix in distances, -(distances**2):
        with pytest.raises(ValueError, match="metric='precomputed'"):
            refuse_distances(stored_rows(matrix, "X"), is_kernel=False)


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_a_table_may_have_any_magnitude(factor):
    X = TABLES["mixed units"]
    expected = build_kernel(X, k=10).block([0])
    np.testing.assert_allclose(build_kernel(factor * X, k=10).block([0]), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.eye(3), {"kernel": "euclidean"}, "kernel='rbf' with metric='euclidean'"),
        (np.eye(3), {"metric": "tanimoto"}, "pass kernel='tanimoto'"),
        (np.eye(3), {"kernel": "cosine", "metric": "haversine"}, "metric applies to 'rbf'"),
        (np.eye(3), {"length_scale": [1, 2]}, "one for each of the 3 columns"),
        (np.eye(3), {"length_scale": [1, 0, 2]}, "length_scale must be positive"),
        (np.eye(3), {"metric": "haversine"}, "two columns"),
        ([[120.0, 30], [0, 0]], {"metric": "haversine"}, "swap the columns"),
        (np.eye(3), {"metric": "precomputed"}, "kernel='precomputed'"),
        ([[0, 1], [2, 0]], {"metric": "precomputed"}, "not symmetric: row 0, column 1"),
        ([[0, 1], [-1, 0]], {"metric": "precomputed"}, "negative distance in row 1"),
        ([[0, 1], [np.nan, 0]], {"metric": "precomputed"}, "NaN or infinite value in row 1"),
        ([[1, 2], [0, -1]], {"kernel": "tanimoto"}, "negative value in row 1"),
        ([[1, 2], [0, np.nan]], {"kernel": "tanimoto"}, "NaN or infinite value in row 1"),
        ([[1, 2], [0, np.nan]], {}, "NaN or infinite value in row 1"),
        (["a b", "c d"], {}, "got text.*embed"),
        (pd.Series(["a b", "c d"]), {}, "got text.*embed"),
        (pd.DataFrame({"x": [1, 2], "note": ["a", "b"]}), {}, "text in column 'note'"),
        (RBFKernel(np.eye(3)), {"ridge": 0.1}, "ridge does not apply to a kernel object"),
    ],
)
def test_an_error_names_the_cause(X, options, message):
    with pytest.raises(ValueError, match=message):
        build_kernel(X, **options)
