"""The bounds behind the solvers, against brute force."""

import itertools
import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dpp_greedy as dg
from dpp_greedy.approximate import first_order
from dpp_greedy.approximate.first_order import conjugate_gradients, item_estimates
from dpp_greedy.approximate.ranking import add_pairs
from tests.reference import log_det, log_det_gains

GREEDY_SHARE = 1 - 1 / math.e
seeds = st.integers(0, 2**32 - 1)
# As weak as the solvers can be made, so that they do miss the best item.
WEAK = [
    lambda **options: dg.Partitioned(leaders=1, reserve=1, partitions=2, **options),
    lambda **options: dg.Batch(size=1, leaders=3, reserve=3, batches=1, **options),
]


@st.composite
def kernels(draw, smallest_eigenvalues=(1e-3, 0.1, 1.0)):
    """Positive definite matrices whose items differ in length, and may nearly repeat."""
    rng, n = np.random.default_rng(draw(seeds)), draw(st.integers(5, 9))
    rows = rng.normal(size=(n, draw(st.integers(2, n))))
    rows *= rng.lognormal(0, draw(st.sampled_from([0, 1, 2])), (n, 1))
    if draw(st.booleans()):
        rows[1::2] = rows[:-1:2] * rng.uniform(0.9, 1.1, (n // 2, 1))
    return rows @ rows.T + draw(st.sampled_from(smallest_eigenvalues)) * np.eye(n)


def optimum(L, k):
    return max(log_det(L, items) for items in itertools.combinations(range(len(L)), k))


def papers_estimates(L, picks, items):
    """Δ: log det linearised around the mean of the bordered matrices, less log det L_X."""
    bordered = np.array([L[np.ix_([*picks, i], [*picks, i])] for i in items])
    mean = bordered.mean(axis=0)
    tangent = np.einsum("ij,sij->s", np.linalg.inv(mean), bordered - mean)
    return tangent + np.linalg.slogdet(mean)[1] - log_det(L, picks)


def scores(L, size, seed=0, **options):
    picks, items = np.split(np.arange(len(L)), [size])
    method, rng = dg.Partitioned(**options), np.random.default_rng(seed)
    tiles = [(slice(None), L[:size])].__iter__
    bounds, _ = item_estimates(L[:size, :size], tiles, L.diagonal(), items, method, rng)
    return picks, items, bounds


@given(kernels(), st.integers(1, 4))
def test_our_score_lies_between_the_papers_estimate_and_the_gain(L, size):
    picks, items, bounds = scores(L, size, partitions=1, cg_tolerance=0)
    estimates, sigma = papers_estimates(L, picks, items), bounds.mean()
    assert estimates == pytest.approx(np.log(sigma) + bounds / sigma - 1, abs=1e-5)
    assert np.all(estimates >= np.log(bounds) - 1e-5)
    assert np.all(np.log(bounds) >= log_det_gains(L, picks)[items] - 1e-6)


@given(kernels(), st.integers(1, 4), st.integers(1, 9), st.integers(1, 3), seeds)
def test_scores_bound_the_gains_however_rough_the_solves(L, size, parts, steps, seed):
    picks, items, bounds = scores(L, size, seed, partitions=parts, cg_steps=steps)
    assert np.all(np.log(bounds) >= log_det_gains(L, picks)[items] - 1e-6)


@given(kernels(), st.integers(1, 4))
def test_the_pair_bound_and_estimate_follow_from_the_gains_after_one_pick(L, size):
    picks, items = np.split(np.arange(len(L)), [size])
    precision, least = np.ones(len(L)), np.ones(len(L))
    add_pairs(dg.MatrixKernel(L), picks, precision, least)
    shares = np.exp([log_det_gains(L, [pick])[items] for pick in picks]) / L.diagonal()[items]
    assert least[items] == pytest.approx(shares.min(axis=0), rel=1e-5)
    assert precision[items] == pytest.approx(1 + (1 / shares - 1).sum(axis=0), rel=1e-5)
    assert np.all(np.log((least * L.diagonal())[items]) >= log_det_gains(L, picks)[items] - 1e-6)


@given(kernels((1.0,)), seeds)
def test_conjugate_gradients_solve_every_system(L, seed):
    targets = np.random.default_rng(seed).normal(size=(3, len(L)))
    targets[1] = 0
    solutions = conjugate_gradients(L, targets, dg.Partitioned(cg_steps=60, cg_tolerance=1e-12))
    assert pytest.approx(targets, abs=1e-7) == solutions @ L


@given(kernels((1.0,)), st.integers(1, 10), seeds)
def test_batch_scores_bound_batch_gains_once_the_log_dets_are_exact(L, parts, seed):
    rng = np.random.default_rng(seed)
    L = L / np.sqrt(np.outer(L.diagonal(), L.diagonal())) + 0.1 * np.eye(len(L))
    drawn = np.array([rng.permutation(len(L) - 1)[:3] for _ in range(10)])
    truths = [log_det(L, [0, *(1 + batch)]) for batch in drawn]
    # The scaled unit vectors, as probes, give the trace itself.
    with mock.patch.object(first_order, "sign_probes", return_value=2 * np.eye(4)):
        method = dg.Batch(partitions=parts, probes=4, degree=1200, size=3, leaders=len(L) - 1)
        excess = first_order.batch_estimates(L, drawn, method, rng) - truths
    assert excess.min() >= -1e-6
    assert parts < len(drawn) or excess.max() <= 1e-6


@given(kernels((0.3, 0.8, 1.0)))
def test_log_det_is_monotone_exactly_when_the_inverses_diagonal_is_at_most_one(L):
    L, n = L[:6, :6], min(len(L), 6)
    values = [log_det(L, [i for i in range(n) if mask >> i & 1]) for mask in range(2**n)]
    least_gain = min(
        values[mask | 1 << i] - values[mask]
        for mask, i in itertools.product(range(2**n), range(n))
        if not mask >> i & 1
    )
    assert least_gain == pytest.approx(-np.log(np.linalg.inv(L).diagonal().max()), abs=1e-6)
    if least_gain > 1e-6:
        for make in WEAK:
            assert len(dg.greedy_map(L, method=make(), rng=0)) == n


@given(kernels((0.0,)), st.sampled_from([0.3, 0.8, 1.0, 2.0]), st.sampled_from([0.5, 1.0, 2.0]))
def test_log_det_claims_to_be_monotone_only_when_it_is(K, ridge, quality):
    kernel = dg.MatrixKernel(K, ridge=ridge, quality=np.full(len(K), quality))
    assert not dg.LogDet(kernel).monotone or np.linalg.inv(kernel.block()).diagonal().max() < 1.0001


def test_an_eigenvalue_below_one_does_not_rule_out_monotonicity():
    L = np.array([[2, 1.3], [1.3, 2]])
    assert np.linalg.eigvalsh(L)[0] < 1
    assert dg.greedy_map(L, method="partitioned").stop_reason == "exhausted"


@given(kernels((1.0,)), st.integers(3, 5))
def test_theorem_1_each_missed_gain_costs_at_most_itself(L, k):
    goal = GREEDY_SHARE * optimum(L, k)
    for make, max_loss in itertools.product(WEAK, [0, 0.05, 9]):
        result = dg.greedy_map(L, k, method=make(max_loss=max_loss, shortfalls=True), rng=0)
        best_gains = [log_det_gains(L, result.indices[:step]).max() for step in range(k)]
        misses = best_gains - result.gains
        assert result.shortfalls == pytest.approx(misses, abs=1e-6)
        assert -1e-6 <= misses.min() <= misses.max() <= max_loss + 1e-6
        assert result.value >= goal - misses.sum() - 1e-6


@given(kernels((1.0,)), st.integers(1, 4))
def test_theorem_1_the_best_score_misses_by_at_most_the_estimates_error(L, size):
    picks, items, bounds = scores(L, size, partitions=1)
    gains = log_det_gains(L, picks)[items]
    error = abs(papers_estimates(L, picks, items) - gains).max()
    assert gains.max() - gains[bounds.argmax()] <= error + 1e-6


@pytest.mark.parametrize("method", ["exact", "partitioned", "batch"])
def test_theorem_1_fails_without_monotonicity(method):
    L = np.array([[2, 1.35, 1.35], [1.35, 1.9, 0], [1.35, 0, 1.9]])
    result = dg.greedy_map(L, method=method)
    assert result.indices.tolist() == [0]
    assert result.value < GREEDY_SHARE * optimum(L, 2)


@given(kernels(), st.integers(1, 5), st.sampled_from(["exact", *(m(max_loss=0) for m in WEAK)]))
def test_greedy_reaches_its_share_above_the_smallest_eigenvalue(L, k, method):
    floor = k * np.log(np.linalg.eigvalsh(L)[0])
    value = dg.greedy_map(L, k, method=method, rng=0).value
    assert value - floor >= GREEDY_SHARE * (optimum(L, k) - floor) - 1e-6
