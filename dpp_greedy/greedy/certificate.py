"""Proven upper bounds on the best log det. docs/selection.md states them.

Like `Conditioned`, this keeps to SciPy's BLAS: NumPy's has threads of its own, and the two fight.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.conditioning import STRIP, Conditioned
from dpp_greedy.greedy.problem import Picks, Problem
from submodular.core.kernels import MatrixKernel
from submodular.core.kernels.pairs import subtract_rows
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.threads import map_ranges

_LEVELS = 12
_MOST_FOR_DENSE_BOUNDS = 512
_ROUNDING_PER_PICK = 1e-9


def upper_bound(problem: Problem, picks: Picks) -> float:
    """Bound the value of any allowed set with as many items as `picks` or more."""
    eligible = np.flatnonzero(problem.constraints.start().free)
    if not eligible.size or not (picks.indices.size or problem.stops_at_baseline):
        return 0.0
    bonus = problem.bonus if problem.bonus.size else np.zeros(problem.kernel.n)
    bound = _shrunken_hadamard(problem, picks, eligible, bonus)
    if len(eligible) <= _MOST_FOR_DENSE_BOUNDS:
        bound = _tighten(bound, problem, picks, eligible, bonus)
    return float(bound + _ROUNDING_PER_PICK * len(picks.indices) + 1e-14 * abs(bound))


def _shrunken_hadamard(
    problem: Problem, picks: Picks, eligible: NDArray[np.int64], bonus: NDArray[np.float64]
) -> float:
    """Shrink each pick's direction by a factor θ, and apply Hadamard's inequality.

    A determinant loses at most the product of the factors, so the bound holds for any of them.
    """
    variance = problem.kernel.base_diagonal + problem.kernel.ridge
    floor = problem.kernel.rank_floor
    # Any of the picks will do, so leave out those whose directions are mostly rounding.
    sound = picks.indices[_are_sound(problem, picks)]
    state = Conditioned(problem.kernel, np.concatenate([picks.given, sound]))
    given = min(len(picks.given), len(state.chosen))
    gains = 2 * np.log(state.lower.diagonal()[given:]) + bonus[state.chosen[given:]]
    levels = np.linspace(gains.min(), gains.max(), _LEVELS) if gains.size else np.zeros(1)
    log_shrink = np.clip(levels[:, None] - gains, -600, 0)
    negated, parts = -np.exp(log_shrink), []
    for span in state.spans(len(eligible)):
        items = eligible[span]
        factor, residual = state.project(items)
        shrunk = np.empty((len(levels), len(items)))
        shrunk[:] = residual + floor * variance[items] + 1e-300
        task = partial(_subtract_squares, negated, factor[given:], shrunk)
        map_ranges(task, len(items), 2 * len(levels) * factor.size)
        np.log(shrunk, out=shrunk)
        parts.append(np.add(shrunk, bonus[items], out=shrunk))
    return min(
        _best_total(problem, picks, eligible, np.concatenate(terms)) - lost
        for lost, *terms in zip(log_shrink.sum(axis=1), *parts, strict=True)
    )


@jit_in_place
def _subtract_squares(weights: Any, factor: Any, out: Any, start: int, stop: int) -> None:
    """Square a range of the factor's columns in place, and take `weights @ factor` from `out`."""
    for first in range(start, stop, STRIP):
        last = min(first + STRIP, stop)
        for row in range(len(factor)):
            values = factor[row, first:last]
            for i in range(len(values)):
                values[i] *= values[i]
        for level in range(len(out)):
            subtract_rows(weights[level], factor, first, out[level, first:last])


def _are_sound(problem: Problem, picks: Picks) -> NDArray[np.bool_]:
    variance = problem.kernel.base_diagonal[picks.indices] + problem.kernel.ridge
    return picks.pivots > np.sqrt(problem.kernel.rank_floor) * variance


def _tighten(
    bound: float,
    problem: Problem,
    picks: Picks,
    eligible: NDArray[np.int64],
    bonus: NDArray[np.float64],
) -> float:
    """Return the least of `bound`, the spectral bound and the exchange bound."""
    from scipy.linalg import eigvalsh
    from scipy.linalg.blas import dtrsm
    from scipy.linalg.lapack import dpotrf

    if isinstance(problem.kernel, MatrixKernel):
        problem.kernel.check()
    state = Conditioned(problem.kernel, np.concatenate([picks.given, picks.indices]))
    factor, residual = state.project(eligible)
    of_given, of_picks = factor[: len(picks.given)], factor[len(picks.given) :]
    matrix = state.kernel.block(eligible, eligible)
    rounding = len(eligible) * problem.kernel.rank_floor * matrix.diagonal().max() + 1e-300
    if of_given.size:
        matrix -= np.einsum("si,sj->ij", of_given, of_given)
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] -= 1e9 * rounding
    if not dpotrf(shifted.T, lower=True, overwrite_a=True, clean=False)[1]:
        # Every eigenvalue is far above rounding. Adding an item gains at most its present gain.
        # Dropping one loses at least its gain given every other item.
        inside = np.flatnonzero(np.isin(eligible, picks.indices))
        units = np.zeros((len(eligible), len(inside)), order="F")
        units[inside, np.arange(len(inside))] = 1
        roots = dtrsm(1.0, dpotrf(matrix.T, lower=True, clean=False)[0], units, lower=True)
        residual[inside] = 1 / np.square(roots).sum(axis=0)
        terms = bonus[eligible] + np.log(residual)
        best = _best_total(problem, picks, eligible, terms)
        bound = min(bound, float(problem.gains(picks).sum() - terms[inside].sum()) + best)
    bonuses = np.sort(bonus[eligible])[::-1]
    if len(of_picks) == len(picks.indices) > 0 and _are_sound(problem, picks).all():
        # The picks explain only part of the matrix, so that part's eigenvalues are no larger.
        spectral_at_least = _log_det_of_gram(of_picks) + bonuses[: len(of_picks)].sum()
        if spectral_at_least >= bound:
            return bound
    values = eigvalsh(matrix, driver="evd", check_finite=False)
    logs = np.log(np.maximum(values, 0) + rounding)[::-1]
    return min(bound, _best_prefix(problem, picks, logs + bonuses))


def _log_det_of_gram(rows: NDArray[np.float64]) -> float:
    from scipy.linalg.blas import dsyrk
    from scipy.linalg.lapack import dpotrf

    root, failed_at = dpotrf(dsyrk(1.0, rows.T, trans=True))
    return -np.inf if failed_at else 2 * float(np.log(root.diagonal()).sum())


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
    if 0 < (most := constraints.most_picks) < len(terms) // 16:
        terms = np.partition(terms, -most)[-most:]
    return _best_prefix(problem, picks, np.sort(terms)[::-1])


def _best_prefix(problem: Problem, picks: Picks, terms: NDArray[np.float64]) -> float:
    """A budget or a cap can stop greedy short of a size that another set reaches."""
    fewest = 0 if problem.stops_at_baseline else len(picks.indices)
    totals = np.concatenate([[0.0], terms[: problem.constraints.most_picks].cumsum()])
    return float(totals[fewest:].max())
