"""Find an interval around the spectrum, and so show that the matrix is positive definite.

Quadrature alone cannot: one zero eigenvalue among a million hardly moves it.
"""

from typing import Any

import numpy as np

from dpp_greedy.determinants.budget import Budget
from dpp_greedy.determinants.estimate import indefinite, singular
from dpp_greedy.determinants.operators import EPS, Operator
from dpp_greedy.determinants.recurrences import Lanczos
from submodular.core.native.compiling import jit_in_place

# A Gaussian probe gives an eigenvector less squared weight than this once in 125,000 draws.
_LEAST_WEIGHT = 1e-10
_BELOW = (0.95, 0.8, 0.6, 0.4, 0.2)
_ABOVE = (1.001, 1.01, 1.05, 1.2, 2.0)


def find_interval(operator: Operator, rng: np.random.Generator, budget: Budget) -> bool:
    """Tighten the operator's interval by Lanczos steps on one Gaussian probe.

    The steps go on until the probe provably has next to no weight outside the interval. If the
    work limit comes first the result is False, and the interval is only a guess.
    """
    probe = _GaussianProbe(operator, rng, budget)
    while True:
        least, greatest, zero = probe.extremes()
        if least <= zero:
            raise indefinite(operator.name) if least < -8 * zero else singular(operator.name)
        lows, highs = (
            [point for point in edge * np.array(ratios) if probe.ends_before(point)]
            for edge, ratios in ((least, _BELOW), (greatest, _ABOVE))
        )
        found = bool(lows and highs)
        if found or not budget.deepen([probe]):
            operator.low = max(operator.low, lows[0] if lows else zero / 2)
            operator.high = min(operator.high, highs[0] if highs else 2 * greatest)
            return found


def check_bounds(operator: Operator, rng: np.random.Generator, budget: Budget) -> None:
    """Raise if the caller's interval hides an eigenvalue at or below 0.

    The interval is believed once half the work limit has gone without evidence against it.
    """
    assert budget.limit is not None
    probe = _GaussianProbe(operator, rng, budget)
    while True:
        least, _, zero = probe.extremes()
        if least < operator.low - 8 * zero:
            raise operator.outside_interval()
        if probe.ends_before(0.0) or 2 * budget.matvecs > budget.limit:
            return
        if not budget.deepen([probe]):
            return


class _GaussianProbe(Lanczos):
    """It has some weight on every eigenvector, which a vector of signs need not."""

    def __init__(self, operator: Operator, rng: np.random.Generator, budget: Budget) -> None:
        probe = operator.probes(rng).gaussians(1)
        squared_length = float(np.square(probe).sum())
        super().__init__(operator, probe, squared_length)
        self._negligible = _LEAST_WEIGHT / squared_length
        budget.run([self], 1)

    def extremes(self) -> tuple[float, float, float]:
        """Return the least and greatest Ritz values, and the size that rounding could give 0."""
        from scipy.linalg import eigvalsh_tridiagonal

        self._jacobi = self.jacobi()
        diagonal, couplings = self._jacobi.diagonal[0], self._jacobi.couplings[0]
        least, greatest = (
            eigvalsh_tridiagonal(diagonal, np.sqrt(couplings[:-1]), "i", (rank, rank))[0]
            for rank in (0, len(diagonal) - 1)
        )
        rounding = (32 * EPS + self.operator.noise) * abs(greatest)
        return least, greatest, max(self.operator.precision, rounding)

    def ends_before(self, point: float) -> bool:
        """Say whether next to no weight lies beyond a point outside the last `extremes`."""
        return _weight_beyond(*self._jacobi[:2], point) < self._negligible


@jit_in_place
def _weight_beyond(diagonals: Any, couplings: Any, point: float) -> float:
    """Bound the probe's share of weight beyond a point outside its Ritz values.

    The bound is Christoffel's function: 1 / Σ p_k(point)² over the orthonormal polynomials.
    """
    total, square, carried = 1.0, 1.0, 0.0
    for step in range(diagonals.shape[1]):
        coupling = couplings[0, step]
        if coupling == 0 or total > 1e100:
            return 0.0
        pivot = diagonals[0, step] - point - carried
        square *= pivot * pivot / coupling
        total, carried = total + square, coupling / pivot
    return 1 / total
