"""`deduplicate`: the rows that are left once near-copies are dropped."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_greedy.api.cover_data import Data, Named
from dpp_greedy.files.frames import features_of
from submodular.core.checks.alignment import require_aligned
from submodular.core.checks.arguments import as_choice, as_generator, as_number
from submodular.core.checks.arrays import NO_INTEGERS, Floats, as_vector, is_sparse, require_finite
from submodular.core.constraints import parse_constraints
from submodular.core.gpu.runtime import refuse_on_gpu
from submodular.core.kernels.blocks import Indices, squared_distances, squared_norms
from submodular.core.kernels.distances import DISTANCE_NAMES, from_distance
from submodular.core.kernels.precomputed import StoredDistances
from submodular.core.kernels.scales import looks_like_embeddings, sample_of
from submodular.core.kernels.similarities import Cosine
from submodular.core.native.engine import either
from submodular.core.progress import Progress
from submodular.core.selection import Selection, StopReason
from submodular.facility.comparing import closeness_at
from submodular.facility.duplicates import ClosePairs, StoredPairs, first_keepers
from submodular.facility.samples import Demand

_THRESHOLD, _FEWEST_JUDGED = 0.95, 10
_SECONDS_TO_COMPILE = 2.5


@dataclasses.dataclass(frozen=True, eq=False)
class Deduplication(Selection):
    """The rows that `deduplicate` keeps. Each one's gain is the number of rows that it stands for.

    Attributes
    ----------
    assignments : (n,) int64 array
        For every row, itself if it is kept, or else the first kept row that is close to it. An
        excluded row that is close to none has −1.
    is_exact : bool
        Whether every close pair was surely found. If not, up to 1% of them may have been missed.
    """

    assignments: NDArray[np.int64] = dataclasses.field(default_factory=NO_INTEGERS.copy, repr=False)
    is_exact: bool = True

    def __str__(self) -> str:
        found = "every close pair" if self.is_exact else "at least 99% of the close pairs"
        return f"Kept {len(self):,} of {len(self.assignments):,} rows, having found {found}"


def deduplicate(
    X: Any,
    threshold: float = _THRESHOLD,
    *,
    quality: ArrayLike | None = None,
    kernel: str | None = None,
    length_scale: ArrayLike | None = None,
    metric: str | None = None,
    min_distance: float | None = None,
    given: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    rng: Any = 0,
    device: str | None = None,
    progress: bool | None = None,
) -> Deduplication:
    """Go through the rows in order, and keep each unless it is a near-copy of a kept one.

    Every row that is dropped is truly that close to the row in its `assignments`. All pairs are
    compared for up to about 45,000 embeddings. Beyond, only rows in nearby cells are, which finds
    at least 99% of the close pairs; `is_exact` says which was done.

    Parameters
    ----------
    X : anything that `cover` takes
    threshold : float
        A similarity above it marks a near-copy.
    quality : (n,) array, optional
        Go through the rows by falling quality, so that the best of each set of copies is kept.
    kernel, length_scale : optional
        The similarity, as for `cover`. By default it is the cosine, and rows that it would
        mistake for copies are refused: coordinates, measurements and, at a low threshold, pixels.
    metric, min_distance : str and float, optional
        In place of a threshold: a row nearer than this is a near-copy. The metrics are those of
        `spread`, and the default is "euclidean", in the data's own units.
    given : list of int, optional
        Rows that are kept already, such as a test set. Their copies go, and they are not returned.
    exclude : list of int, optional
        Rows that are never kept.
    rng : int, numpy.random.Generator or None
        Seeds the cells.
    device : {"cpu"}, optional
        There is no GPU path; "cpu" copies rows that are on a GPU.
    progress : bool, optional
        By default a bar appears on a terminal or in a notebook after two seconds.

    Examples
    --------
    >>> result = deduplicate([[1, 0], [0, 1], [1, 0.01], [0, 2]])
    >>> result.indices, result.assignments
    (array([0, 1]), array([0, 1, 0, 1]))
    """
    require_aligned(X=X, quality=quality)
    Progress(0, progress)  # It checks the argument.
    generator = as_generator(rng)
    data = Data(X, device, progress, str(metric))
    if data.on_gpu:
        refuse_on_gpu("deduplicate")
    rule = _rule(data.is_kernel, threshold, kernel, length_scale, metric, min_distance)
    is_named = any(each is not None for each in (kernel, length_scale, metric, min_distance))
    if not (is_named or data.is_kernel):
        _refuse_misleading_cosine(X, data, rule.bar)
    limits = parse_constraints(data.n, None, given, exclude)
    free = np.flatnonzero(limits.start().free)
    if quality is not None:
        require_finite((values := as_vector(quality, "quality", data.n))[:, None], "quality")
        free = free[(-values[free]).argsort(kind="stable")]
    order = np.concatenate([limits.given, free, np.setdiff1d(limits.exclude, limits.given)])
    owners = np.full(data.n, -1)
    owners[limits.given], owners[free] = limits.given, free
    with data.in_use():
        pairs = _close_pairs(data, rule, order, generator, progress)
        rows = pairs.order
        counts = np.isin(rows, limits.given).sum(), np.count_nonzero(owners[rows] >= 0)
        owners[rows] = np.append(rows, -1)[first_keepers(pairs, *map(int, counts))]
    kept = free[owners[free] == free]
    gains = np.bincount(owners[owners >= 0], minlength=data.n)[kept].astype(np.float64)
    found = kept, gains, float(gains.sum()), StopReason.EXHAUSTED
    return Deduplication(*found, assignments=owners, is_exact=pairs.is_exact)


class _Rule(NamedTuple):
    kernel: str
    length_scale: ArrayLike | None
    metric: str
    bar: float
    is_distance: bool = False  # Near-copies are then below the bar, which is in a kernel's entries.


def _close_pairs(
    data: Data, rule: _Rule, order: Indices, rng: "np.random.Generator", show: bool | None
) -> ClosePairs | StoredPairs:
    named = Named(kernel=rule.kernel, length_scale=rule.length_scale, metric=rule.metric, k=None)
    bar = rule.bar
    if rule.metric == "precomputed" and rule.is_distance:
        return StoredPairs(StoredDistances(data.loaded()), order, bar, -1)
    if not data.has_rows(rule.kernel, rule.metric):
        return StoredPairs(data.kernel(named), order, bar, 1)
    space = Demand.of(data.space(named)[0], None).items
    if not space.similarity.is_normalised:
        raise ValueError("deduplicate does not take the linear kernel; use 'cosine'")
    # Zero rows are similar to nothing, and rounding must not lift a copy above 1.
    order = order[space.diagonal[order] > 0] if rule.is_distance or bar < 1 else order[:0]
    bar = -bar if rule.is_distance else float(closeness_at(space.similarity, np.array([bar]))[0])
    seconds = data.n**2 * (space.width + 200) / 5e10
    if seconds > _SECONDS_TO_COMPILE:
        return ClosePairs(space, order, bar, rng, show)
    plain = space.with_comparer(space.comparer.on_arrays())
    return either(
        lambda: ClosePairs(space, order, bar, rng, show),
        lambda: ClosePairs(plain, order, bar, rng, show),
        seconds,
    )


def _rule(
    is_kernel: bool,
    threshold: float,
    kernel: str | None,
    length_scale: ArrayLike | None,
    metric: str | None,
    min_distance: float | None,
) -> _Rule:
    metric = None if metric is None else as_choice(metric, "metric", DISTANCE_NAMES)
    most = np.inf if is_kernel or kernel == "precomputed" else 1
    threshold = as_number(threshold, "threshold", minimum=0, maximum=most)
    if min_distance is not None:
        if threshold != _THRESHOLD or kernel is not None or length_scale is not None or is_kernel:
            raise ValueError("min_distance goes with metric, and not with a threshold or a kernel")
        distance, metric = as_number(min_distance, "min_distance", minimum=0), metric or "euclidean"
        if metric in ("cosine", "tanimoto"):
            distance = as_number(distance, f"min_distance under metric={metric!r}", maximum=1)
            return _Rule(metric, None, "euclidean", 1 - distance)
        return _Rule("rbf", 1.0, metric, from_distance(distance, metric), True)
    if kernel is None and metric in ("cosine", "tanimoto"):
        return _Rule(metric, length_scale, "euclidean", threshold)
    if kernel is None and metric is not None:
        raise ValueError(f"metric={metric!r} needs min_distance, below which rows are near-copies")
    default = "auto" if is_kernel or length_scale is not None else "cosine"
    return _Rule(kernel or default, length_scale, metric or "euclidean", threshold)


def _refuse_misleading_cosine(X: Any, data: Data, threshold: float) -> None:
    features = None if isinstance(X, np.ndarray) else features_of(X)
    remedy = "min_distance"
    if features is not None and (features.encoding.categories or features.scales() is not None):
        kind = "is a table in mixed units"
    elif data.n < _FEWEST_JUDGED or is_sparse(sample := sample_of(data.readable(), 256)):
        return
    elif _are_coordinates(sample):
        kind = "looks like coordinates or measurements"
    elif _are_merely_alike(sample, max(threshold, _THRESHOLD)):
        kind, remedy = "looks like pixels or readings", "a threshold such as 0.995, or min_distance"
    else:
        return
    raise ValueError(
        f"X {kind}: rows that are far apart point the same way, so the cosine would take them for "
        f"copies; pass {remedy}, or kernel='cosine' if that is meant"
    )


def _are_merely_alike(sample: Floats, threshold: float) -> bool:
    """Say whether raw rows reach the threshold as the tail of many pairs that nearly do.

    Copies would stand apart from those. Rows of one length are meant for the cosine.
    """
    squares, directions = squared_norms(sample), Cosine().points(sample)
    gaps = 1 - (directions @ directions.T)[np.triu_indices(len(sample), 1)]
    within, nearly = (np.count_nonzero(gaps < times * (1 - threshold)) for times in (1, 2))
    return bool(within >= 16 and nearly > 3 * within and squares.max() > 1.02 * squares.min())


def _are_coordinates(sample: Floats) -> bool:
    """Say whether many pairs of rows are far apart, and yet would be copies under the cosine."""
    if looks_like_embeddings(sample):
        return False
    spreads, columns = np.ptp(sample, axis=0), sample.shape[1]
    mixes_units = spreads.max() > 30 * np.median(spreads[spreads > 0] if spreads.any() else 0)
    if not (columns <= 3 or mixes_units or (columns < 32 and sample.min() >= 0)):
        return False  # If these are aligned, they are versions of one embedding.
    with np.errstate(over="ignore", invalid="ignore"):
        squares, directions = squared_distances(sample, sample), Cosine().points(sample)
    is_far = squares > np.median(squares) / 9
    # In two or three dimensions, any point has others on its ray.
    share = 0.005 if columns <= 3 else 0.1
    return bool(np.mean(is_far & (directions @ directions.T > _THRESHOLD)) > share)
