"""The stochastic Chebyshev estimator at a fixed interval, degree and set of probes.

Nothing here checks its input: `logdet` is the entry point that does.
"""

from collections.abc import Callable, Iterator

import numpy as np

from submodular.core.checks.arrays import Floats

Product = Callable[[Floats], Floats]


def log_coefficients(bounds: tuple[float, float], degree: int) -> Floats:
    """Return c, where Σ c_k T_k interpolates log at the Chebyshev nodes of `bounds`."""
    from scipy.fft import dct

    low, high = bounds
    half_angles = np.pi * (np.arange(degree + 1) + 0.5) / (2 * degree + 2)
    coefficients = dct(np.log(low + (high - low) * np.cos(half_angles) ** 2)) / (degree + 1)
    coefficients[0] /= 2
    return coefficients


def chebyshev_samples(
    product: Product, probes: Floats, bounds: tuple[float, float], degree: int
) -> Floats:
    """Return vᵀ p(A) v for each probe v, where p interpolates log on `bounds`.

    Their mean over sign probes estimates log det A. `product` maps a block V to A @ V, and is
    called degree // 2 + 1 times. The probes are columns, of a matrix or of a stack of them.
    """
    steps = moment_pairs(product, probes, bounds)
    moments = [moment for _ in range(degree // 2 + 1) for moment in next(steps)]
    return np.tensordot(log_coefficients(bounds, degree), moments[: degree + 1], axes=1)


def moment_pairs(
    product: Product, probes: Floats, bounds: tuple[float, float]
) -> Iterator[tuple[Floats, Floats]]:
    """Yield vᵀ T_k v for k = (0, 1), (2, 3) and so on, at one product for each pair.

    T_2k = 2 T_k² − T_0 and T_2k+1 = 2 T_k T_k+1 − T_1 give both from the vectors T_k v.
    """
    middle, radius = (bounds[1] + bounds[0]) / 2, (bounds[1] - bounds[0]) / 2
    previous, current = probes, (product(probes) - middle * probes) / radius
    zeroth, first = _dots(previous, previous), _dots(previous, current)
    yield zeroth, first
    while True:
        previous, current = current, (product(current) - middle * current) * (2 / radius) - previous
        yield 2 * _dots(previous, previous) - zeroth, 2 * _dots(previous, current) - first


def _dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("...ij,...ij->...j", left, right)
