"""`spread`: the rows that are as far apart as possible."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from dpp_greedy.api.options import place_rows
from dpp_greedy.greedy.farthest import spread_out
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.rules.base import MOST_SHORT_COLUMNS
from dpp_greedy.greedy.rules.max_min import MaxMin
from submodular.core.checks.alignment import require_aligned
from submodular.core.checks.arguments import as_choice, as_flag, as_number, as_size
from submodular.core.constraints import PerGroup, parse_constraints
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.distances import DISTANCE_NAMES, choose_distance, distance_kernel
from submodular.core.selection import Selection

if TYPE_CHECKING:
    from dpp_greedy.greedy.sharded.gathered import Shards


def spread(
    X: Matrix,
    k: int | float | None = None,
    *,
    metric: str = "euclidean",
    length_scale: ArrayLike | None = None,
    min_distance: float | None = None,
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
    """Choose, again and again, the row that is farthest from those chosen.

    This is exact farthest-point selection, also known as MaxMin, k-center greedy and
    Kennard–Stone. Without `given`, the first pick is the row farthest from the mean or, under
    "tanimoto" and "precomputed", from row 0. `gains` are those distances, and `value` is the least
    distance from a pick to another pick or a given item. Ties go to the lowest index.

    It takes O(n · k · d) time at most, and O(n) extra memory.

    Parameters
    ----------
    X : (n, d) array, data frame, tensor, sparse matrix, files or Dask array
        As for `select`. An array is taken as it is. A table's columns are put on comparable
        scales, unless there is a `length_scale`, a `min_distance` or another metric.
    k : int, float or None
        How many to choose, or between 0 and 1 a share of the rows.
    metric : {"euclidean", "cosine", "tanimoto", "haversine", "precomputed"}
        "cosine" and "tanimoto" are 1 less that similarity, and leave zero rows until last.
        "haversine" takes latitudes and longitudes in degrees, and gives kilometres.
        "precomputed" takes an (n, n) matrix of distances.
    length_scale : float or (d,) array, optional
        For "euclidean": divide the columns by it. Distances are then in length scales.
    min_distance : float, optional
        Stop once every allowed row is closer than this to a pick.
    certify : bool
        Fill in `upper_bound`, which the `value` of no allowed set with as many items exceeds.
        Without limits on groups or costs it is twice the `value`, or for "cosine" up to 4 times.
    given, exclude, groups, max_per_group, min_per_group, costs, budget, device, progress
        As for `select`. Under a budget, each pick is the farthest row that fits.
    refine : bool
        Only False is taken.

    References
    ----------
    Gonzalez (1985), "Clustering to minimize the maximum intercluster distance".

    Examples
    --------
    >>> result = spread([[0], [1], [4], [10]], min_distance=2)
    >>> result.indices, result.value
    (array([3, 0, 2]), 4.0)
    """
    require_aligned(X=X, groups=groups, costs=costs)
    rule, certify = MaxMin(as_choice(metric, "metric", DISTANCE_NAMES)), as_flag(certify, "certify")
    if as_flag(refine, "refine"):
        raise ValueError("spread does not take refine; certify=True says how much could be gained")
    if isinstance(X, Kernel):
        raise TypeError(
            "spread takes rows or a matrix of distances; for a kernel object use select"
        )
    if k is None and min_distance is None and budget is None:
        raise TypeError("spread needs k, min_distance or a budget, to know when to stop")
    least = 0.0 if min_distance is None else as_number(min_distance, "min_distance", minimum=0)
    if length_scale is not None and metric != "euclidean":
        raise ValueError(f"length_scale applies to metric='euclidean', not to {metric!r}")
    is_scaled = metric == "euclidean" and min_distance is None and length_scale is None
    if is_scaled and type(X) is not np.ndarray:
        from dpp_greedy.files.frames import features_of

        if table := features_of(X):
            table = table.decoded(progress)
            X, length_scale = table.matrix, table.scales()
    placed = place_rows(X, metric, device, progress)
    limits = given, exclude, groups, max_per_group, costs, budget
    n = placed.X.shape[0]
    constraints = parse_constraints(n, as_size(k, n), *limits, min_per_group=min_per_group)
    expected = min(constraints.most_picks, math.isqrt(100 * n)) if least else constraints.most_picks
    expected += len(constraints.given)

    def run(X: Matrix, shards: "Shards | None") -> Selection:
        kernel = _distances(X, shards, metric, length_scale, expected)
        problem = Problem(kernel, constraints, rule=rule)
        if least:
            problem = problem._replace(baseline=rule.baseline_for(least), stops_at_baseline=True)
        found = spread_out(problem, rule, shards, certify, progress)
        lengths = None if length_scale is None else kernel.settings["length_scale"]
        return replace(found, metric=metric, length_scale=lengths)

    # In memory, short rows are sorted into boxes and bits are packed, which beats any passes.
    is_compact = metric == "tanimoto" or placed.X.shape[1] <= MOST_SHORT_COLUMNS
    return placed.solve(run, expected, rehearse, prefers_memory=is_compact, has_factor=False)


def _distances(
    X: Matrix, shards: "Shards | None", metric: str, lengths: ArrayLike | None, picks: int
) -> Kernel:
    if shards is None:
        return distance_kernel(X, metric, lengths)
    from dpp_greedy.greedy.sharded.opening import open_kernel

    shards.place()
    return open_kernel(shards, choose_distance(shards.source, metric, lengths), picks)


def rehearse() -> None:
    """Reach the compiled code for Euclidean distances between float32 or float64 rows."""
    rows = np.cos(np.arange(120_000.0) ** 2).reshape(-1, 12)
    for dtype in np.float32, np.float64:
        for columns in 2, 12:
            spread(rows[:, :columns].astype(dtype), 3, progress=False)
