"""The block product: the only code that touches the matrix or the probes during an estimate.

Costs are rough nanoseconds. They decide between methods and are never measured, so that a
seed always gives the same result.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from types import ModuleType

import numpy as np

from dpp_greedy.determinants.estimate import outside_bounds
from dpp_greedy.determinants.probes import Probes
from submodular.core.checks.arrays import Floats, read_only
from submodular.core.kernels.blocks import Array
from submodular.core.kernels.rows import READ_COST
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.threads import map_ranges

NO_SHIFT = np.zeros(1)
EPS = float(np.finfo(np.float64).eps)
LANES = 16
# Sums are taken over fixed chunks of rows, so the number of threads cannot change them.
CHUNK = 128
_CALL_COST = 30_000


class Operator:
    """A symmetric matrix B = gain · product, with log det A = offset + log det B.

    B's diagonal is near 1. Whoever builds it fills in what else is known.
    """

    product: Callable[[Array], Array]
    low, high = 0.0, math.inf  # around B's spectrum; while `low` is 0, B may not be definite
    bounds: tuple[float, float] | None = None  # the caller's interval for A, if they come from it
    definite = False  # A's form proves it positive definite, whatever `bounds` claims.
    traces: tuple[float, ...] = ()  # as many of tr B and tr B² as are known
    offset, offset_error, gain = 0.0, 0.0, 1.0
    noise = precision = EPS  # the relative rounding in a float64 product, and in A's entries
    shifts = NO_SHIFT  # the multiples of I, from 0 up, to add to B
    xp: ModuleType = np
    steps_per_check = 1  # how many steps may be queued before the host reads their sums
    is_sparse = False

    def __init__(self, name: str, n: int, block_cost: float, vector_cost: float) -> None:
        self.name, self.n = name, n
        self.block_cost, self.vector_cost = block_cost + _CALL_COST, vector_cost
        self.width = LANES if self.block_cost < 32 * vector_cost else 4 * LANES  # probes in a block

    @cached_property
    def _gains(self) -> Array:
        return self.xp.asarray([[self.gain], [1.0], [1.0]])

    def cost(self, count: int) -> float:
        """Return the cost of multiplying `count` vectors."""
        return math.ceil(count / self.width) * self.block_cost + count * self.vector_cost

    def outside_interval(self) -> ValueError:
        """Return the error for a spectrum that is seen to leave the interval."""
        if self.bounds is not None:
            return outside_bounds(self.name, self.bounds)
        return ValueError(
            f"{self.name} is singular to within rounding, or its products are not those of one "
            "fixed matrix: its spectrum has left the interval that was found for it"
        )

    def use_rows(self, centres: Array, spreads: Array, precision: float) -> bool:
        """Take Gershgorin's interval, from B's diagonal (None for 1) and each Σ_j |A_ij| / A_ii.

        Return whether weak dominance might yet give the interval a lower end.
        """
        widest, rounding = float(spreads.max()), 8 * precision
        self.definite = widest < 2 - 1000 * rounding
        ends = 2 - widest, widest
        if centres is not None:
            ends = float((centres * (2 - spreads)).min()), float((centres * spreads).max())
        self.low, self.high = 0.99 * ends[0] if self.definite else 0.0, 1.001 * ends[1]
        return not self.definite and widest <= 2 + rounding and self.bounds is None

    def probes(self, rng: np.random.Generator) -> Probes:
        return Probes(rng, self.n)

    def load(self, probes: Array, narrow: bool) -> tuple[Array, Array]:
        """Return the probes as a block, and a block of zeros. `narrow` permits float32."""
        return probes.astype(np.float64, order="C"), np.zeros(probes.shape)

    def advance(self, current: Array, target: Array, weights: Array) -> Array:
        """Set `target` to w₀ · B @ current + w₁ · current + w₂ · target, column by column.

        Return each column's products target · target and target · current.
        """
        weights = weights * self._gains
        return self.combine(self.product(current), current, target, weights)

    def combine(self, image: Array, current: Array, target: Array, weights: Array) -> Array:
        """Like `advance`, with `image` in place of B @ current."""
        # Several rows are laid side by side, so that the inner loop is long enough to vectorise.
        width = current.shape[1]
        weights = np.tile(weights, max(1, CHUNK // width))
        sums = np.zeros((-(-current.size // (CHUNK * weights.shape[1])), 2, weights.shape[1]))
        blocks = read_only(image).ravel(), current.ravel(), target.ravel()
        map_ranges(partial(_combine, *blocks, weights, sums), len(sums), READ_COST * current.size)
        return sums.sum(axis=0).reshape(2, -1, width).sum(axis=1)


def sparse_costs(n: int, entries: int) -> tuple[float, float]:
    """Return the cost of a sparse product for each block, and for each vector in it."""
    return 0.6 * entries, 0.3 * n + 0.01 * entries


@jit_in_place
def _combine(
    image: Floats,
    current: Floats,
    target: Floats,
    weights: Floats,
    sums: Floats,
    first: int,
    last: int,
) -> None:
    span = weights.shape[1]
    for chunk in range(first, last):
        squares, crosses = sums[chunk, 0], sums[chunk, 1]
        for at in range(chunk * CHUNK * span, min((chunk + 1) * CHUNK * span, len(image)), span):
            mapped, own, new = (
                image[at : at + span],
                current[at : at + span],
                target[at : at + span],
            )
            for j in range(len(own)):
                value = weights[0, j] * mapped[j] + weights[1, j] * own[j] + weights[2, j] * new[j]
                new[j] = value
                squares[j] += value * value
                crosses[j] += value * own[j]
