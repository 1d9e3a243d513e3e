"""Random vectors v of squared length n, for which vᵀ M v has the mean tr M."""

from types import ModuleType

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


class Probes:
    """Makes (n, count) blocks of probes, as arrays of the module `xp`."""

    xp: ModuleType = np

    def __init__(self, rng: np.random.Generator, n: int) -> None:
        self.rng, self.n = rng, n

    def signs(self, count: int) -> NDArray[np.int8]:
        return sign_probes(self.rng, self.n, count)

    def gaussians(self, count: int) -> NDArray[np.float64]:
        return self.rng.standard_normal((self.n, count))

    def coordinates(self, first: int, count: int) -> NDArray[np.int8]:
        return self.xp.eye(self.n, count, -first, np.int8)

    def paired(self, count: int) -> NDArray[np.float64]:
        """Give each pair of sign probes the squared entries 1 + a and 1 − a, where a sums to 0.

        Where few rows interact, a few sign probes often agree by chance and show no noise. These
        vary continuously, and a pair's mean still takes no noise from M's diagonal.
        """
        probes = self.signs(count).astype(np.float64)
        for first in range(0, count - 1 if self.n > 1 else 0, 2):
            wave = self._wave()
            probes[:, first] *= np.sqrt(1 + wave)
            if self.n == 2:  # The second probe would be the first one reversed.
                wave = self._wave()
            probes[:, first + 1] *= np.sqrt(1 - wave)
        return probes

    def _wave(self) -> NDArray[np.float64]:
        return np.cos((self._permutation() + self.rng.random()) * (2 * np.pi / self.n))

    def _permutation(self) -> NDArray[np.int64]:
        return self.rng.permutation(self.n)
