"""One step of each published method, against the paper's statement with dense linear algebra.

A transcription draws from its generator in the solver's order, and so gets the same parts.
"""

import numpy as np
import pytest
from numpy.polynomial import Chebyshev

import dpp_greedy as dg
from benchmarks.harness import han_kernel
from dpp_greedy.determinants.probes import sign_probes
from tests.reference import log_det

L = han_kernel(120) + 0.2 * np.eye(120)


def bordered(X, items):
    return L[np.ix_([*X, *items], [*X, *items])]


def leaders_by_estimate(X, count, rng):
    items = np.setdiff1d(np.arange(len(L)), X)
    part, matrices = rng.permutation(len(items)) % 5, np.array([bordered(X, [i]) for i in items])
    estimates = np.empty(len(items))
    for each in range(5):
        own = matrices[part == each]
        mean = own.mean(axis=0)
        tangent = np.einsum("ij,sij->s", np.linalg.inv(mean), own - mean)
        estimates[part == each] = np.linalg.slogdet(mean)[1] + tangent
    return items[np.argsort(-estimates)[:count]]


def algorithm_1_step(X, leaders, rng):
    return max(leaders_by_estimate(X, leaders, rng), key=lambda item: log_det(L, [*X, item]))


def algorithm_2_step(X, size, leaders, rng):
    shortlist = np.sort(leaders_by_estimate(X, leaders, rng))
    batches = shortlist[rng.random((50, leaders)).argsort()[:, :size]]
    part, matrices = rng.permutation(50) % 5, np.array([bordered(X, each) for each in batches])
    means = np.array([matrices[part == each].mean(axis=0) for each in range(5)])
    high, probes = abs(means).sum(axis=2).max(), sign_probes(rng, len(X) + size, 20)
    spectra, bases = np.linalg.eigh(means)
    logs = Chebyshev.interpolate(np.log, 15, (1e-4 * high, high))(spectra)
    log_dets = np.einsum("pi,pij->p", logs, (bases.mT @ probes) ** 2) / 20
    tangents = np.einsum("sij,sij->s", np.linalg.inv(means)[part], matrices - means[part])
    best = batches[np.argsort(-log_dets[part] - tangents)[:leaders]]
    return max(best, key=lambda batch: log_det(L, [*X, *batch]))


@pytest.mark.parametrize("leaders", [1, 3, 20])
@pytest.mark.parametrize("seed", range(4))
def test_a_step_of_algorithm_1(seed, leaders):
    X, method = list(range(seed, 60, 4)), dg.Partitioned.published(leaders=leaders)
    result = dg.greedy_map(L, 1, method=method, given=X, rng=seed)
    assert list(result) == [algorithm_1_step(X, leaders, np.random.default_rng(seed))]


@pytest.mark.parametrize(("size", "leaders"), [(3, 7), (10, 20)])
@pytest.mark.parametrize("seed", range(4))
def test_a_step_of_algorithm_2_after_its_start_by_algorithm_1(seed, size, leaders):
    X, rng = list(range(seed, 60, 6)), np.random.default_rng(seed)
    method = dg.Batch.published(size=size, leaders=leaders)
    picks = list(dg.greedy_map(L, 2 * size, method=method, given=X, rng=seed))
    for pick in picks[:size]:
        assert pick == algorithm_1_step(X, leaders, rng)
        X.append(pick)
    assert set(picks[size:]) == set(algorithm_2_step(X, size, leaders, rng))


@pytest.mark.parametrize("make", [dg.Partitioned, dg.Batch])
def test_they_start_from_the_largest_diagonal_entry_and_stop_when_the_leaders_gain_nothing(make):
    kernel = han_kernel(500)
    result = dg.greedy_map(kernel, method=make.published(), rng=0)
    assert (result.indices[0], result.stop_reason) == (kernel.diagonal().argmax(), "no_gain")
    assert 0.8 < result.value / dg.greedy_map(kernel).value < 0.98
