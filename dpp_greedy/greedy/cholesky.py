"""Low-rank approximation of a kernel by Cholesky pivots, greedy or random."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from dpp_greedy.greedy.conditioning import Floats
from dpp_greedy.greedy.driver import rounds
from dpp_greedy.greedy.factors.triangular import Triangular, TriangularStore
from dpp_greedy.greedy.in_memory import InMemory
from dpp_greedy.greedy.partial_factor import PartialFactor
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.rules.base import StoreNeeds
from dpp_greedy.greedy.rules.log_det import LogDetRule
from dpp_greedy.greedy.solver import choose_home
from dpp_greedy.greedy.state import Store
from submodular.core.checks.arrays import largest
from submodular.core.constraints import Constraints
from submodular.core.kernels import Kernel
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason

FIRST_RANK = 128  # Where the rank is not known, the work starts with this one.


@dataclass(frozen=True, eq=False, kw_only=True)
class PartialCholesky(Selection):
    """A `Selection`, with the low-rank approximation L ≈ factor @ factor.T that it gives.

    Attributes
    ----------
    factor : (n, len(given) + len(indices)) float64 array
        One column for each given item and each pick. Their rows form a lower triangle.
    variances : (n,) float64 array
        The diagonal of L − factor @ factor.T: each item's variance given the chosen ones.
    """

    factor: Floats
    variances: Floats


def partial_cholesky(
    kernel: Kernel,
    constraints: Constraints,
    rng: np.random.Generator | None = None,
    tolerance: float | None = None,
    progress: bool | None = None,
) -> PartialCholesky:
    """Pivot greedily, or at random given `rng`, until at most `tolerance` of the trace is left."""
    problem, given = Problem.for_kernel(kernel, constraints), constraints.given
    rank = most = constraints.most_picks
    if tolerance is not None or constraints.k is None:
        rank = min(most, FIRST_RANK)
    factor = PartialFactor(kernel, np.arange(kernel.n), len(given) + rank)
    factor.pivot_on(given, least=kernel.rank_floor)
    quality = np.ones(kernel.n) if kernel.quality is None else kernel.quality
    weights, start = np.square(quality / (largest(quality) or 1)), len(factor.chosen)
    trace = partial(np.einsum, "i,i", weights)  # BLAS would leave its threads spinning.
    goal = -np.inf if tolerance is None else tolerance * trace(factor.variance)
    with Progress(constraints.k, progress) as bar:
        # The driver would call for each of a callback's rows a second time.
        if rng is None and not kernel.reads_by_row:
            steps = _by_driver(factor, problem, rank, bar)
        else:
            steps = _by_odds(factor, problem, rng)
        while trace(factor.residual) > goal and next(steps, False):
            bar.update(len(factor.chosen) - start)
    kernel.check_for(factor.chosen)
    factor.rounding(np.flatnonzero(factor.residual < 0))  # This refuses an indefinite kernel.

    # The last block may have gone past the tolerance.
    made, residual = len(factor.chosen), factor.residual
    while made > start and trace(earlier := residual + factor.rows[made - 1] ** 2) <= goal:
        made, residual = made - 1, earlier
    otherwise = StopReason.TOLERANCE if trace(residual) <= goal else StopReason.RANK
    chosen, rows = factor.chosen[:made], factor.rows[:made]
    rows[:, chosen] = factor.lower[:made, :made].T
    variances = np.maximum(residual, kernel.ridge) * quality**2
    variances[chosen] = variances[given] = 0
    indices = chosen[start:]
    gains = 2 * (np.log(factor.lower.diagonal()[start:made]) + np.log(quality[indices]))
    if kernel.quality is not None:
        rows *= quality
    if start < len(given):  # A given item that the earlier ones explain has a column of zeros.
        rows = np.insert(rows, np.isin(given, chosen).cumsum()[~np.isin(given, chosen)], 0, axis=0)
    reason = problem.constraints.stop_reason(indices, otherwise)
    return PartialCholesky(
        indices, gains, float(gains.sum()), reason, factor=rows.T, variances=variances
    )


class _KeepingFactor(LogDetRule):
    def store(self, kernel: Kernel, needs: StoreNeeds) -> Store:
        return TriangularStore(kernel, needs.most_picks, may_stop_early=False)


def _by_driver(factor: PartialFactor, problem: Problem, rank: int, bar: Progress) -> Iterator[bool]:
    """Add exact greedy's picks to the factor. When they run out, ask for twice as many."""
    constraints, problem = problem.constraints, problem._replace(rule=_KeepingFactor())
    while len(problem.forced) < rank:
        problem = problem._replace(constraints=constraints._replace(k=rank))
        home = choose_home(problem, False, None)
        for _ in rounds(home, problem.most_picks):
            bar.update(max(len(home.new_picks), len(problem.forced)))
        picks, _, independent = home.finish()
        # Compiled code has formed much of the factor on the way.
        if isinstance(home, InMemory) and len(independent) == len(constraints.given):
            chosen = np.concatenate([independent, picks])
            home.update(np.delete(factor.items, chosen))
            lower = cast(Triangular, home.store.updater).lower
            factor.adopt(chosen, lower[:, : len(chosen)], home.run.state.residual)
        else:
            factor.pivot_on(picks[len(problem.forced) :])
        yield True
        if len(picks) < rank:
            return
        problem, rank = problem._replace(forced=picks), min(2 * rank, constraints.most_picks)


def _by_odds(
    factor: PartialFactor, problem: Problem, rng: np.random.Generator | None
) -> Iterator[bool]:
    weights = problem.constraints.start().free.astype(np.float64)
    if problem.bonus.size:
        weights *= np.exp(problem.bonus - largest(problem.bonus))
    total = len(factor.chosen) + problem.constraints.most_picks
    while (room := total - len(factor.chosen)) and factor.pivot_by_odds(weights, room, rng):
        yield True
