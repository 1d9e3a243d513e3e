"""Tanimoto, the globe and scales for each column, as kernels and as distances."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from submodular.core.kernels import RBFKernel, TanimotoKernel
from submodular.core.kernels.distances import distance_kernel, from_distance, to_distance

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(0.3, (40, 320)) * (np.arange(40) != 7)[:, None]
BITS = COUNTS > 0
PLACES = np.array([[0, 179.9], [0, -179.9], [90, 0], [-90, 12], [51.5, -0.1], [40.7, 286.0]])


def tanimoto(X):
    X = X.astype(float)
    either = np.maximum(X[:, None], X).sum(axis=2)
    return np.minimum(X[:, None], X).sum(axis=2) / np.where(either > 0, either, 1)


def great_circles(places):
    latitude, longitude = np.radians(places).T
    squared_sines = [np.sin((angle[:, None] - angle) / 2) ** 2 for angle in (latitude, longitude)]
    haversine = squared_sines[0] + np.outer(np.cos(latitude), np.cos(latitude)) * squared_sines[1]
    return 2 * 6371.0088 * np.arcsin(np.sqrt(haversine))


FINGERPRINTS = {
    "booleans": (BITS, BITS),
    "bytes of 0 and 1": (BITS.astype(np.uint8), BITS),
    "sparse bits": (sparse.csr_array(BITS), BITS),
    "packed": (np.packbits(BITS, axis=1), BITS),
    "packed by columns": (np.asfortranarray(np.packbits(BITS[:, :256], axis=1)), BITS[:, :256]),
    "packed in words": (np.packbits(BITS, axis=1).view(np.uint64), BITS),
    "counts": (COUNTS, COUNTS),
    "counts in bytes": (COUNTS.astype(np.uint8), COUNTS),
    "sparse weights": (sparse.csr_array(COUNTS / 7), COUNTS),
}


@pytest.mark.parametrize("form", FINGERPRINTS)
def test_tanimoto_is_the_shared_part_of_the_union(engine, form):
    X, values = FINGERPRINTS[form]
    kernel = TanimotoKernel(X)
    np.testing.assert_allclose(kernel.block(), tanimoto(values), atol=1e-15)
    points = kernel.similarity.points(X)
    np.testing.assert_allclose(kernel.similarity.closeness(points, points), tanimoto(values))


def test_a_kernel_on_the_globe_uses_the_chord(engine):
    chords = 2 * 6371.0088 * np.sin(great_circles(PLACES) / (2 * 6371.0088))
    K = RBFKernel(PLACES, 4000, metric="haversine").block()
    np.testing.assert_allclose(K, np.exp(-0.5 * (chords / 4000) ** 2), atol=1e-14)
    assert K[0, 1] > 0.9999


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_column_may_have_its_own_length_scale(engine, form):
    X, scales = RNG.normal(size=(9, 3)) * [1, 10, 100], np.array([2, 10, 300])
    expected = np.exp(-0.5 * cdist(X / scales, X / scales, "sqeuclidean"))
    np.testing.assert_allclose(RBFKernel(form(X), scales).block(), expected, atol=1e-14)


@pytest.mark.parametrize(
    ("metric", "X", "expected"),
    [
        ("euclidean", PLACES, cdist(PLACES, PLACES)),
        ("haversine", PLACES, great_circles(PLACES)),
        ("precomputed", cdist(PLACES, PLACES), cdist(PLACES, PLACES)),
    ],
)
def test_distances_match_their_definitions(engine, metric, X, expected):
    entries = distance_kernel(X, metric).block()
    np.testing.assert_allclose(to_distance(entries, metric), expected, rtol=1e-7, atol=1e-14)
    assert from_distance(expected[0, 4], metric) == pytest.approx(entries[0, 4])
