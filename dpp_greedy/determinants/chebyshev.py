"""The stochastic Chebyshev estimator at a fixed interval, degree and set of probes.

Nothing here checks its input: `logdet` is the entry point that does.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

Block = NDArray[np.float64]
Product = Callable[[Block], Block]


def log_coefficients(bounds: tuple[float, float], degree: int) -> NDArray[np.float64]:
    """Return c, where Σ c_k T_k interpolates log at the Chebyshev nodes of `bounds`."""
    from scipy.fft import dct

    low, high = bounds
    half_angles = np.pi * (np.arange(degree + 1) + 0.5) / (2 * degree + 2)
    coefficients = dct(np.log(low + (high - low) * np.cos(half_angles) ** 2)) / (degree + 1)
    coefficients[0] /= 2
    return coefficients


def chebyshev_samples(
    product: Product, probes: Block, bounds: tuple[float, float], degree: int
) -> NDArray[np.float64]:
    """Return vᵀ p(A) v for each probe v, where p interpolates log on `bounds`.

    Their mean over sign probes estimates log det A. It takes degree // 2 + 1 products.

    Parameters
    ----------
    product : callable
        Maps a block V to A @ V.
    probes : (..., n, m) array
        The probes, as columns. For p matrices that share them, broadcast them to (p, n, m)
        and let `product` multiply each layer by its own matrix.
    bounds : (low, high)
        An interval around the spectrum, with 0 < low < high.
    degree : int
        The degree of p.

    Returns
    -------
    (..., m) array
    """
    steps = moment_pairs(product, probes, bounds)
    moments = [moment for _ in range(degree // 2 + 1) for moment in next(steps)]
    return np.tensordot(log_coefficients(bounds, degree), moments[: degree + 1], axes=1)


def moment_pairs(
    product: Product, probes: Block, bounds: tuple[float, float]
) -> Iterator[tuple[Block, Block]]:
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


def _dots(left: Block, right: Block) -> Block:
    return np.einsum("...ij,...ij->...j", left, right)
