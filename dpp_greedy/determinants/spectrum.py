"""Find an interval around the spectrum, and so show that the matrix is positive definite.

Quadrature alone cannot: one zero eigenvalue among a million hardly moves it.
"""

import math

import numpy as np

from dpp_greedy.determinants.budget import Budget
from dpp_greedy.determinants.estimate import indefinite, singular
from dpp_greedy.determinants.operators import EPS, Operator
from dpp_greedy.determinants.recurrences import Lanczos

# A Gaussian probe gives an eigenvector less squared weight than this once in 125,000 draws.
_LEAST_WEIGHT = 1e-10
_BELOW, _ABOVE = 0.2, (1.001, 1.01, 1.05, 1.2, 2.0)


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
        needed = probe.steps_to_rule_out(_BELOW * least)
        highs = [
            point
            for point in greatest * np.array(_ABOVE)
            if needed and probe.steps_to_rule_out(point)
        ]
        if highs:
            budget.cost -= (probe.steps - needed) * operator.cost(1)
        else:
            budget.weigh(0)
        if highs or not budget.deepen([probe]):
            operator.low = max(operator.low, _BELOW * least if needed else zero / 2)
            operator.high = min(operator.high, highs[0] if highs else 2 * greatest)
            return bool(highs)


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
        if probe.steps_to_rule_out(0.0) or 2 * budget.matvecs > budget.limit:
            return
        budget.weigh(0)
        if not budget.deepen([probe]):
            return


class _GaussianProbe(Lanczos):
    """It has some weight on every eigenvector, which a vector of signs need not."""

    def __init__(self, operator: Operator, rng: np.random.Generator, budget: Budget) -> None:
        probe = operator.probes(rng).gaussians(1)
        squared_length = float(np.square(probe).sum())
        super().__init__(operator, probe, squared_length)
        self._enough = math.log(squared_length / _LEAST_WEIGHT)
        budget.run([self], 1)

    def extremes(self) -> tuple[float, float, float]:
        """Return the least and greatest Ritz values, and the size that rounding could give 0."""
        from scipy.linalg import eigvalsh_tridiagonal

        (self._diagonal,), (self._squares,), _ = self.jacobi()
        least, greatest = (
            eigvalsh_tridiagonal(self._diagonal, np.sqrt(self._squares[:-1]), "i", (rank, rank))[0]
            for rank in (0, self.steps - 1)
        )
        rounding = (32 * EPS + self.operator.noise) * abs(greatest)
        return least, greatest, max(self.operator.precision, rounding)

    def steps_to_rule_out(self, point: float) -> int:
        """Return how many steps showed next to no weight beyond a point outside `extremes`, or 0.

        The bound is Christoffel's function: 1 / Σ p_k(point)² over the orthonormal polynomials.
        """
        from scipy.linalg.lapack import dpttrf

        pivots = dpttrf(np.append(abs(self._diagonal - point), 1), np.sqrt(self._squares))[0][:-1]
        logs = 2 * np.log(np.maximum(pivots, 1e-300)) - np.log(np.maximum(self._squares, 1e-300))
        is_enough = np.logaddexp.accumulate(logs.cumsum()) > self._enough
        return int(is_enough.argmax()) + 1 if is_enough.any() else 0
