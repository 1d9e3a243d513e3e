"""`cover`: the rows that best stand for all the others."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_greedy.api.coreset_weights import assigned
from dpp_greedy.api.cover_data import Data, Named
from dpp_greedy.files import read_beside
from submodular.core.checks.alignment import require_aligned
from submodular.core.checks.arguments import as_choice, as_flag, as_generator, as_size
from submodular.core.checks.arrays import NO_INTEGERS, as_weights
from submodular.core.constraints import PerGroup, parse_constraints
from submodular.core.kernels.similarities import Settings
from submodular.core.native.engine import either
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason, share_in_words
from submodular.facility import solver
from submodular.facility.samples import Demand
from submodular.objectives.similarities import as_targets, kernel_on_targets

_LARGE_TABLE = 2e7


@dataclasses.dataclass(frozen=True, eq=False)
class Cover(Selection):
    """A `Selection` from `cover`.

    Attributes
    ----------
    route : {"exact", "sampled"}
        How the picks were found.
    assignments : (n,) int64 array
        For every row, or every one of the `targets`, the index in `X` of the pick or given row
        that stands for it; −1 if there is none.
    value_is_exact : bool
        Whether every row was compared with every pick. Where that would take long, each is
        compared with some hundreds of nearby picks. `value` is then the total over each row's
        assigned pick, which is a lower bound on the true value.
    """

    route: str = "exact"
    assignments: NDArray[np.int64] = dataclasses.field(default_factory=NO_INTEGERS.copy, repr=False)
    value_is_exact: bool = True

    def __str__(self) -> str:
        text = super().__str__()
        return text if self.value_is_exact else text.replace(": value", ": value at least", 1)

    def assign(self, X: Any, rows: Any) -> NDArray[np.int64]:
        """Return, for each of some new `rows`, the index in `X` of the most similar pick.

        `X` is the data that the picks came from. Given rows that stand for any row count too.
        """
        known = np.setdiff1d(self.assignments[self.assignments >= 0], self.indices)
        items = np.append(self.indices, known)
        return np.append(items, -1)[assigned(X, items, self, rows)]


def cover(
    X: Any,
    k: float | None,
    *,
    kernel: str = "auto",
    length_scale: ArrayLike | None = None,
    metric: str = "euclidean",
    weights: ArrayLike | None = None,
    targets: Any = None,
    rng: Any = 0,
    route: str = "auto",
    given: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    max_per_group: PerGroup | None = None,
    min_per_group: PerGroup | None = None,
    shares: str | None = None,
    costs: ArrayLike | None = None,
    budget: float | None = None,
    refine: bool = False,
    certify: bool = False,
    device: str | None = None,
    progress: bool | None = None,
) -> Cover:
    """Choose the `k` rows that best represent all the rows of `X`, as k-medoids does.

    It maximises facility location: the sum, over rows, of the similarity to the nearest pick.
    Similarities below 0 count as 0. For the rows that are most unlike each other, use `select`.

    Parameters
    ----------
    X : (n, d) array, data frame, sparse matrix, kernel object, files or Dask array
        One row per item. Mapped .npy files are read in place, and a Dask array stays on the
        current client's workers. Other stored data is read once, and above 32 MB is kept in a
        temporary file meanwhile.
    k : int, float or None
        How many rows to choose, or a share of them. It may be None with a budget or group caps.
    kernel : {"auto", "cosine", "linear", "rbf", "matern32", "matern52", "tanimoto", "precomputed"}
        The similarity. "auto" is the cosine for embeddings, and otherwise RBF on columns of
        comparable scale.
    length_scale : float or (d,) array, optional
        For the RBF and Matérn kernels. By default, twice the distance from a typical row to the
        nearest of k others. Pages that use `given` agree if they pass the first result's.
    metric : {"euclidean", "haversine", "precomputed"}
        How those kernels measure distance.
    weights : (n,) array, optional
        How much each row, or each target, counts. A weight of 3 acts as three copies. Rows
        weigh in the default length scale too, unless their weights are all equal.
    targets : (m, d) array or frame, optional
        Cover these in place of the rows of `X`. Once every target has its nearest row, each
        gets its next nearest, and so on up to `k`. Those further picks have a gain of 0.
    rng : int, numpy.random.Generator or None
        Seeds the sampled route.
    route : {"auto", "exact", "sampled"}
        "exact" is greedy, which reaches 1 − 1/e of the optimum under a size limit and stores
        n² similarities. "sampled" runs greedy and swaps on a graph of near neighbours, in time
        and memory that are linear in n, and has no such guarantee. "auto" is exact up to 8,000
        rows, and for similarities that are precomputed or have qualities or a ridge.
    given, exclude : lists of indices, optional
        Rows that are chosen already, and rows that are never chosen. Both still have to be
        covered. Given rows are not returned or counted in `k`, and `value` is the increase.
        Five picks and then five more equal ten at once only on the exact route, since the
        sampled one places its k picks together.
    groups : (n,) labels, optional
        For the next three.
    max_per_group, min_per_group : int, or a mapping from label to int, optional
        Take at most, or at least, so many rows of each group, given ones included.
    shares : {"equal", "proportional"}, optional
        Split `k` over the groups, equally or in proportion to their sizes.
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
    >>> result.indices, result.assignments
    (array([5, 1]), array([1, 1, 1, 5, 5, 5, 5, 5, 5]))
    """
    own_weights = weights if targets is None else None
    require_aligned(X=X, weights=own_weights, groups=groups, costs=costs)
    require_aligned(targets=targets, weights=weights)
    route = as_choice(route, "route", ("auto", "exact", "sampled"))
    flags = as_flag(refine, "refine"), as_flag(certify, "certify")
    Progress(0, progress)  # It checks the argument.
    if k is None and budget is None and max_per_group is None:
        raise TypeError("k must be an integer, unless a budget or max_per_group limits the picks")
    data = Data(X, device, progress, metric)
    targets = None if targets is None else as_targets(read_beside(X, targets, metric), data.on_gpu)
    count = data.n if targets is None else targets.shape[0]
    weights = np.ones(count) if weights is None else as_weights(weights, "weights", count)
    constraints = parse_constraints(
        *(data.n, as_size(k, data.n), given, exclude, groups, max_per_group, costs, budget),
        min_per_group=min_per_group,
        shares=shares,
        weights=None if own_weights is None else weights,
    )
    size = constraints.most_picks + len(constraints.given)
    named = Named(kernel=kernel, length_scale=length_scale, metric=metric, k=size)
    route = solver.route_for(route, data.n * count, data.on_gpu, data.has_rows(kernel, metric))
    options = solver.CoverOptions(*flags, progress)
    if type(rng) is not int or rng < 0:  # NumPy's generators are slow to import, and often unused.
        rng = as_generator(rng)

    def exactly() -> tuple[solver.Covering, Settings]:
        items = data.kernel(named)
        others = items if targets is None else kernel_on_targets(items, targets)
        return solver.cover_exactly(items, others, weights, constraints, options), items.settings

    def by_search() -> tuple[solver.Covering, Settings]:
        items, similarity = data.space(named)
        others = None if targets is None else data.space_of(targets, similarity)
        demand, generator = Demand.of(items, others, weights), np.random.default_rng(rng)
        found = solver.cover_by_search(demand, constraints, options, generator, rehearse)
        return found, similarity.settings

    with data.in_use():
        if own_weights is not None:
            named = data.weighted(named, weights)
        if route == "exact":
            found, settings = either(exactly, exactly, data.n * count / 1e8, rehearse)
        elif getattr(data.rows, "nnz", data.n * data.shape[1]) > _LARGE_TABLE:
            found, settings = either(by_search, by_search, np.inf, rehearse)
        else:  # The kernel's code can wait, even if the search's is compiled.
            found, settings = by_search()
    value, bound = float(found.gains.sum()), found.upper_bound
    return Cover(
        found.picks,
        found.gains,
        value,
        constraints.stop_reason(found.picks, StopReason.NO_GAIN),
        bound,
        route=route,
        assignments=found.assignments,
        value_is_exact=found.is_exact,
        certificate=None if bound is None else share_in_words(value, bound),
        **settings,
    )


def rehearse() -> None:
    """Reach all the compiled code that `cover` runs on float32 and float64 embeddings."""
    wide, run = np.sin(np.arange(24 * 32) ** 2.0).reshape(24, 32), partial(cover, progress=False)
    narrow = wide.astype(np.float32)
    run(wide, 4, kernel="cosine", refine=True, certify=True)
    # Copies gain nothing, so this stops with room for the picks that swaps may call for.
    run(wide[[0, 0, 1, 1]], None, kernel="cosine", costs=np.ones(4), budget=3, refine=True)
    # Only float64 tells these apart, and limits have code of their own.
    run(wide + 1e4, 4, kernel="cosine", route="sampled", costs=np.ones(24), budget=3)
    for X, other in (wide, narrow), (narrow, wide):
        run(X, 4, kernel="rbf")
        run(X, 4, kernel="cosine", route="sampled", refine=X is wide)
        run(X, 4, kernel="cosine", route="sampled", targets=other)
