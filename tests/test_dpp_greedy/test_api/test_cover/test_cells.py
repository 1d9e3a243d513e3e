"""Enough picks that rows are compared only with nearby ones."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from submodular.facility import cells, search, totals
from submodular.facility.space import Space
from tests.test_dpp_greedy.test_api.test_cover import definitions as defined
from tests.test_dpp_greedy.test_api.test_cover.definitions import clusters, cover, kernel_options

X = clusters(6000, d=40, count=60, noise=0.7)[0]


@pytest.fixture(autouse=True)
def _like_a_large_job(monkeypatch):
    monkeypatch.setattr(totals, "_AFFORDABLE", 0)
    monkeypatch.setattr(search, "_EFFORT", 40)
    monkeypatch.setattr(search, "_ROWS_PER_CELL", 50)
    monkeypatch.setattr(cells, "_MOST_FLAT", 80)


@pytest.mark.parametrize(("k", "kernel"), [(180, "cosine"), (2000, "cosine"), (600, "matern32")])
def test_the_value_is_the_total_over_assigned_picks_and_near_greedys(k, kernel):
    rows, options = X if kernel == "cosine" else 5 * X[:, :3], kernel_options(kernel)
    result = cover(rows, k, route="sampled", **options)
    if kernel == "cosine":
        K = defined.cosines(rows, result.indices)
    else:
        r = 3**0.5 * cdist(rows[result.indices], rows) / options["length_scale"]
        K = (1 + r) * np.exp(-r)
    places = np.argsort(result.indices)[
        np.searchsorted(np.sort(result.indices), result.assignments)
    ]
    assert (len(set(result)), result.value_is_exact) == (k, False)
    assert "value at least" in str(result)
    assert np.array_equal(result.assignments[result.indices], result.indices)
    assert result.value == pytest.approx(K[places, np.arange(6000)].clip(0).sum(), 1e-9)
    assert result.value >= 0.98 * K.max(axis=0).sum()
    assert K.max(axis=0).sum() >= 0.985 * cover(rows, k, **options).value


@pytest.mark.parametrize(("count", "checked"), [(30, 4000), (2000, 4000), (2000, 250)])
def test_picks_get_no_credit_for_what_given_rows_cover(count, checked, monkeypatch):
    monkeypatch.setattr(totals, "_CHECKED_PER_TARGET", checked)
    result = cover(X, 600, given=range(count), route="sampled")
    floors = defined.cosines(X, np.arange(count)).max(axis=0).clip(0)
    true = (defined.cosines(X, result.indices).max(axis=0) - floors).clip(0).sum()
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    assigned = (units * units[result.assignments]).sum(axis=1)
    assert (
        (0.97 if checked == 4000 else 0.8) * true
        <= result.value
        <= (assigned - floors).clip(0).sum() + 1e-6
    )
    if checked == 4000:
        assert result.value == pytest.approx((assigned - floors)[result.assignments >= count].sum())


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_great_clump_of_copies_gets_few_picks(noise):
    rows = X.copy()
    rows[::2] = X[0] + noise * X[::2]
    assert np.count_nonzero(cover(rows, 600, route="sampled").indices % 2 == 0) <= 12


def test_rows_that_are_all_equal_are_not_compared_in_pairs(monkeypatch):
    pairs, compare = [], Space.compare

    def counted(self, task, others, jobs):
        pairs.extend(len(rows) * len(items) for rows, items, *_ in jobs)
        return compare(self, task, others, jobs)

    monkeypatch.setattr(Space, "compare", counted)
    assert len(set(cover(np.ones((12_000, 2)), 4000))) == 4000
    assert sum(pairs) < 12_000**2 / 2


def test_rows_far_from_every_allowed_item_are_still_assigned():
    rows = np.random.default_rng(0).random((6000, 2))
    far = np.flatnonzero(rows[:, 0] > 0.5)
    result = cover(rows, 400, kernel="matern32", length_scale=1, exclude=far, route="sampled")
    distances = np.linalg.norm(rows - rows[result.assignments], axis=1)
    assert np.mean(distances[far] - (rows[far, 0] - 0.5)) < 0.03


def test_sparse_rows_and_many_targets():
    rows = sparse.csr_array(np.hstack([X * (X > 1), np.zeros((6000, 80))])[:2400])
    assert cover(rows, 200, route="sampled").value >= 0.97 * cover(rows, 200).value
    found, exact = (cover(X[:2500], 300, targets=X[2500:], route=r) for r in defined.ROUTES[::-1])
    assert found.value >= 0.97 * exact.value
