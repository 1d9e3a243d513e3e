"""`select`: the rows that are most unlike each other."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from dpp_greedy.api.options import as_ridge, as_size, place_rows
from dpp_greedy.greedy.problem import Problem, weigh
from dpp_greedy.greedy.solver import solve
from submodular.core.checks.arguments import as_flag
from submodular.core.checks.arrays import as_weights
from submodular.core.constraints import parse_constraints
from submodular.core.gpu.runtime import refuse_on_gpu
from submodular.core.kernels import Kernel
from submodular.core.kernels.choosing import build_kernel, choose_similarity
from submodular.core.selection import Selection

_RIDGE = 1e-3


def select(
    X: Any,
    k: int | None,
    *,
    kernel: str = "auto",
    length_scale: float | None = None,
    quality: ArrayLike | None = None,
    ridge: float | None = None,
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
    needs_all_rows = as_flag(refine, "refine") | as_flag(certify, "certify")
    X, shards = place_rows(X, device, progress, needs_all_rows=needs_all_rows)
    limits = given, exclude, groups, max_per_group, costs, budget
    constraints = parse_constraints(X.shape[0], as_size(k, budget), *limits)
    share = _RIDGE if ridge is None else as_ridge(ridge)
    if shards is None:
        options: dict[str, Any] = {"length_scale": length_scale, "quality": quality, "ridge": ridge}
        built = build_kernel(X, kernel, **options, default_ridge=_RIDGE)
        weights = built.quality
    else:
        from dpp_greedy.greedy.sharded.opening import open_kernel

        weights = None if quality is None else as_weights(quality, "quality", X.shape[0])
        shards.place()
        similarity = choose_similarity(shards.source, kernel, length_scale=length_scale)
        built = open_kernel(shards, similarity, constraints, share)
    problem = Problem(built, *weigh(constraints, weights), repeats_last=True)
    problem, saved = problem.with_lowest_baseline(), None
    if checkpoint is not None:
        from dpp_greedy.greedy.checkpoint import Checkpoint

        if built.is_cuda or isinstance(X, Kernel):
            refuse_on_gpu("checkpoint")
        job = built.settings["kernel"], length_scale and float(length_scale), weights, share
        data = X if shards is None else shards.identity()
        saved = Checkpoint(checkpoint, data, (*job, *constraints.identity))
    selection = solve(
        problem, refine=refine, certify=certify, progress=progress, checkpoint=saved, shards=shards
    )
    return replace(selection, passes=shards and shards.passes)
