"""`greedy_map`: the most probable set of a determinantal point process."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpp_greedy.approximate import Batch, Partitioned, solve_approximately
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.solver import solve
from submodular.core.checks.arguments import as_choice
from submodular.core.constraints import parse_constraints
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
    max_per_group: int | Mapping[Any, int] | None = None,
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
    given, exclude, groups, max_per_group, costs, budget, refine, certify, device, progress
        As for `select`.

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
    kernel = L.on_device(device) if isinstance(L, Kernel) else as_kernel(on_device(L, "L", device))
    constraints = parse_constraints(
        kernel.n, k, given, exclude, groups, max_per_group, costs, budget
    )
    problem = Problem.for_map(kernel, constraints)
    if approximate is None:
        return solve(problem, refine=refine, certify=certify, progress=progress)
    return solve_approximately(
        problem, approximate, rng, refine=refine, certify=certify, progress=progress
    )
