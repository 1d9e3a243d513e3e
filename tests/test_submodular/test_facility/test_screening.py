"""Narrow arithmetic, against float64."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from submodular.core.kernels.similarities import Cosine, Linear, Radial
from submodular.core.native.processor import MULTIPLIES_BYTES
from submodular.core.native.ranking import best_in_rows
from submodular.facility.comparing import Part
from submodular.facility.screening import Screen

needs_bytes = pytest.mark.skipif(not MULTIPLIES_BYTES, reason="the processor lacks AVX2")


def awkward(columns):
    """Rows whose products are as large as can be, beside ordinary ones."""
    rng = np.random.default_rng(0)
    flat, peaked = np.ones((1, columns)), np.eye(columns)[:2].sum(axis=0)[None]
    bits = rng.integers(2, size=(9, columns))
    return np.vstack([flat, -flat, peaked, -peaked, 0 * flat, bits, rng.normal(size=(47, columns))])


@pytest.mark.parametrize("in_bytes", [False, pytest.param(True, marks=needs_bytes)])
@pytest.mark.parametrize("similarity", [Cosine(), Linear(), Radial("rbf", 1.0)])
@pytest.mark.parametrize(("columns", "offset"), [(33, 0), (40, 3), (8192, 0)])
def test_pairs_above_a_bar_are_exactly_those_of_float64(similarity, in_bytes, columns, offset):
    rows = awkward(columns) + offset
    points = similarity.points(rows)
    exact = points @ points.T if similarity.is_product else -cdist(points, points, "sqeuclidean")
    bars, part = np.median(exact, axis=1) - 1e-7, Part(rows, np.arange(61))
    pairs = Screen(similarity, points[20], 0.7, in_bytes).above(part, part, bars)
    assert np.array_equal([pairs.rows, pairs.places], np.nonzero(exact > bars[:, None]))
    assert pairs.closeness == pytest.approx(exact[pairs.rows, pairs.places], 1e-12, 1e-10)


@pytest.mark.parametrize(("width", "count"), [(5, 5), (16, 1), (48, 3), (1000, 24), (700, 400)])
@pytest.mark.parametrize("levels", [1, 7, 10**6])
def test_the_best_in_each_row_are_those_of_a_stable_sort(width, count, levels):
    scores = np.random.default_rng(0).integers(levels, size=(20, width)).astype(np.float32)
    columns, values = best_in_rows(scores, count)
    assert np.array_equal(columns, np.argsort(-scores, axis=1, kind="stable")[:, :count])
    assert np.array_equal(values, np.take_along_axis(scores, columns, 1))
