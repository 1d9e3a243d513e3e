"""The partial Cholesky factor that exact greedy builds as it goes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_greedy.greedy.driver import rounds
from dpp_greedy.greedy.factors.triangular import TriangularStore
from dpp_greedy.greedy.in_memory import InMemory
from dpp_greedy.greedy.problem import Picks, Problem
from dpp_greedy.greedy.refresh import CompiledRun
from dpp_greedy.greedy.rules.log_det import LogDetRule
from dpp_greedy.greedy.scoring import SUSPECT
from dpp_greedy.greedy.solver import as_selection
from submodular.core.checks.arguments import as_count
from submodular.core.constraints import parse_constraints
from submodular.core.kernels.checks import refuse_negative_variance
from submodular.core.kernels.matrices import as_kernel
from submodular.core.native.compiling import jit_in_place
from submodular.core.progress import Progress
from submodular.core.selection import Selection

# The picks, the factor and the residuals. The picks' residuals and upper triangle are undefined.
_Outcome = tuple[Picks, NDArray[np.float64], NDArray[np.float64]]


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

    factor: NDArray[np.float64]
    variances: NDArray[np.float64]


def pivoted_cholesky(
    L: Any,
    k: int,
    *,
    given: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    progress: bool | None = None,
) -> PartialCholesky:
    """Make the picks of `greedy_map(L, k)`, and return their Cholesky factor too.

    The picks serve as a Gaussian process's inducing points, and the factor as a preconditioner.
    This takes O(n · k²) time and O(n · k) memory.

    Parameters
    ----------
    L, k, given, exclude, progress
        As for `greedy_map`.

    Examples
    --------
    >>> result = pivoted_cholesky([[4.0, 2.0], [2.0, 3.0]], 1)
    >>> result.factor.ravel(), result.variances
    (array([2., 1.]), array([0., 2.]))
    """
    kernel = as_kernel(L)
    problem = Problem.for_kernel(
        kernel, parse_constraints(kernel.n, as_count(k, "k"), given, exclude)
    )
    with Progress(k, progress) as bar:
        picks, factor, residual = _by_rows(problem, bar)
    chosen = np.concatenate([problem.constraints.given, picks.indices])
    factor[chosen] = np.tril(factor[chosen])
    variances = np.maximum(residual, kernel.ridge)
    variances[chosen] = 0
    if kernel.quality is not None:
        factor *= kernel.quality[:, None]
        variances *= kernel.quality**2
    selection = as_selection(problem, picks)
    return PartialCholesky(**vars(selection), factor=factor, variances=variances)


class _WithFactor(LogDetRule):
    def store(self, kernel: Any, needs: Any) -> TriangularStore:
        return TriangularStore(kernel, needs.most_picks, may_stop_early=False)


def _by_rows(problem: Problem, bar: Progress) -> _Outcome:
    items = InMemory(problem._replace(rule=_WithFactor()), by_cost=False)
    for _ in rounds(items, problem.most_picks):
        bar.update(len(items.new_picks))
    picks, state = items.finish(), items.run.state
    others = np.delete(np.arange(problem.kernel.n), state.picks[: items.made])
    items.update(others)
    suspects = others[state.priority[others] == SUSPECT]
    if suspects.size and (item := _first_indefinite(items.run, suspects)) >= 0:
        refuse_negative_variance(problem.kernel, item, items.made)
    return picks, items.run.updater.lower[:, : items.made], state.residual


@jit_in_place
def _first_indefinite(run: CompiledRun, items: Any) -> int:
    for item in items:
        if np.isnan(run.updater.confirm(run.state, run.scoring, item)):
            return item
    return -1
