"""With a fixed seed, a log det must be smooth enough in a parameter to optimise over."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize_scalar
from scipy.sparse.linalg import aslinearoperator, cg

import dpp_greedy as dg
from dpp_greedy.determinants import job, preconditioning
from tests.reference import similarity
from tests.test_dpp_greedy.test_determinants.matrices import slogdet


def lattice(side):
    """A grid's neighbours at a weight of 1/4 each, and log det(I − ρW) from its known spectrum."""
    line = sp.diags_array([0.25, 0.25], offsets=[-1, 1], shape=(side, side))
    halves = np.cos(np.pi * np.arange(1, side + 1) / (side + 1)) / 2
    spectrum = np.add.outer(halves, halves)
    return sp.csr_array(sp.kronsum(line, line)), lambda rho: np.log1p(-rho * spectrum).sum()


def jump_between(estimate_at, truth_at, low, high, halvings=9):
    """Follow the greatest change in the error into an ever shorter interval. A jump would stay."""
    errors = {}

    def error(x):
        return errors.setdefault(x, errors.get(x) or estimate_at(x).value - truth_at(x))

    for _ in range(halvings):
        middle = (low + high) / 2
        is_left = abs(error(middle) - error(low)) > abs(error(high) - error(middle))
        low, high = (low, middle) if is_left else (middle, high)
    return abs(error(high) - error(low))


@pytest.fixture
def never_negligible(monkeypatch):
    """Let small matrices meet the choices that large ones do."""
    monkeypatch.setattr(job, "NEGLIGIBLE_COST", 0)


def test_a_smooth_kernel_along_its_length_scale():
    points = np.random.default_rng(0).random((20_000, 2))
    values = [dg.logdet(dg.RBFKernel(points, x, ridge=0.25)).value for x in (0.127, 0.128, 0.129)]
    assert values == pytest.approx([-27217.307, -27222.679, -27227.950], abs=0.02)


@pytest.mark.parametrize(("form", "atol"), [(sp.csr_array, 1.5), (aslinearoperator, 8)])
@pytest.mark.parametrize(("low", "high"), [(0.3, 0.5), (0.8, 0.9)])
def test_more_steps_and_more_probes_come_in_by_degrees(form, atol, low, high):
    (W, truth), identity = lattice(40), sp.eye_array(1600)

    def estimate(rho):
        return dg.logdet(form(identity - rho * W), method="lanczos", atol=atol, rng=0)

    assert estimate(high).matvecs > 1.2 * estimate(low).matvecs
    assert jump_between(estimate, truth, low, high) < atol / 100


@pytest.mark.usefixtures("never_negligible")
def test_the_factorisation_takes_over_by_degrees():
    (W, truth), identity = lattice(100), sp.eye_array(10_000)

    def estimate(rho):
        return dg.logdet(identity - rho * W, rtol=3e-3, rng=0)

    assert (estimate(0.6).method, estimate(0.99).method) == ("chebyshev", "exact")
    assert abs(estimate(0.6).value - truth(0.6)) > 0.1
    assert jump_between(estimate, truth, 0.6, 0.99, 12) < 0.05


def test_products_take_over_from_the_low_rank_factor_by_degrees(monkeypatch):
    monkeypatch.setattr(job.Job, "_factorising_cost", lambda *_: np.inf)
    monkeypatch.setattr(preconditioning, "_BLOCK", 16)
    points = np.random.default_rng(0).random((400, 2))

    def estimate(length):
        return dg.logdet(dg.RBFKernel(points, length, ridge=0.01), rtol=3e-3, rng=0)

    def truth(length):
        return slogdet(similarity(points, "rbf", length) + 0.01 * np.eye(400))

    assert estimate(0.1).matvecs > 0 == estimate(0.25).matvecs
    assert jump_between(estimate, truth, 0.1, 0.25, 7) < 0.1


def assert_same_fit(fitted, exact, interval):
    """The two optima must be within half a standard error, which is an eighth of a nat."""
    found, best = (
        minimize_scalar(f, bounds=interval, options={"xatol": 3e-4}) for f in (fitted, exact)
    )
    assert interval[0] + 0.01 < best.x < interval[1] - 0.01
    assert exact(found.x) - best.fun < 0.125


def test_a_gaussian_process_gets_the_length_scale_that_cholesky_gives(monkeypatch):
    monkeypatch.setattr(job.Job, "_factorising_cost", lambda *_: np.inf)
    rng = np.random.default_rng(0)
    points = rng.random((600, 2))

    def factor(length):
        return cho_factor(similarity(points, "matern52", length) + 0.05 * np.eye(600), lower=True)

    y = np.tril(factor(0.15)[0]) @ rng.normal(size=600)

    def loss(length, log_det=None):
        lower = factor(length)
        log_det = 2 * np.log(lower[0].diagonal()).sum() if log_det is None else log_det
        return (y @ cho_solve(lower, y) + log_det) / 2

    def estimated_loss(length):
        estimate = dg.logdet(dg.MaternKernel(points, length, ridge=0.05), rng=0)
        assert estimate.matvecs > 0
        return loss(length, estimate.value)

    assert_same_fit(estimated_loss, loss, (0.08, 0.25))


@pytest.mark.usefixtures("never_negligible")
def test_a_spatial_autoregression_gets_the_dependence_that_cholesky_gives():
    (W, _), n = lattice(100), 10_000
    identity = sp.eye_array(n)
    y = cg(identity - 0.7 * W, np.random.default_rng(0).normal(size=n))[0]

    def loss(rho, **options):
        estimate = dg.logdet(identity - rho * W, rng=0, **options)
        assert estimate.method == options.get("method", "chebyshev")
        return n / 2 * np.log(np.square(y - rho * (W @ y)).sum()) - estimate.value

    assert_same_fit(
        lambda rho: loss(rho, rtol=3e-3), lambda rho: loss(rho, method="exact"), (0.5, 0.8)
    )
