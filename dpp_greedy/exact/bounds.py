"""Proven upper bounds on the best log det. docs/selection.md states them.

Like `Conditioned`, this keeps to SciPy's BLAS: NumPy's has threads of its own, and the two fight.
"""

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.exact.conditioning import Conditioned
from dpp_greedy.exact.problem import Picks, Problem
from dpp_greedy.exact.triangular import entry_rank_floor
from submodular.kernels import MatrixKernel

_LEVELS = 12
_MOST_FOR_DENSE_BOUNDS = 512
_ROUNDING_PER_PICK = 1e-9


def upper_bound(problem: Problem, picks: Picks) -> float:
    """Bound the value of any allowed set with as many items as `picks` or more."""
    eligible = np.flatnonzero(problem.constraints.start().free)
    if not eligible.size or not (picks.indices.size or problem.stops_at_baseline):
        return 0.0
    bonus = problem.bonus if problem.bonus.size else np.zeros(problem.kernel.n)
    bounds = _shrunken_hadamard(problem, picks, eligible, bonus)
    if len(eligible) <= _MOST_FOR_DENSE_BOUNDS:
        bounds += _spectral_and_exchange(problem, picks, eligible, bonus)
    bound = min(bounds)
    return bound + _ROUNDING_PER_PICK * len(picks.indices) + 1e-14 * abs(bound)


def _shrunken_hadamard(
    problem: Problem, picks: Picks, eligible: NDArray[np.int64], bonus: NDArray[np.float64]
) -> list[float]:
    """Shrink each pick's direction by a factor θ, and apply Hadamard's inequality.

    A determinant loses at most the product of the factors, so the bound holds for any of them.
    """
    from scipy.linalg.blas import dgemm

    variance = problem.kernel.base_diagonal + problem.kernel.ridge
    floor = entry_rank_floor(problem.kernel)
    # Any of the picks will do, so leave out those whose directions are mostly rounding.
    sound = picks.indices[picks.pivots > np.sqrt(floor) * variance[picks.indices]]
    state = Conditioned(problem.kernel, np.concatenate([picks.given, sound]))
    given = min(len(picks.given), len(state.chosen))
    gains = 2 * np.log(state.lower.diagonal()[given:]) + bonus[state.chosen[given:]]
    levels = np.linspace(gains.min(), gains.max(), _LEVELS) if gains.size else np.zeros(1)
    log_shrink = np.clip(levels[:, None] - gains, -600, 0)
    terms = np.empty((len(levels), problem.kernel.n))
    for items, factor, residual in state.blocks(eligible):
        shrunk = residual + dgemm(1.0, np.square(factor[given:]).T, np.exp(log_shrink).T).T
        terms[:, items] = bonus[items] + np.log(shrunk + floor * variance[items] + 1e-300)
    return [
        _best_total(problem, picks, eligible, row[eligible]) - lost
        for row, lost in zip(terms, log_shrink.sum(axis=1), strict=True)
    ]


def _spectral_and_exchange(
    problem: Problem, picks: Picks, eligible: NDArray[np.int64], bonus: NDArray[np.float64]
) -> list[float]:
    from scipy.linalg import eigvalsh, inv

    if isinstance(problem.kernel, MatrixKernel):
        problem.kernel.check()
    state = Conditioned(problem.kernel, picks.given)
    factor = state.solve(state.kernel.block(state.chosen, eligible))
    matrix = state.kernel.block(eligible, eligible)
    rounding = len(eligible) * entry_rank_floor(problem.kernel) * matrix.diagonal().max() + 1e-300
    matrix -= np.einsum("si,sj->ij", factor, factor)
    values = eigvalsh(matrix, driver="evd", check_finite=False)
    logs = np.log(np.maximum(values, 0) + rounding)[::-1]
    bounds = [_best_prefix(problem, picks, logs + np.sort(bonus[eligible])[::-1])]
    if values[0] > 1e9 * rounding:
        # Adding an item gains at most its present gain. Dropping one loses at least its gain
        # given every other item.
        state = Conditioned(problem.kernel, np.concatenate([picks.given, picks.indices]))
        residual = np.concatenate([block[2] for block in state.blocks(eligible)])
        inside = np.isin(eligible, picks.indices)
        terms = bonus[eligible] + np.log(np.where(inside, 1 / inv(matrix).diagonal(), residual))
        best = _best_total(problem, picks, eligible, terms)
        bounds.append(float(problem.gains(picks).sum() - terms[inside].sum()) + best)
    return bounds


def _best_total(
    problem: Problem, picks: Picks, items: NDArray[np.int64], terms: NDArray[np.float64]
) -> float:
    """Return the largest sum of terms that the group caps and the size allow."""
    constraints = problem.constraints
    if constraints.group.size:
        order = np.lexsort((-terms, constraints.group[items]))
        group = constraints.group[items[order]]
        place = np.arange(len(group)) - np.searchsorted(group, group)
        terms = terms[order[place < constraints.room[group]]]
    return _best_prefix(problem, picks, np.sort(terms)[::-1])


def _best_prefix(problem: Problem, picks: Picks, terms: NDArray[np.float64]) -> float:
    """A budget or a cap can stop greedy short of a size that another set reaches."""
    fewest = 0 if problem.stops_at_baseline else len(picks.indices)
    totals = np.append(0, np.cumsum(terms[: problem.constraints.most_picks]))
    return float(totals[fewest:].max())
