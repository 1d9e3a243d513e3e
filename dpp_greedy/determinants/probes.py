"""Random vectors v of squared length n, for which vᵀ M v has the mean tr M."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def sign_probes(rng: np.random.Generator, n: int, count: int) -> NDArray[np.int8]:
    """Return an (n, count) block of random signs."""
    size = n * count
    bits = np.unpackbits(np.frombuffer(rng.bytes(-(-size // 8)), np.uint8), count=size)
    signs = bits.view(np.int8).reshape(n, count)
    signs *= 2
    signs -= 1
    return signs


def with_paired_sizes(rng: np.random.Generator, signs: NDArray[np.int8]) -> NDArray[Any]:
    """Give each pair of probes the squared entries 1 + a and 1 − a, where a sums to 0.

    Where few rows interact, a few sign probes often agree by chance and show no noise. These
    vary continuously, and a pair's mean still takes no noise from M's diagonal.
    """
    (n, count), probes = signs.shape, signs.astype(np.float64)
    for first in range(0, count - 1 if n > 1 else 0, 2):
        wave = _wave(rng, n)
        probes[:, first] *= np.sqrt(1 + wave)
        if n == 2:  # The second probe would be the first one reversed.
            wave = _wave(rng, n)
        probes[:, first + 1] *= np.sqrt(1 - wave)
    return probes


def _wave(rng: np.random.Generator, n: int) -> NDArray[np.float64]:
    return np.cos((rng.permutation(n) + rng.random()) * (2 * np.pi / n))
