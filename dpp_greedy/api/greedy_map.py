"""`greedy_map`: the most probable set of a determinantal point process."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpp_greedy.api.options import on_either_engine
from dpp_greedy.approximate.methods import Batch, Partitioned
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.solver import solve
from submodular.core.checks.alignment import require_aligned
from submodular.core.checks.arguments import as_choice
from submodular.core.constraints import PerGroup, parse_constraints
from submodular.core.gpu.rows import on_device
from submodular.core.kernels import Kernel
from submodular.core.kernels.matrices import as_kernel
from submodular.core.selection import Selection

_METHODS = {"exact": None, "partitioned": Partitioned(), "batch": Batch()}


def greedy_map(
    L: Any,
    k: int | None = None,
    *,
    method: str | Partitioned | Batch = "exact",
    rng: int | np.random.Generator | None = None,
    given: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    max_per_group: PerGroup | None = None,
    min_per_group: PerGroup | None = None,
    costs: ArrayLike | None = None,
    budget: float | None = None,
    refine: bool = False,
    certify: bool = False,
    device: str | None = None,
    progress: bool | None = None,
) -> Selection:
    """Greedily maximise log det L_S, in O(n · k²) time. No ridge is added.

    Parameters
    ----------
    L : (n, n) array, sparse matrix or kernel object
        A positive semidefinite kernel. Of a large dense one, only the diagonal and the picks'
        rows are read and checked.
    k : int, optional
        With k, picks go on through negative gains, and stop early only at the numerical rank.
        Without it, they stop when no gain is positive.
    method : {"exact", "partitioned", "batch"}, Partitioned or Batch
        The last two are Han et al.'s approximate solvers, which need O(n + k²) memory rather
        than O(n · k); the classes set their parameters. They report true gains, and take no
        budget. Prefer "exact" unless n · k is very large.
    rng : int or Generator, optional
        The seed. The exact method draws nothing from it.
    given, exclude, groups, max_per_group, min_per_group, costs, budget, certify, device, progress
        As for `select`.
    refine : bool
        Improve the greedy set by swaps and, without k, by dropping items.

    References
    ----------
    Chen, Zhang and Zhou (2018), "Fast greedy MAP inference for determinantal point process to
    improve recommendation diversity".

    Examples
    --------
    >>> result = greedy_map([[4.0, 3.5, 0.0], [3.5, 4.0, 0.0], [0.0, 0.0, 2.0]])
    >>> result.indices, str(result.stop_reason)
    (array([0, 2]), 'no_gain')
    """
    is_named = not isinstance(method, (Partitioned, Batch))
    approximate: Any = _METHODS[as_choice(method, "method", _METHODS)] if is_named else method
    require_aligned(L=L, groups=groups, costs=costs)
    L = L.on_device(device) if isinstance(L, Kernel) else on_device(L, "L", device)
    kernel, limits = as_kernel(L), (given, exclude, groups, max_per_group, costs, budget)
    constraints = parse_constraints(kernel.n, k, *limits, min_per_group=min_per_group)
    problem = Problem.for_map(kernel, constraints)
    wishes: dict[str, Any] = {"refine": refine, "certify": certify, "progress": progress}
    if approximate is not None:
        from dpp_greedy.approximate.solvers import solve_approximately

        result = solve_approximately(problem, approximate, rng, **wishes)
    else:
        picks = problem.most_picks // (4 if k is None else 1)
        result = on_either_engine(lambda: solve(problem, **wishes), kernel, picks, rehearse)
    return replace(result, **kernel.settings)


def rehearse() -> None:
    """Reach all the compiled code that a dense float32 or float64 matrix can need."""
    for dtype in np.float32, np.float64:
        matrix = np.eye(600, dtype=dtype)
        greedy_map(matrix, 210, progress=False)
        greedy_map(matrix[:4, :4], 2, refine=True, certify=True, progress=False)
