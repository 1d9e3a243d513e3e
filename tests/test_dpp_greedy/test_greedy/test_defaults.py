"""With no options, `select` spreads its picks over coordinates, and keeps cosine for embeddings."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import dpp_greedy as dg
from tests.reference import log_det, select_matrix
from tests.test_dpp_greedy.exactness import assert_greedy_by_elimination, clustered

RNG = np.random.default_rng(0)
LINE = np.linspace(0, 1, 1001)[:, None]
SQUARE = RNG.random((3000, 2))


@pytest.fixture(params=["compiled", "array", "files"])
def select(request, monkeypatch, tmp_path, small_pools):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", request.param.replace("files", "compiled"))

    def from_a_file(X, *arguments, **options):
        np.save(tmp_path / "rows.npy", X)
        return dg.select(tmp_path / "rows.npy", *arguments, **options)

    return from_a_file if request.param == "files" else dg.select


def farthest_points(X, first, k):
    picks = list(first)
    while len(picks) < k:
        picks.append(int(cdist(X, X[picks]).min(axis=1).argmax()))
    return picks


@pytest.mark.parametrize("X", [SQUARE, RNG.random((3000, 3)), clustered(0, 3000, 2)])
@pytest.mark.parametrize("k", [20, 150])
def test_the_default_spacing_is_close_to_farthest_points(X, k):
    ours, theirs = (X[picks] for picks in (dg.select(X, k).indices, farthest_points(X, [0], k)))
    assert pdist(ours).min() >= 0.6 * pdist(theirs).min()
    assert cdist(X, ours).min(axis=1).max() <= 1.3 * cdist(X, theirs).min(axis=1).max()


def test_the_result_names_the_kernel_whose_greedy_picks_it_holds(select):
    table = SQUARE[:900] * [1, 5000] + [0, 1e6]
    result = select(table, 40)
    assert result.kernel == "rbf"
    assert result.length_scale[1] / result.length_scale[0] == pytest.approx(5000, rel=0.1)
    assert_greedy_by_elimination(result, select_matrix(table / result.length_scale, "rbf", 1))
    embeddings = clustered(0, 900, 48)
    result = select(embeddings, 10)
    assert (result.kernel, result.length_scale) == ("cosine", None)
    assert_greedy_by_elimination(result, select_matrix(embeddings))


@pytest.mark.parametrize("kernel", ["rbf", "matern32"])
@pytest.mark.parametrize("length", [1e-3, 1e-60])
def test_rows_that_no_pick_touches_go_farthest_first(kernel, length, select):
    options = {"kernel": kernel, "length_scale": length}
    assert list(select(LINE, 5, **options)) == [0, 1000, 500, 250, 750]
    assert (
        list(select(SQUARE, 30, given=[5, 9], **options)) == farthest_points(SQUARE, [5, 9], 32)[2:]
    )


def test_such_ties_are_broken_within_each_level_of_quality(select):
    quality = np.where(np.isin(np.arange(1001), [100, 200]), 2, 1)
    result = select(LINE, 4, length_scale=1e-3, quality=quality)
    assert list(result) == [100, 200, 1000, 600]


def test_pages_agree_under_the_first_pages_length_scale(select):
    first = select(SQUARE, 30)
    second = select(SQUARE, 20, given=first, length_scale=first.length_scale)
    assert [*first, *second] == list(select(SQUARE, 50, length_scale=first.length_scale))


def test_a_share_and_minimums_hold_on_every_home(select):
    rare = SQUARE.max(axis=1) < 0.1
    result = select(SQUARE, 0.01, groups=rare, min_per_group={True: 6})
    assert (len(result), rare[result.indices].sum()) == (30, 6)


def test_a_kernel_object_brings_its_own_ridge_and_qualities(engine, tmp_path):
    quality = 1 + SQUARE[:, 0]
    kernel = dg.RBFKernel(SQUARE, 0.3, quality=quality, ridge=0.05)
    expected = dg.select(SQUARE, 12, length_scale=0.3, quality=quality, ridge=0.05)
    for _ in "run", "resume":
        result = dg.select(kernel, 12, checkpoint=tmp_path / "run.json")
        assert (list(result), result.length_scale) == (list(expected), 0.3)
    with pytest.raises(ValueError, match="ridge does not apply to a kernel object"):
        dg.select(kernel, 12, ridge=0.05)


def test_refining_without_k_drops_an_item_that_does_harm(engine):
    X = np.array([[1.45, 1.45, 0.1], [2, 0, 0], [0, 2, 0]]) * [1, 1, 9]
    L = X @ X.T
    assert 0 in dg.greedy_map(L).indices
    assert sorted(result := dg.greedy_map(L, refine=True)) == [1, 2]
    assert result.value == pytest.approx(log_det(L, [1, 2]))


def test_a_precomputed_matrix_is_read_whole_from_its_file(select):
    L = select_matrix(SQUARE[:300], "rbf", 0.3, ridge=0)
    assert_greedy_by_elimination(select(L, 9, kernel="precomputed"), L + 1e-3 * np.eye(300))
