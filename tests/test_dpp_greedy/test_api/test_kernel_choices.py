"""Each way to name a kernel, through the verbs and wherever the rows live."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import dpp_greedy as dg
from submodular.core.kernels.choosing import build_kernel
from submodular.core.kernels.profiles import PROFILES
from submodular.core.native.compiling import compiled_methods
from tests.test_dpp_greedy.exactness import assert_greedy_by_elimination

RNG = np.random.default_rng(0)
POINTS = RNG.random((500, 2))
TABLE = RNG.normal(size=(500, 3)) * [1, 50, 2000]
BITS = RNG.random((500, 100)) < 0.2


@compiled_methods
class Cauchy(NamedTuple):
    """All that a new radial kernel needs, but for its line in `PROFILES`."""

    rate: float

    def of_square(self, square):
        return 1 / (1 + self.rate * square)


@pytest.fixture
def cauchy(monkeypatch):
    monkeypatch.setitem(PROFILES, "cauchy", Cauchy(1.0))
    return 1 / (1 + cdist(POINTS, POINTS, "sqeuclidean") / 0.2**2)


@pytest.fixture
def on_arrays(monkeypatch):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array")


def test_a_new_radial_kernel_has_its_entries_on_both_engines(engine, cauchy):
    np.testing.assert_allclose(build_kernel(POINTS, "cauchy", length_scale=0.2).block(), cauchy)


def test_a_new_radial_kernel_selects_in_memory_and_from_a_file(
    on_arrays, cauchy, tmp_path, monkeypatch
):
    monkeypatch.setattr("dpp_greedy.greedy.sharded.opening._READ_WHOLE", 0)
    np.save(tmp_path / "rows.npy", POINTS)
    for X in POINTS, tmp_path / "rows.npy":
        result = dg.select(X, 20, kernel="cauchy", length_scale=0.2, ridge=0.01)
        assert_greedy_by_elimination(result, cauchy + 0.01 * np.eye(500))


def test_a_new_radial_kernel_covers(on_arrays, cauchy):
    result = dg.cover(POINTS, 5, kernel="cauchy", length_scale=0.2)
    assert result.value == pytest.approx(cauchy[result.indices].max(axis=0).sum())


@pytest.mark.parametrize("verb", [dg.select, dg.cover])
@pytest.mark.parametrize(
    ("X", "options"),
    [
        (TABLE, {}),
        (POINTS, {}),
        (POINTS * [170, 360] - [85, 180], {"metric": "haversine"}),
        (cdist(POINTS, POINTS), {"metric": "precomputed"}),
        (np.packbits(BITS, axis=1), {"kernel": "tanimoto"}),
    ],
)
def test_the_settings_of_a_result_reproduce_it(on_arrays, verb, X, options):
    first = verb(X, 12, **options)
    again = verb(X, 12, kernel=first.kernel, length_scale=first.length_scale, metric=first.metric)
    assert again.indices.tolist() == first.indices.tolist()


@pytest.mark.parametrize("d", [2, 3])
def test_the_default_scale_spreads_picks_nearly_as_farthest_points_do(on_arrays, d):
    X = np.random.default_rng(d).random((3000, d))
    farthest, distances = [0], cdist(X[:1], X)[0]
    for _ in range(149):
        farthest.append(distances.argmax())
        distances = np.minimum(distances, cdist(X[farthest[-1:]], X)[0])
    picks = X[dg.select(X, 150, kernel="rbf").indices]
    assert pdist(picks).min() >= 0.6 * pdist(X[farthest]).min()
    assert cdist(X, picks).min(axis=1).max() <= 1.3 * distances.max()


def test_ties_under_precomputed_distances_go_to_the_farthest(engine):
    line = np.linspace(0, 1, 101)[:, None]
    result = dg.select(cdist(line, line), 3, metric="precomputed", length_scale=0.005)
    assert result.indices.tolist() == [0, 100, 50]
