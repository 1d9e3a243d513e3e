"""`select`: the rows that are most unlike each other."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpp_greedy.files.sources import as_source
from dpp_greedy.greedy.checkpoint import Checkpoint
from dpp_greedy.greedy.problem import Problem, weigh
from dpp_greedy.greedy.sharded.gathered import Gathered
from dpp_greedy.greedy.sharded.opening import locate, open_kernel
from dpp_greedy.greedy.small import solve_small, solve_small_cosine
from dpp_greedy.greedy.solver import solve
from submodular.core.checks.arguments import as_count, as_flag, as_number
from submodular.core.checks.arrays import as_matrix, as_weights, to_host
from submodular.core.constraints import parse_constraints
from submodular.core.gpu.runtime import on_device, refuse_on_gpu, uses_gpu
from submodular.core.kernels.features import kernel_by_name
from submodular.core.selection import Selection


def select(
    X: Any,
    k: int | None,
    *,
    kernel: str = "cosine",
    length_scale: float | None = None,
    quality: ArrayLike | None = None,
    ridge: float = 1e-3,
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
    checkpoint: str | os.PathLike[str] | None = None,
) -> Selection:
    """Choose the k rows that are most unlike each other. For typical rows use `cover`.

    Greedily maximises log det L_S, where L_ij = q_i q_j (K_ij + ridge · m · [i = j]), and m is
    the mean of K's diagonal for the linear kernel and 1 for the others. The picks are exact
    greedy's, and ties go to the lowest index. A row that equals a chosen one is chosen only when
    nothing else is left.

    Linear and cosine kernels take O(n · k · d) time and O(n + min(k, d) · d) extra memory. The
    others take O(n · k · (k + d)) time and O(n · k) memory or, where that cannot fit and for data
    in files or on a cluster, O(n + k²) memory and more time.

    Parameters
    ----------
    X : (n, d) array, data frame, tensor, sparse matrix, files or Dask array
        One row per item. It is never changed, and a C-ordered array is not copied. A memory map,
        paths of .npy or Parquet shards, and arrays such as Zarr's are read in blocks. A Dask array
        stays on the current client's workers. The result then counts the `passes`.
    k : int or None
        How many to choose. With a budget it may be None.
    kernel : {"cosine", "linear", "rbf", "matern32", "matern52"}
        The similarity K.
    length_scale : float, optional
        For the RBF and Matérn kernels. By default, the median distance between rows.
    quality : (n,) array, optional
        Non-negative weights q. An item of quality 0 is never chosen.
    ridge : float
        Keeps the picks well defined past the rank of K. With 0 the run stops at that rank.
    given : list of int, optional
        Items already chosen: conditioned on, but neither returned nor counted in k.
    exclude : list of int, optional
        Items never to choose.
    groups, max_per_group : (n,) labels, and an int or a mapping from label to int
        Caps on each group's items, given ones included.
    costs, budget : (n,) array, and a float
        The picks' total cost stays within the budget.
    refine : bool
        Improve the greedy set by swaps until none helps.
    certify : bool
        Fill in `upper_bound`, which no allowed set with as many items exceeds.
    device : {"cpu", "cuda"}, optional
        By default, where the data is. A GPU takes dense data, and refuses `refine`, `certify`
        and `checkpoint`.
    progress : bool, optional
        By default, a bar appears on a terminal or in a notebook after two seconds.
    checkpoint : path, optional
        A file to which the picks are saved after each round, and from which a run resumes.

    Examples
    --------
    >>> select([[1, 0], [1, 0.1], [0, 1]], 2).indices
    array([0, 2])
    """
    k, ridge, shards = as_size(k, budget), as_ridge(ridge), None
    on_gpu = uses_gpu(device, X)
    if on_gpu:
        if checkpoint is not None:
            refuse_on_gpu("checkpoint")
        X = on_device(as_source(X) or X, "X", "cuda")
    else:
        if type(X) is not np.ndarray:
            needs_all_rows = as_flag(refine, "refine") | as_flag(certify, "certify")
            X, shards = locate(to_host(X), progress, needs_all_rows=needs_all_rows)
        X = as_matrix(X, "X") if shards is None else X
    options = given, exclude, groups, max_per_group, costs, budget
    constraints = parse_constraints(X.shape[0], k, *options)
    is_plain = not on_gpu and are_defaults(refine, certify, progress, shards, checkpoint)
    if is_plain and isinstance(kernel, str) and kernel == "cosine" and length_scale is None:
        weights = None if quality is None else as_weights(quality, "quality", X.shape[0])
        if selection := solve_small_cosine(X, ridge, *weigh(constraints, weights)):
            return selection
    if shards is None:
        similarity = kernel_by_name(X, kernel, length_scale, quality)
        mean = float(similarity.base_diagonal.mean()) if kernel == "linear" and similarity.n else 1
    else:
        similarity, mean = open_kernel(shards, kernel, length_scale, quality, constraints)
    similarity.ridge = ridge * (mean or 1) if kernel == "linear" else ridge
    if is_plain and (selection := solve_small(similarity, constraints, repeats_last=True)):
        return selection
    problem = Problem.for_kernel(similarity, constraints)._replace(repeats_last=True)
    problem, saved = problem.with_lowest_baseline(), None
    if checkpoint is not None:
        length = length_scale and float(length_scale)
        job = kernel, length, similarity.quality, ridge, k, constraints.budget
        arrays = constraints.given, constraints.exclude, constraints.group, constraints.room
        data = X if shards is None else shards.identity()
        saved = Checkpoint(checkpoint, data, (*job, *arrays, constraints.costs))
    if shards is None:
        return solve(problem, refine=refine, certify=certify, progress=progress, checkpoint=saved)
    start = partial(Gathered, shards, kernel)
    selection = solve(problem, progress=progress, checkpoint=saved, start=start)
    return replace(selection, passes=shards.passes)


def as_size(k: object, budget: object) -> int | None:
    return None if k is None and budget is not None else as_count(k, "k")


def as_ridge(ridge: object) -> float:
    return as_number(ridge, "ridge", minimum=0, maximum=1e12)


def are_defaults(refine: object, certify: object, progress: object, *options: object) -> bool:
    """Say whether a call asks for nothing but plain greedy."""
    for option in options:
        if option is not None:
            return False
    return refine is False and certify is False and (progress is None or progress is False)
