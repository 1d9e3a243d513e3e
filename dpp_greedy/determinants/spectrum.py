"""Find an interval around the spectrum, and so show that the matrix is positive definite.

Quadrature alone cannot: one zero eigenvalue among a million hardly moves it.
"""

from typing import Any

import numpy as np

from dpp_greedy.determinants.budget import Budget
from dpp_greedy.determinants.estimate import indefinite, singular
from dpp_greedy.determinants.operators import EPS, Operator
from dpp_greedy.determinants.recurrences import Lanczos
from submodular.compiling import jit_in_place

# A Gaussian probe gives an eigenvector less squared weight than this once in 125,000 draws.
_LEAST_WEIGHT = 1e-10
_BELOW = (0.95, 0.8, 0.6, 0.4, 0.2)
_ABOVE = (1.001, 1.01, 1.05, 1.2, 2.0)


def find_interval(operator: Operator, rng: np.random.Generator, budget: Budget) -> bool:
    """Tighten the operator's interval by Lanczos steps on one Gaussian probe.

    The steps go on until the probe provably has next to no weight outside the interval. If the
    work limit comes first the result is False, and the interval is only a guess.
    """
    from scipy.linalg import eigvalsh_tridiagonal

    probe = rng.standard_normal((operator.n, 1))
    squared_length = float(np.square(probe).sum())
    lanczos, negligible = Lanczos(operator, probe, squared_length), _LEAST_WEIGHT / squared_length
    budget.run([lanczos], 1)
    while True:
        jacobi = lanczos.jacobi()
        diagonal, couplings = jacobi.diagonal[0], jacobi.couplings[0]
        least, greatest = (
            eigvalsh_tridiagonal(diagonal, np.sqrt(couplings[:-1]), "i", (rank, rank))[0]
            for rank in (0, len(diagonal) - 1)
        )
        zero = max(operator.precision, (32 * EPS + operator.noise) * abs(greatest))
        if least <= zero:
            raise indefinite(operator.name) if least < -8 * zero else singular(operator.name)
        lows, highs = (
            [x for x in edge * np.array(ratios) if _weight_beyond(*jacobi[:2], x) < negligible]
            for edge, ratios in ((least, _BELOW), (greatest, _ABOVE))
        )
        found = bool(lows and highs)
        if found or not budget.deepen([lanczos]):
            operator.low = max(operator.low, lows[0] if lows else zero / 2)
            operator.high = min(operator.high, highs[0] if highs else 2 * greatest)
            return found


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
