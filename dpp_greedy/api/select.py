"""`select`: the rows that are most unlike each other."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from dpp_greedy.api.options import as_ridge, place_rows
from dpp_greedy.greedy.problem import Problem, weigh
from dpp_greedy.greedy.solver import solve
from submodular.core.checks.alignment import require_aligned
from submodular.core.checks.arguments import as_count, as_flag, as_size
from submodular.core.checks.arrays import as_weights, is_on_gpu
from submodular.core.constraints import PerGroup, parse_constraints
from submodular.core.gpu.runtime import refuse_on_gpu
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.choosing import build_kernel, choose_similarity
from submodular.core.selection import Selection

if TYPE_CHECKING:
    from dpp_greedy.greedy.sharded.gathered import Shards

_RIDGE = 1e-3
# Up to so many picks, the passes that a shard's guesses spare over a cached file are few, and do
# not repay its bookkeeping. A kernel of products reads the map with no copy and no factor.
_FEW_PICKS = 512


def select(
    X: Matrix | Kernel,
    k: int | float | None,
    *,
    kernel: str = "auto",
    length_scale: ArrayLike | None = None,
    metric: str = "euclidean",
    quality: ArrayLike | None = None,
    ridge: float | None = None,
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
    checkpoint: str | os.PathLike[str] | None = None,
) -> Selection:
    """Choose the k rows that span the most volume. For typical rows use `cover`.

    Greedily maximises log det L_S, where L_ij = q_i q_j (K_ij + ridge · m · [i = j]) and m is the
    mean of K's diagonal. The picks are exact greedy's. A row that equals a chosen one is chosen
    only when nothing else is left. Of rows that are too far from the picks for their gains to
    differ, the farthest wins; other ties go to the lowest index.

    Linear and cosine kernels take O(n · k · d) time and O(n + min(k, d) · d) extra memory. The
    others take O(n · k · (k + d)) time and O(n · k) memory or, where that cannot fit and for data
    in files or on a cluster, O(n + k²) memory and more time.

    Parameters
    ----------
    X : (n, d) array, data frame, tensor, sparse matrix, files, Dask array or kernel object
        One row per item. It is never changed. A memory map, paths of .npy or Parquet shards, and
        arrays such as Zarr's are read in blocks. A Dask array stays on the current client's
        workers. The result then counts the `passes`. A kernel object has its own qualities and
        ridge.
    k : int, float or None
        How many to choose, or between 0 and 1 a share of the rows. With a budget it may be None.
    kernel : {"auto", "cosine", "linear", "rbf", "matern32", "matern52", "tanimoto", "precomputed"}
        The similarity K. "auto" is cosine for embeddings and sparse rows, and otherwise RBF on
        columns of comparable scales.
    length_scale : float or (d,) array, optional
        For the RBF and Matérn kernels. By default, about the spacing of k rows. To add to an
        earlier result through `given`, pass that result's `length_scale`.
    metric : {"euclidean", "haversine", "precomputed"}
        How those kernels measure distance.
    quality : (n,) array, optional
        Non-negative weights q. An item of quality 0 is never chosen.
    ridge : float, default 0.001
        Keeps the picks well defined past the rank of K. With 0 the run stops at that rank.
    given : list of int, optional
        Items already chosen: conditioned on, but neither returned nor counted in k.
    exclude : list of int, optional
        Items never to choose.
    groups, max_per_group, min_per_group : (n,) labels, and ints or mappings from label to int
        Limits on each group's items, given ones included.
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
    >>> select([[0, 0], [1, 1], [0.1, 0], [1, 0]], 3).indices
    array([0, 1, 3])
    """
    require_aligned(X=X, quality=quality, groups=groups, costs=costs)
    needs_all_rows, saved = as_flag(refine, "refine") | as_flag(certify, "certify"), None
    needs_all_rows |= str(kernel) == "precomputed"
    if checkpoint is not None:
        from dpp_greedy.greedy.checkpoint import Checkpoint

        saved = Checkpoint(checkpoint)
    # A run that release 0.1 began goes on under that release's defaults.
    is_old = saved is not None and saved.is_released
    kernel = "cosine" if is_old and kernel == "auto" else kernel
    placed = place_rows(
        X, metric, device, progress, needs_all_rows=needs_all_rows, as_released=is_old
    )
    if saved and is_on_gpu(placed.X):
        refuse_on_gpu("checkpoint")
    n, share = placed.X.shape[0], _RIDGE if ridge is None else as_ridge(ridge)
    size = as_count(k, "k") if k is None and budget is None else as_size(k, n)
    limits = given, exclude, groups, max_per_group, costs, budget
    constraints = parse_constraints(n, size, *limits, min_per_group=min_per_group)
    picks = max(1, len(constraints.given) + constraints.most_picks)
    options: dict[str, Any] = {"length_scale": length_scale, "metric": metric}
    options["k"] = None if is_old else picks

    def run(X: Matrix | Kernel, shards: "Shards | None") -> Selection:
        if shards is None:
            built = build_kernel(
                X, kernel, **options, quality=quality, ridge=ridge, default_ridge=_RIDGE
            )
            weights = built.quality
        else:
            from dpp_greedy.greedy.sharded.opening import open_kernel

            weights = None if quality is None else as_weights(quality, "quality", n)
            shards.place()
            similarity = choose_similarity(shards.source, kernel, **options)
            built = open_kernel(shards, similarity, picks, share)
        problem = Problem(
            built, *weigh(constraints, weights), repeats_last=True, ties_by_distance=not is_old
        ).with_lowest_baseline()
        if saved is not None:
            stated, its_ridge = {"kernel": kernel, **options}, share
            if built is X:
                stated, its_ridge = {**built.settings}, built.ridge
            job = weights, its_ridge, *constraints.identity
            saved.begin(placed.shards.identity() if placed.shards else X, stated, job)
        wishes: dict[str, Any] = {"refine": refine, "certify": certify, "progress": progress}
        return replace(solve(problem, **wishes, checkpoint=saved, shards=shards), **built.settings)

    prefers_memory = str(kernel) == "tanimoto"  # In memory, bits are packed only once.
    if placed.shards and placed.shards.source.is_one_array and picks <= _FEW_PICKS:
        prefers_memory |= choose_similarity(placed.shards.source, kernel, **options).is_product
    return placed.solve(run, picks, rehearse, prefers_memory=prefers_memory)


def rehearse() -> None:
    """Reach all the compiled code that float32 or float64 rows in memory can need."""
    rows = np.cos(np.arange(24_000.0) ** 2).reshape(-1, 12)
    quality = np.exp(rows[:, 0])  # Qualities this uneven call for a sweep.
    for dtype in np.float32, np.float64:
        for kernel in "cosine", "rbf":
            options: dict[str, Any] = {"kernel": kernel, "progress": False}
            select(rows.astype(dtype), 2, quality=quality, given=[0], **options)
            select(rows[:9].astype(dtype), 3, refine=True, certify=True, **options)
