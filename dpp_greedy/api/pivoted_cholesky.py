"""`pivoted_cholesky`: a low-rank approximation of a kernel, from some of its rows."""

from functools import partial
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from dpp_greedy.api.options import on_either_engine
from dpp_greedy.greedy.cholesky import FIRST_RANK, PartialCholesky, partial_cholesky
from submodular.core.checks.arguments import as_choice, as_generator, as_number
from submodular.core.constraints import parse_constraints
from submodular.core.gpu.runtime import refuse_on_gpu
from submodular.core.kernels import Kernel
from submodular.core.kernels.matrices import as_kernel


def pivoted_cholesky(
    L: ArrayLike | Kernel,
    k: int | None = None,
    *,
    pivots: str = "greedy",
    tolerance: float | None = None,
    rng: int | np.random.Generator | None = None,
    given: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    progress: bool | None = None,
) -> PartialCholesky:
    """Approximate L by factor @ factor.T, from k of its rows, in O(n · k²) time.

    Parameters
    ----------
    L, given, exclude, progress
        As for `greedy_map`.
    k : int, optional
        The most pivots to take. With neither k nor a tolerance, the run stops at L's rank.
    pivots : {"greedy", "random"}
        "greedy" takes the largest variance that is left, as `greedy_map(L, k)` does. "random"
        draws each pivot in proportion to that variance. It is not drawn to outliers, and so
        usually leaves less of the trace.
    tolerance : float in [0, 1], optional
        Stop as soon as `variances.sum()` is at most this share of L's trace.
    rng : int or Generator, optional
        The seed for random pivots.

    References
    ----------
    Epperly, Tropp and Webber (2024), "Embrace rejection: kernel matrix approximation by
    accelerated randomly pivoted Cholesky".

    Examples
    --------
    >>> result = pivoted_cholesky([[4.0, 2.0], [2.0, 3.0]], 1)
    >>> result.factor.ravel(), result.variances
    (array([2., 1.]), array([0., 2.]))
    """
    is_random = as_choice(pivots, "pivots", ("greedy", "random")) == "random"
    if tolerance is not None:
        tolerance = as_number(tolerance, "tolerance", minimum=0, maximum=1)
    kernel, generator = as_kernel(L), as_generator(rng)
    if kernel.is_cuda:
        refuse_on_gpu("pivoted_cholesky")
    constraints = parse_constraints(kernel.n, k, given, exclude)
    run = partial(
        partial_cholesky, kernel, constraints, generator if is_random else None, tolerance, progress
    )
    if is_random or kernel.reads_by_row:  # These need no compiled code.
        return run()
    picks = constraints.most_picks if tolerance is None and k is not None else FIRST_RANK
    return cast(PartialCholesky, on_either_engine(run, kernel, picks, None))
