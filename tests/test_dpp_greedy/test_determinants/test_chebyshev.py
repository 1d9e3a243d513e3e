import numpy as np
import pytest
from numpy.polynomial import Chebyshev

from dpp_greedy.determinants.chebyshev import chebyshev_samples, log_coefficients
from dpp_greedy.determinants.probes import sign_probes


@pytest.mark.parametrize("degree", [0, 1, 4, 15])
def test_coefficients_interpolate_the_logarithm(degree):
    expected = Chebyshev.interpolate(np.log, degree, domain=(0.02, 7.0)).coef
    assert log_coefficients((0.02, 7.0), degree) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("degree", [1, 6, 15])
def test_samples_are_quadratic_forms_of_the_interpolant(degree):
    rng = np.random.default_rng(0)
    bases = np.linalg.qr(rng.standard_normal((3, 8, 8)))[0]
    spectra = rng.uniform(0.1, 5, (3, 1, 8))
    matrices = bases * spectra @ bases.mT
    polynomials = bases * Chebyshev.interpolate(np.log, degree, (0.1, 5))(spectra) @ bases.mT
    probes = np.broadcast_to(sign_probes(rng, 8, 4), (3, 8, 4))
    samples = chebyshev_samples(lambda block: matrices @ block, probes, (0.1, 5), degree)
    assert samples == pytest.approx((probes * (polynomials @ probes)).sum(axis=1))
