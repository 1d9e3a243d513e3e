"""Han et al.'s Chebyshev estimator as published: at a fixed interval, degree and set of probes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from submodular.core.checks.arrays import Floats

Product = Callable[[Floats], Floats]
Interval = tuple[float, float]


def log_coefficients(bounds: Interval, degree: int) -> Floats:
    """Return c, where Σ c_k T_k interpolates log at the Chebyshev nodes of `bounds`."""
    from scipy.fft import dct

    low, high = bounds
    half_angles = np.pi * (np.arange(degree + 1) + 0.5) / (2 * degree + 2)
    coefficients = dct(np.log(low + (high - low) * np.cos(half_angles) ** 2)) / (degree + 1)
    coefficients[0] /= 2
    return coefficients


def chebyshev_samples(product: Product, probes: Floats, bounds: Interval, degree: int) -> Floats:
    """Return vᵀ p(A) v for each probe v, where p interpolates log on `bounds`.

    Their mean over sign probes estimates log det A. `product` maps a block V to A @ V, and is
    called degree // 2 + 1 times. The probes are columns, of a matrix or of a stack of them.
    """
    found = moments(product, probes, bounds, degree)
    return np.tensordot(log_coefficients(bounds, degree), found, axes=1)


def moments(product: Product, probes: Floats, bounds: Interval, degree: int) -> list[Floats]:
    """Return each vᵀ T_k v, by T_2k = 2 T_k² − T_0 and T_2k+1 = 2 T_k T_k+1 − T_1."""
    middle, radius = (bounds[1] + bounds[0]) / 2, (bounds[1] - bounds[0]) / 2
    dots = partial(np.einsum, "...ij,...ij->...j")
    previous, current = probes, (product(probes) - middle * probes) / radius
    found = [dots(previous, previous), dots(previous, current)]
    while len(found) <= degree:
        previous, current = current, (product(current) - middle * current) * (2 / radius) - previous
        found += [2 * dots(previous, previous) - found[0], 2 * dots(previous, current) - found[1]]
    return found[: degree + 1]
