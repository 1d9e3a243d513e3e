import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import dpp_greedy as dg
from submodular.facility import duplicates, screening


def chains(n, d=80, seed=0):
    """Rows that each stray from an earlier one, so that closeness is far from transitive."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    for row in range(n // 3, n):
        X[row] = X[rng.integers(row)] + rng.uniform(0, 0.4) * X[row]
    return rng.permutation(X)


def defined(is_close, order, given=()):
    kept, owners = list(given), np.arange(len(is_close))
    for row in order:
        if near := [each for each in kept if is_close[each, row]]:
            owners[row] = near[0]
        else:
            kept.append(row)
    return kept[len(given) :], owners.tolist()


def found(result):
    return result.indices.tolist(), result.assignments.tolist()


X = chains(500)
COSINES = 1 - cdist(X, X, "cosine")


@pytest.mark.parametrize("threshold", [0.95, 0.2])
@pytest.mark.parametrize("room", [64, 1])
def test_a_row_stays_unless_a_kept_one_is_close(engine, threshold, room, monkeypatch):
    monkeypatch.setattr(duplicates, "_PAIRS_LISTED", 0)
    monkeypatch.setattr(duplicates, "_FEWEST_IN_CROWD", room)
    result = dg.deduplicate(X, threshold)
    assert found(result) == defined(threshold < COSINES, range(500))
    assert result.is_exact
    assert result.gains.tolist() == np.bincount(result.assignments)[result.indices].tolist()


def test_the_best_goes_first_and_given_rows_stay():
    quality, given = np.random.default_rng(0).normal(size=500), np.argsort(-COSINES[0])[:2].tolist()
    order = [row for row in np.argsort(-quality) if row not in given]
    result = dg.deduplicate(X, quality=quality, given=given)
    assert found(result) == defined(COSINES > 0.95, order, given)


def test_excluded_rows_are_never_kept_and_zero_rows_always():
    rows = [[1, 0], [1, 0], [0, 1], [0, 0], [0, 0]]
    assert found(dg.deduplicate(rows, exclude=[0, 2])) == ([1, 3, 4], [1, 1, -1, 3, 4])
    assert len(dg.deduplicate(np.repeat(X[:9], 9, axis=0), 1)) == 81
    assert found(dg.deduplicate(X[:0])) == ([], [])


def test_every_form_of_the_rule_agrees(tmp_path):
    np.save(tmp_path / "X.npy", X)
    expected, distances = defined(COSINES > 0.9, range(500)), cdist(X, X)
    for data in sparse.csr_array(X), tmp_path / "X.npy", dg.CosineKernel(X):
        assert found(dg.deduplicate(data, 0.9)) == expected
    assert found(dg.deduplicate(X, metric="cosine", min_distance=0.1)) == expected
    assert found(dg.deduplicate(COSINES, 0.9, kernel="precomputed")) == expected
    expected = defined(distances < 3, range(500))
    assert found(dg.deduplicate(X + 1e6, min_distance=3)) == expected
    assert found(dg.deduplicate(distances, metric="precomputed", min_distance=3)) == expected
    assert found(dg.deduplicate(X, np.exp(-0.5), kernel="rbf", length_scale=3)) == expected
    expected = defined(cdist(X > 0, X > 0, "jaccard") < 0.2001, range(500))
    assert found(dg.deduplicate(np.packbits(X > 0, axis=1), 0.7999, kernel="tanimoto")) == expected


@pytest.mark.parametrize(("columns", "offset"), [(2, 0), (3, 0), (3, 100), (2, 4e6), (12, 30)])
def test_coordinates_are_not_thinned_by_their_direction(columns, offset):
    points = np.random.default_rng(0).normal(size=(300, columns)) + offset
    with pytest.raises(ValueError, match=r"coordinates.*min_distance"):
        dg.deduplicate(points, 0.999)
    assert len(dg.deduplicate(points, min_distance=1e-4)) == 300
    assert len(dg.deduplicate(points, kernel="cosine")) < 100


def test_pictures_that_are_merely_alike_are_not_dropped_by_default():
    from sklearn.datasets import load_digits

    digits = load_digits().data
    with pytest.raises(ValueError, match=r"pixels.*threshold such as 0\.995"):
        dg.deduplicate(digits)
    assert len(dg.deduplicate(digits, kernel="cosine")) < 0.5 * len(digits)
    assert 0.99 * len(digits) < len(dg.deduplicate(np.vstack([digits] * 2), 0.995)) <= len(digits)


@pytest.mark.parametrize(
    ("copies", "others", "columns"), [(300, 0, 384), (12, 0, 16), (300, 3, 64)]
)
def test_versions_of_one_embedding_are_not_taken_for_coordinates(copies, others, columns):
    rows = np.random.default_rng(0).normal(size=(1 + others + copies, columns))
    rows[-copies:] = rows[0] + 0.01 * rows[-copies:]
    assert list(dg.deduplicate(rows)) == list(range(1 + others))


def test_a_low_threshold_among_rows_without_structure_still_saves_most_pairs(monkeypatch):
    monkeypatch.setattr(duplicates, "_AFFORDABLE", 0)
    monkeypatch.setattr(duplicates, "_PLANS", [(2, 4, 150, False), duplicates._PLANS[1]])
    rows = np.random.default_rng(0).normal(size=(12_000, 128))
    rows[:1000] = rows[-1000:] + 0.4 * rows[:1000]
    result = dg.deduplicate(rows, 0.88)
    assert not result.is_exact
    assert 11_000 <= len(result) <= 11_010


@pytest.mark.parametrize(("distance", "offset"), [(1e-9, 0), (0.02, 1e6), (1.5, 0)])
def test_a_short_distance_finds_every_pair_without_comparing_all(distance, offset, monkeypatch):
    monkeypatch.setattr(duplicates, "_AFFORDABLE", 0)
    rng = np.random.default_rng(0)
    rows = rng.integers(0, [3, 900, 4], (6000, 3)) + 0.01 * rng.integers(3, size=(6000, 1)) + offset
    result, owners = dg.deduplicate(rows, min_distance=distance), np.arange(6000)
    for first, second in sorted(KDTree(rows).query_pairs(distance)):
        if owners[first] == first and owners[second] == second:
            owners[second] = first
    assert result.is_exact
    assert np.array_equal(result.assignments, owners)


def test_places_across_the_date_line_are_neighbours():
    places = [[0, 179.99], [0, -179.99], [0, 179]]
    assert list(dg.deduplicate(places, metric="haversine", min_distance=3)) == [0, 2]


@pytest.mark.parametrize("case", ["sketched", "low threshold", "coordinates", "sparse"])
def test_cells_find_nearly_all_pairs_and_drop_only_true_copies(case, monkeypatch):
    monkeypatch.setattr(duplicates, "_AFFORDABLE", 0)
    monkeypatch.setattr(duplicates, "_MOST_IN_SLAB", 0)
    rows, threshold = chains(12_000), 0.9 if case == "low threshold" else 0.95
    if case == "sparse":
        rows = rows[:, :40] * (np.arange(40) % 4 == np.argmax(rows[:, 40:44], axis=1)[:, None])
        rows = np.hstack([rows, np.zeros((len(rows), 80))])
    options = {"min_distance": 0.005} if case == "coordinates" else {"threshold": threshold}
    rows = rows[:, :2] if case == "coordinates" else rows / np.linalg.norm(rows, axis=1)[:, None]
    data = sparse.csr_array(rows) if case == "sparse" else rows
    result = dg.deduplicate(data, **options)
    monkeypatch.undo()
    exact = dg.deduplicate(rows, **options)
    assert (result.is_exact, exact.is_exact) == (False, True)
    assert len(rows) - len(result) >= 0.99 * (len(rows) - len(exact)) > 100
    reach = options.get("min_distance", (2 - 2 * threshold) ** 0.5)
    assert (np.linalg.norm(rows - rows[result.assignments], axis=1) < reach).all()
    assert (result.assignments <= np.arange(len(rows))).all()
    assert np.array_equal(np.unique(result.assignments), result.indices)


@pytest.mark.parametrize("affordable", [0, 1e20])
def test_thousands_of_copies_are_not_compared_in_pairs(affordable, monkeypatch):
    monkeypatch.setattr(duplicates, "_AFFORDABLE", affordable)
    pairs, above = [], screening.Screen.above

    def counted(self, part, others, *limits):
        pairs.append(len(part.rows) * len(others.rows))
        return above(self, part, others, *limits)

    monkeypatch.setattr(screening.Screen, "above", counted)
    rows = np.random.default_rng(0).normal(size=(21_000, 80))
    rows[1000:] = rows[0] + 0.01 * rows[1000:]
    assert list(dg.deduplicate(rows)) == list(range(1000))
    assert 0 < sum(pairs) < 21_000**2 / 10


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"threshold": 95}, ValueError, "threshold"),
        ({"metric": "euclidean"}, ValueError, "needs min_distance"),
        ({"threshold": 0.9, "min_distance": 1}, ValueError, "not with a threshold"),
        ({"quality": np.full(500, np.nan)}, ValueError, "quality"),
        ({"kernel": "linear"}, ValueError, "linear"),
        ({"groups": np.zeros(500)}, TypeError, "groups"),
        ({"X": np.where(np.arange(500)[:, None] == 7, np.nan, X)}, ValueError, "row 7"),
        ({"X": pd.DataFrame({"age": X[:, 0], "pay": 1e4 * X[:, 1]})}, ValueError, "min_distance"),
    ],
)
def test_bad_input_is_named(options, error, message):
    with pytest.raises(error, match=message):
        dg.deduplicate(**{"X": X} | options)
