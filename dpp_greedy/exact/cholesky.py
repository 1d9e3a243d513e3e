"""The partial Cholesky factor that exact greedy builds as it goes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_greedy.exact.driver import rounds
from dpp_greedy.exact.ledger import SUSPECT
from dpp_greedy.exact.memory import InMemory
from dpp_greedy.exact.problem import Problem
from dpp_greedy.exact.refresh import Run
from dpp_greedy.exact.solver import as_selection
from submodular.arguments import as_count
from submodular.compiling import jit_in_place
from submodular.constraints import parse_constraints
from submodular.kernels.matrices import as_kernel
from submodular.progress import Progress
from submodular.selection import Selection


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
    constraints = problem.constraints
    with Progress(k, progress) as bar:
        items = InMemory(problem, by_cost=False, needs_factor=True)
        for _ in rounds(items, len(constraints.given) + constraints.most_picks):
            bar.update(len(items.new_picks))
    picks, ledger = items.finish(), items.run.ledger
    chosen = ledger.picks[: items.made]
    others = np.delete(np.arange(kernel.n), chosen)
    items.update(others)
    suspects = others[ledger.priority[others] == SUSPECT]
    if suspects.size and (item := _first_indefinite(items.run, suspects)) >= 0:
        items.refuse_indefinite(item)

    factor = items.run.factor.lower[:, : items.made]
    for step, item in enumerate(chosen.tolist()):
        factor[item, step + 1 :] = 0
    variances = np.maximum(ledger.residual, kernel.ridge)
    variances[chosen] = 0
    if kernel.quality is not None:
        factor *= kernel.quality[:, None]
        variances *= kernel.quality**2
    selection = as_selection(problem, picks)
    return PartialCholesky(**vars(selection), factor=factor, variances=variances)


@jit_in_place
def _first_indefinite(run: Run, items: Any) -> int:
    for item in items:
        if np.isnan(run.factor.confirm(run.ledger, run.scoring, item)):
            return item
    return -1
