"""Han et al.'s bounds and our tighter ones. Variances are exact: every sign probe is taken."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import Chebyshev

import dpp_greedy as dg
from dpp_greedy.determinants.bounds import coefficient_sum_bound
from dpp_greedy.determinants.chebyshev import chebyshev_samples, log_coefficients, moments

degrees = st.integers(0, 60)


@st.composite
def intervals(draw):
    delta, scale = 10 ** draw(st.floats(-4, -0.31)), 10 ** draw(st.floats(-3, 3))
    return scale * delta, scale * (1 - delta)


@st.composite
def pairs_within(draw, interval):
    """Two symmetric matrices, near or far apart, with spectra that often touch the ends."""
    n, rng = draw(st.integers(2, 6)), np.random.default_rng(draw(st.integers(0, 2**32)))
    shares = np.reshape(draw(st.lists(st.floats(0, 1), min_size=2 * n, max_size=2 * n)), (2, 1, n))
    bases = np.linalg.qr(rng.standard_normal((2, n, n)))[0]
    first, other = bases * (interval[0] + np.ptp(interval) * shares**3) @ bases.mT
    return first, first + 10 ** draw(st.floats(-4, 0)) * (other - first)


def exact_variance(A, B, bounds, degree):
    probes = np.array(list(itertools.product([-1.0, 1.0], repeat=len(A)))).T
    first, second = (chebyshev_samples(M.__matmul__, probes, bounds, degree) for M in (A, B))
    return np.var(first - second)


def interpolation_error(bounds, degree):
    points = np.geomspace(*bounds, 500)
    polynomial = Chebyshev(log_coefficients(bounds, degree), bounds)
    return np.abs(polynomial(points) - np.log(points)).max()


def chebyshev_of(matrix, k):
    """T_k(matrix), recovered from the estimator's own quadratic forms."""
    units = np.eye(len(matrix))
    forms = moments(matrix.__matmul__, units[:, :, None] + units[None], (-1, 1), k)[k]
    return (forms - (forms.diagonal()[:, None] + forms.diagonal()) / 4) / 2


@given(st.data(), intervals(), degrees, st.integers(1, 50))
def test_variance_of_a_difference_is_within_both_bounds(data, bounds, degree, n_probes):
    A, B = data.draw(pairs_within(bounds))
    distance = np.linalg.norm(A - B)
    ours = dg.difference_variance_bound(distance, bounds, n_probes)
    assert exact_variance(A, B, bounds, degree) / n_probes <= ours + 1e-18
    assert ours <= dg.han_variance_bound(distance, bounds, n_probes)


def test_variance_bound_is_attained_at_the_low_end():
    B = 0.1001 * np.eye(2)
    A = B + 1e-4 * np.eye(2)[::-1]
    bound = dg.difference_variance_bound(np.linalg.norm(A - B), (0.1, 0.9), 1)
    assert exact_variance(A, B, (0.1, 0.9), 30) == pytest.approx(bound, rel=0.01)


@pytest.mark.parametrize("delta", [2e-4, 0.01, 0.3])
def test_han_bound_is_theorem_2_in_any_units(delta):
    M, rho = 5 * np.log(2 / delta), 1 + 2 / (np.sqrt(2 / delta - 1) - 1)
    stated = 32 * (M * rho * (rho + 1) * 0.5) ** 2 / (20 * (rho - 1) ** 6 * (1 - 2 * delta) ** 2)
    assert dg.han_variance_bound(7 * 0.5, (7 * delta, 7 - 7 * delta), 20) == pytest.approx(stated)


@given(intervals(), degrees)
def test_interpolation_error_is_within_its_bound(bounds, degree):
    assert interpolation_error(bounds, degree) <= dg.chebyshev_error_bound(bounds, degree) + 1e-12


def test_interpolation_bound_is_nearly_attained():
    assert dg.chebyshev_error_bound((0.4, 0.6), 8) < 2 * interpolation_error((0.4, 0.6), 8)


@given(pairs_within((-1, 1)), st.integers(0, 30))
def test_chebyshev_polynomials_are_lipschitz_in_the_matrix(pair, k):
    change = np.linalg.norm(chebyshev_of(pair[0], k) - chebyshev_of(pair[1], k))
    assert change <= k**2 * np.linalg.norm(pair[0] - pair[1]) + 1e-11


@given(intervals(), degrees)
def test_weighted_coefficients_are_within_both_bounds(bounds, degree):
    total = np.arange(degree + 1) ** 2 @ np.abs(log_coefficients(bounds, degree))
    ours = (bounds[1] - bounds[0]) / (2 * bounds[0])
    assert total <= ours + 1e-9 <= coefficient_sum_bound(bounds)


@pytest.mark.parametrize("bounds", [(0, 1), (2, 1), (1, np.inf), (1, 2, 3), 5])
def test_bad_intervals_are_refused(bounds):
    with pytest.raises((TypeError, ValueError), match="bounds"):
        dg.chebyshev_error_bound(bounds, 5)
