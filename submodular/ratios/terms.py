"""Each ratio is the least of many quotients. This file says how one quotient is read."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arguments import Seed, as_count, as_generator
from submodular.core.checks.arrays import as_real_array
from submodular.objectives.base import require_objective
from submodular.objectives.states import Floats

Witness = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Ratio:
    """A submodularity ratio or a curvature.

    Attributes
    ----------
    value : float
        The ratio.
    exact : bool
        False if the sets were sampled. The true γ or α may then be lower, and the true
        curvature higher, so the value proves nothing.
    witness : tuple of tuples of int, or None
        The sets that attain `value`: `(W, M)` for γ, and `(U, M, (v,))` for α and curvature.
        None if no denominator is positive, or if the value is known without a search.
    """

    value: float
    exact: bool
    witness: Witness | None


class Term(NamedTuple):
    """One quotient. `rounding` is how far its two parts may be off."""

    numerator: float = math.inf
    denominator: float = 0.0
    rounding: float = 0.0
    witness: Witness | None = None

    def rank(self) -> float:
        """Return the quotient, raised so that rounding alone never makes a term the least."""
        if self.denominator <= self.rounding:
            return math.inf
        return (self.numerator + self.rounding) / self.denominator

    def as_ratio(self, exact: bool) -> Ratio:
        # A sample may hold no term that is 1 by definition, as when M is one item.
        if self.rank() == math.inf or self.numerator > self.denominator + self.rounding:
            return Ratio(1.0, exact, None)
        if abs(self.numerator - self.denominator) <= self.rounding:
            return Ratio(1.0, exact, self.witness)
        if abs(self.numerator) <= self.rounding:
            return Ratio(0.0, exact, self.witness)
        return Ratio(float(self.numerator / self.denominator), exact, self.witness)


class Survey:
    """The function whose ratio is wanted, and the options that all ratios share."""

    def __init__(
        self, f: Any, max_evaluations: int, samples: int, rng: Seed, progress: bool | None
    ) -> None:
        self.is_table = not callable(f)
        if self.is_table:
            f = as_real_array(f, "f").astype(np.float64, copy=False)
            if f.ndim != 1 or f.size.bit_count() != 1:
                raise ValueError(
                    f"f must be an objective, or a table of 2**n values; got shape {f.shape}"
                )
        else:
            require_objective(f)
        self._f = f
        self.n: int = f.size.bit_length() - 1 if self.is_table else f.n
        self.submodular: bool = not self.is_table and f.submodular
        self.limit = as_count(max_evaluations, "max_evaluations")
        self.samples = as_count(samples, "samples", minimum=1)
        self.rng, self.show = as_generator(rng), progress

    def can_enumerate(self, inside: int, size: int) -> bool:
        """Say so for every subset of so many items, joined to at most `size` others."""
        return self.is_table or family_size(self.n, inside, size, self.limit) <= self.limit

    def values(self, masks: NDArray[np.bool_], sets_in_all: float) -> Floats:
        """Return some sets' values. The number that the job needs in all decides the engine."""
        f, adds = self._f, sets_in_all * (1 + np.count_nonzero(masks) / len(masks))
        if self.is_table:
            values = f[masks @ (1 << np.arange(self.n))]
        else:
            values = f.on_either_engine(lambda: f.values(masks), adds, 1e-4 * adds)
        finite = np.isfinite(values)
        if not finite.all():
            row = finite.argmin()
            raise ValueError(
                f"ratios need finite values, but f is {values[row]} on the subset "
                f"{np.flatnonzero(masks[row]).tolist()}"
            )
        return values


def family_size(n: int, inside: int, size: int, limit: int) -> float:
    """Return how many sets a family has, or infinity once that passes `limit`."""
    total = 0
    for tail in range(min(size, n - inside) + 1):
        total += math.comb(n - inside, tail) << inside
        if total > limit:
            return math.inf
    return total


def rounding_in(values: Floats) -> float:
    """Return the size below which a difference of these values counts as 0."""
    low, high = float(values.min()), float(values.max())
    return 1e-12 * (high - low) + 1e-14 * max(high, -low)


def as_witness(*sets: Any) -> Witness:
    return tuple(tuple(np.sort(np.asarray(items, np.int64)).tolist()) for items in sets)
