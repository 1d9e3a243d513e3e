"""Two ways to learn how a probe's weight is spread over the spectrum.

After k products both give the same k × k Jacobi matrix for each probe. Chebyshev's recurrence
needs an interval, and takes one pass per product, in float32 if allowed. Lanczos's needs no
interval and resolves wide or gappy spectra, but takes two passes in float64.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from dpp_greedy.determinants.operators import EPS, Floats, Operator
from submodular.core.checks.arrays import to_host
from submodular.core.kernels.blocks import Array
from submodular.core.native.compiling import jit_in_place


class Jacobi(NamedTuple):
    """One tridiagonal matrix for each probe. Arrays are (probes, steps)."""

    diagonal: Floats
    couplings: Floats  # The off-diagonal's squares; the last leads out of the matrix.
    padding: float = 0.0  # They describe the probes' weight, plus this much of Chebyshev's own.


class Recurrence(ABC):
    """A block of probes, advanced by one product at each step, with a relative rounding `noise`."""

    most_steps: int

    def __init__(self, operator: Operator, probes: Array, narrow: bool) -> None:
        self.operator, self.count, self.steps = operator, probes.shape[1], 0
        self.current, self.previous = operator.load(probes, narrow)
        self.noise = max(operator.noise, float(np.finfo(self.current.dtype).eps))
        self._history: list[Floats] = []

    def run(self, steps: int) -> None:
        """Take more steps. No step needs the host to have seen the results of the last."""
        stride = self.operator.steps_per_check
        for first in range(0, steps, stride):
            records = [self._step() for _ in range(min(stride, steps - first))]
            for record in to_host(self.operator.xp.stack(records)):
                self._check(record)
                self._history.append(record[:, : self.count])

    def _step(self) -> Array:
        record = self._advance()
        self.current, self.previous = self.previous, self.current
        self.steps += 1
        return record

    def _check(self, record: Floats) -> None:
        if not np.isfinite(record).all():
            raise ValueError(f"{self.operator.name} returned a NaN or infinite value in a product")

    @abstractmethod
    def _advance(self) -> Floats:
        """Overwrite `previous` with the next block, and return two numbers for each probe."""

    @abstractmethod
    def jacobi(self) -> Jacobi: ...

    @abstractmethod
    def powers(self) -> Floats:
        """Return vᵀBv / vᵀv and vᵀB²v / vᵀv for each probe v, as a (2, probes) array."""


class Lanczos(Recurrence):
    """It does not reorthogonalise. That delays convergence, but the bounds stay valid."""

    most_steps = 20_000

    def __init__(self, operator: Operator, probes: Array, squared_length: float) -> None:
        super().__init__(operator, probes, narrow=False)
        xp, width = operator.xp, self.current.shape[1]
        # The blocks stay unnormalised. These turn them into the Lanczos vectors.
        self._scale, self._previous_scale = xp.full(width, squared_length**-0.5), xp.zeros(width)
        self._coupling = xp.zeros(width)

    def _advance(self) -> Floats:
        operator, xp, scale = self.operator, self.operator.xp, self._scale
        weights = xp.zeros((3, len(scale)))
        weights[0], weights[2] = scale, -self._coupling * self._previous_scale
        diagonal = scale * operator.advance(self.current, self.previous, weights)[1]
        weights[0], weights[1], weights[2] = 0, -diagonal * scale, 1
        squares = operator.combine(self.current, self.current, self.previous, weights)[0]
        # A probe that has spanned an invariant subspace is finished, and goes on as zeros.
        squares = xp.where(squares <= (4 * EPS * diagonal) ** 2, 0.0, squares)
        if not self.steps:
            self._filler = diagonal[:1]
        diagonal = xp.where(scale > 0, diagonal, self._filler)
        self._coupling, self._previous_scale = xp.sqrt(squares), scale
        self._scale = 1 / xp.where(squares > 0, self._coupling, np.inf)
        return xp.stack([diagonal, squares])

    def jacobi(self) -> Jacobi:
        return Jacobi(*np.array(self._history).transpose(1, 2, 0).copy())

    def powers(self) -> Floats:
        mean, variance = self._history[0]
        return np.array([mean, mean**2 + variance])


class Chebyshev(Recurrence):
    """Two moments vᵀT_k(B)v from each product."""

    most_steps = 2_500

    def __init__(
        self, operator: Operator, probes: Array, squared_length: float, narrow: bool
    ) -> None:
        super().__init__(operator, probes, narrow)
        self._squared_length = squared_length
        operator.low = min(operator.low, operator.high / 3)  # A narrow interval magnifies rounding.
        self._middle = (operator.high + operator.low) / 2
        self._radius = (operator.high - operator.low) / 2
        weights = np.full((2, 3, self.current.shape[1]), -1.0)  # For the first step, and the rest.
        weights[0, 0], weights[1, 0] = 1 / self._radius, 2 / self._radius
        weights[:, 1] = -self._middle * weights[:, 0]
        self._weights = operator.xp.asarray(weights)

    def _advance(self) -> Floats:
        weights = self._weights[min(self.steps, 1)]
        return self.operator.advance(self.current, self.previous, weights) / self._squared_length

    def _check(self, record: Floats) -> None:
        if record[0].max() > 2:  # |T_k| ≤ 1 on the interval. This stops the growth outside it.
            raise self.operator.outside_interval()
        super()._check(record)

    def _moments(self) -> Floats:
        """Use T_2k = 2 T_k² − T_0 and T_2k−1 = 2 T_k T_k−1 − T_1."""
        squares, crosses = np.array(self._history).transpose(1, 2, 0)
        moments = np.ones((self.count, 2 * self.steps + 1))
        moments[:, 1::2], moments[:, 2::2] = 2 * crosses - crosses[:, :1], 2 * squares - 1
        return moments

    def powers(self) -> Floats:
        squares, crosses = self._history[0]
        mean = self._middle + self._radius * crosses
        return np.array(
            [mean, self._radius**2 * squares + self._middle * (2 * mean - self._middle)]
        )

    def jacobi(self) -> Jacobi:
        """Convert the moments, which is ill-conditioned where the spectrum has gaps.

        A little of Chebyshev's own weight function fills the gaps, and adds only to moment 0.
        """
        moments, padding = self._moments(), max(1e-10, 8 * self.noise * self.steps)
        # More than this could hide weight outside an interval that the caller has only claimed.
        most = 1.0 if self.operator.bounds is None else max(1e-5, 20 * padding)
        while True:
            moments[:, 0] = 1 + padding
            reflections = np.empty((self.count, 2 * self.steps))
            _find_reflections(moments.copy(), moments.copy(), reflections)
            if (np.abs(reflections) < 1).all():
                break
            padding *= 16
            if padding > most:  # No weight within the interval has these moments.
                raise self.operator.outside_interval()
        # Geronimus's relations, from the unit circle to the interval.
        even, odd = reflections[:, 0::2], reflections[:, 1::2]
        first = np.full((self.count, 1), -1.0)
        last_even, last_odd = np.hstack([first, even[:, :-1]]), np.hstack([first, odd[:, :-1]])
        half = self._radius / 2
        return Jacobi(
            self._middle + half * ((1 - last_odd) * even - (1 + last_odd) * last_even),
            half**2 * (1 - last_odd) * (1 - even**2) * (1 + odd),
            padding,
        )


@jit_in_place
def _find_reflections(forwards: Floats, backwards: Floats, reflections: Floats) -> None:
    """Run Schur's algorithm on the Toeplitz matrix of each row of moments, given two copies."""
    for probe in range(len(reflections)):
        backward = backwards[probe]
        for order in range(1, len(backward)):
            ahead = forwards[probe, order:]
            reflection = reflections[probe, order - 1] = ahead[0] / backward[0]
            for lag in range(len(ahead)):
                early, late = backward[lag], ahead[lag]
                backward[lag], ahead[lag] = early - reflection * late, late - reflection * early
