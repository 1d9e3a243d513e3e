"""`cover`, and its choice between the two routes."""

import dataclasses
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpp_greedy.api.cover_data import open_data
from dpp_greedy.files.sources import as_source
from submodular.core.checks.arguments import as_choice, as_flag
from submodular.core.checks.arrays import NO_INTEGERS, as_matrix, is_on_gpu, to_host
from submodular.core.constraints import Constraints, parse_constraints
from submodular.core.gpu.runtime import free_gpu_memory, uses_gpu
from submodular.core.kernels.features import LinearKernel
from submodular.core.memory import fits_in_memory, require_memory
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason
from submodular.facility.objective import FacilityLocation
from submodular.facility.search.certificate import upper_bound
from submodular.facility.search.sampled import sampled_selection
from submodular.facility.search.space import Space
from submodular.optimisers import certificates
from submodular.optimisers.greedy import greedy_selection
from submodular.optimisers.swaps import refine_by_swaps

_MOST_ROWS_FOR_EXACT = 8000


@dataclasses.dataclass(frozen=True, eq=False)
class Cover(Selection):
    """A `Selection` from `cover`. Its gains and value count every row, on either route.

    Attributes
    ----------
    route : {"exact", "sampled"}
        How the picks were found.
    """

    route: str = "exact"


def cover(
    X: Any,
    k: int | None,
    *,
    kernel: str = "cosine",
    length_scale: float | None = None,
    rng: Any = 0,
    route: str = "auto",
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
) -> Cover:
    """Choose the `k` rows that best represent all the rows of `X`.

    It maximises facility location: the sum, over rows, of the similarity to the nearest pick.
    Similarities below 0 count as 0. For the rows that are most unlike each other, use `select`.

    Parameters
    ----------
    X : (n, d) array, data frame, sparse matrix, path, list of shards or sliceable array
        One row per item. Mapped .npy files are read in place. Other stored data is read once,
        and above 32 MB is kept in a temporary file meanwhile.
    k : int or None
        How many rows to choose. It may be None with a budget or group caps.
    kernel : {"cosine", "linear", "rbf", "matern32", "matern52"}
        The similarity.
    length_scale : float, optional
        For the RBF and Matérn kernels. By default, the median distance between rows.
    rng : int, numpy.random.Generator or None
        Seeds the sampled route.
    route : {"auto", "exact", "sampled"}
        "exact" is greedy, which reaches 1 − 1/e of the optimum under a size limit and stores
        n² similarities. "sampled" improves on greedy's picks from a sample, in O(n · k · d) time
        and O(n + k · d) memory, and has no such guarantee. "auto" is exact up to 8,000 rows.
    given, exclude : lists of indices, optional
        Rows that are chosen already, and rows that are never chosen. Both still have to be
        covered. Given rows are not returned or counted in `k`, and `value` is the increase.
        Five picks and then five more equal ten at once only on the exact route, since the
        sampled one places its k picks together. Above 8,000 rows, pass `route="exact"` for that.
    groups, max_per_group : (n,) labels, and an int or a mapping from label to int, optional
        Take at most so many rows of each group, given ones included.
    costs, budget : (n,) array and float, optional
        Keep the total cost of the picks within the budget.
    refine : bool
        Then swap picks for other rows until no swap helps. Above 50,000 rows, only promising
        rows are tried.
    certify : bool
        Fill in `upper_bound`. This compares all pairs of rows, up to 150,000 rows. Beyond, the
        bound is that of covering every row perfectly.
    device : {"cpu", "cuda"}, optional
        By default, where `X` is. Dense rows that do not fit on the GPU stream through it.
    progress : bool, optional
        By default a bar appears on a terminal or in a notebook after two seconds.

    Examples
    --------
    The middle of each cluster, and not the outlier:

    >>> X = [[0], [1], [2], [10], [11], [12], [13], [14], [50]]
    >>> result = cover(X, 2, kernel="rbf", length_scale=2)
    >>> result.indices, result.route
    (array([5, 1]), 'exact')
    """
    on_gpu = uses_gpu(device, X)
    route = as_choice(route, "route", ("auto", "exact", "sampled"))
    refine, certify = as_flag(refine, "refine"), as_flag(certify, "certify")
    generator = np.random.default_rng(rng)
    if k is None and budget is None and max_per_group is None:
        raise TypeError("k must be an integer, unless a budget or max_per_group limits the picks")
    X = _rows_of(X, on_gpu)
    n = X.shape[0]
    constraints = parse_constraints(n, k, given, exclude, groups, max_per_group, costs, budget)
    route = _checked_route(route, constraints, on_gpu)
    with _opened(X, kernel, length_scale, route, on_gpu, progress) as space:
        if not constraints.most_picks:
            with Progress(0, progress):
                found = Selection(
                    NO_INTEGERS.copy(),
                    np.empty(0),
                    0.0,
                    constraints.stop_reason(NO_INTEGERS, StopReason.NO_GAIN),
                )
        elif route == "exact":
            found = _exact_selection(space, constraints, refine, certify, progress)
        else:
            found = sampled_selection(space, constraints, generator, refine, progress)
        bound = found.upper_bound
        if certify:
            own = upper_bound(space, constraints, found.indices, progress)
            bound = max(found.value, own if bound is None else min(bound, own))
    return Cover(found.indices, found.gains, found.value, found.stop_reason, bound, route)


def _rows_of(X: Any, on_gpu: bool) -> Any:
    if on_gpu and is_on_gpu(X) and hasattr(X, "dtype"):
        from submodular.core.gpu.rows import GpuRows

        return GpuRows(X, "X")
    return as_source(X) or as_matrix(to_host(X), "X")


def _checked_route(route: str, constraints: Constraints, on_gpu: bool) -> str:
    n, size = constraints.n, 8 * constraints.n**2
    if route == "auto":
        fits = (lambda size: 2 * size < free_gpu_memory()) if on_gpu else fits_in_memory
        return "exact" if n <= _MOST_ROWS_FOR_EXACT and fits(size) else "sampled"
    if route == "exact" and constraints.most_picks and not on_gpu:  # The GPU has its own check.
        require_memory(size, f"the {n:,} × {n:,} similarity matrix", "pass route='sampled'")
    return route


def _opened(
    X: Any, kernel: str, length_scale: float | None, route: str, on_gpu: bool, show: bool | None
) -> AbstractContextManager[Space]:
    if on_gpu:
        from submodular.facility.search.gpu.opening import gpu_space

        return gpu_space(X, kernel, length_scale, show)
    return nullcontext(Space(open_data(X, kernel, length_scale, show), wide=route == "exact"))


def _exact_selection(
    space: Space, constraints: Constraints, refine: bool, certify: bool, show: bool | None
) -> Selection:
    # Two rows that cover only each other gain the same. On a grid that is just coarse enough
    # for sums to be exact, such ties go to the lowest index instead of being left to rounding.
    shift = 0.0 if isinstance(space.data.kernel, LinearKernel) else 2.0 ** space.n.bit_length()
    with Progress(constraints.most_picks, show) as bar:
        matrix = space.square_matrix(
            lambda scores, out: np.subtract(np.add(scores, shift, out=scores), shift, out=out)
        )
        f = FacilityLocation(matrix, "precomputed")
        found = greedy_selection(f, constraints, bar, pads=True)
    if refine:
        found = refine_by_swaps(f, constraints, found, show)
    bound = space.unit * certificates.upper_bound(f, constraints, found) if certify else None
    gains, value = space.unit * found.gains, space.unit * found.value
    return Selection(found.indices, gains, value, found.stop_reason, bound)
