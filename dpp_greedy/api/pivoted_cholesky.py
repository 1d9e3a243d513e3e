"""The partial Cholesky factor that exact greedy builds as it goes."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_greedy.greedy.chunks import catch_up_chunks, chunk_layout
from dpp_greedy.greedy.driver import rounds
from dpp_greedy.greedy.eager import Eager, suits_eager
from dpp_greedy.greedy.in_memory import InMemory
from dpp_greedy.greedy.ledger import SUSPECT
from dpp_greedy.greedy.problem import Picks, Problem
from dpp_greedy.greedy.refresh import Run
from dpp_greedy.greedy.solver import as_selection
from submodular.core.checks.arguments import as_count
from submodular.core.checks.arrays import largest
from submodular.core.constraints import parse_constraints
from submodular.core.kernels.matrices import as_kernel
from submodular.core.kernels.rows import READ_COST
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.threads import map_ranges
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
        picks, factor, residual = _by_columns(problem, bar) or _by_rows(problem, bar)
    chosen = np.concatenate([problem.constraints.given, picks.indices])
    factor[chosen] = np.tril(factor[chosen])
    variances = np.maximum(residual, kernel.ridge)
    variances[chosen] = 0
    if kernel.quality is not None:
        factor *= kernel.quality[:, None]
        variances *= kernel.quality**2
    selection = as_selection(problem, picks)
    return PartialCholesky(**vars(selection), factor=factor, variances=variances)


def _by_columns(problem: Problem, bar: Progress) -> _Outcome | None:
    """Excluded items are left to `_by_rows`, since a run by chunks forgets their residuals."""
    constraints, n = problem.constraints, problem.kernel.n
    if (
        constraints.exclude.size
        or not constraints.most_picks
        or not suits_eager(problem, needs_factor=True)
    ):
        return None
    items = Eager(problem, by_cost=False, needs_factor=True)
    if not items.pick_all(bar):
        return None
    run, made = items.run, items.made
    chunks = chunk_layout(n)[0]
    map_ranges(partial(catch_up_chunks, run), chunks, READ_COST * n * made)
    if largest(run.ledger.priority[:chunks]) == SUSPECT:
        return None
    factor = run.factor.columns[:made, :n].T
    factor[run.ledger.picks[:made]] = run.factor.triangle[:made, :made]
    return items.finish(), factor, run.ledger.residual


def _by_rows(problem: Problem, bar: Progress) -> _Outcome:
    items = InMemory(problem, by_cost=False, needs_factor=True)
    for _ in rounds(items, problem.most_picks):
        bar.update(len(items.new_picks))
    picks, ledger = items.finish(), items.run.ledger
    others = np.delete(np.arange(problem.kernel.n), ledger.picks[: items.made])
    items.update(others)
    suspects = others[ledger.priority[others] == SUSPECT]
    if suspects.size and (item := _first_indefinite(items.run, suspects)) >= 0:
        items.refuse_indefinite(item)
    return picks, items.run.factor.lower[:, : items.made], ledger.residual


@jit_in_place
def _first_indefinite(run: Run, items: Any) -> int:
    for item in items:
        if np.isnan(run.factor.confirm(run.ledger, run.scoring, item)):
            return item
    return -1
