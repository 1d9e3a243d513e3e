"""Default length scales. They come from fixed samples of the rows, wherever those are."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arguments import as_choice, as_number, as_positive
from submodular.core.checks.arrays import as_real_array, is_on_gpu, is_sparse, require_finite
from submodular.core.kernels.blocks import (
    Indices,
    Matrix,
    squared_distances,
    squared_norms,
    stored_rows,
    widened,
)
from submodular.core.kernels.similarities import SMALLEST_SQUARE, Cosine, LengthScale, Radial

Purpose = Literal["select", "cover"]

_PROBES, _COLUMN_SAMPLE, _MOST_ANCHORS = 256, 1024, 2**14
# Steps of an irrational share of the rows spread evenly, and follow no period in the data.
_GOLDEN_RATIO, _ROOT_TWO = (1 + math.sqrt(5)) / 2, math.sqrt(2)
_FEWEST_UNIT_COLUMNS, _FEWEST_EMBEDDING_COLUMNS, _MOST_COORDINATES = 8, 32, 3


class Readable(Protocol):
    """Rows in memory, on a GPU, in files or on a cluster."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def take(self, items: Indices, /) -> Matrix: ...

    def blocks(self) -> Any:
        """Return a generator of (first row, block)."""


def as_readable(rows: Readable | Matrix) -> Readable:
    return rows if hasattr(rows, "blocks") else stored_rows(rows, "X")


def looks_like_embeddings(rows: Readable | Matrix) -> bool:
    """Say whether the rows are sparse, normalised, or vary freely in 32 columns of one unit."""
    rows = as_readable(rows)
    n, d = rows.shape
    if not n * d or is_sparse(getattr(rows, "held", None)):
        return True
    if d < _FEWEST_UNIT_COLUMNS:
        return False
    # The first rows come cheaply from any file, and settle the matter for nearly all embeddings.
    first = _take(rows, np.arange(min(n, _PROBES)))
    return _are_embeddings(first) or (n > _PROBES and _are_embeddings(sample_of(rows, _PROBES)))


def _are_embeddings(sample: NDArray[np.float64]) -> bool:
    filled = sample[sample.any(axis=1)]
    is_wide, squares = sample.shape[1] >= _FEWEST_EMBEDDING_COLUMNS, squared_norms(filled)
    if not len(filled):
        return is_wide
    if (abs(squares - 1) < 0.02).all():
        return True
    is_normalised = len(filled) > 2 and squares.max() < 1.02 * squares.min()  # To another length.
    if not (is_wide or is_normalised) or _mix_units(filled):
        return False
    directions = Cosine().points(filled)
    return not (_share_an_offset(directions) or _have_few_causes(directions, squares))


def _have_few_causes(directions: NDArray[np.float64], squares: NDArray[np.float64]) -> bool:
    """Say whether the rows vary in length and in few directions, so that length is much of it."""
    low, high = np.sort(squares)[[len(squares) // 8, -1 - len(squares) // 8]]
    if len(directions) < 32 or high <= 2.5 * low:
        return False
    step = 1 + len(directions) // 80  # A short row's direction is mostly noise, so it counts less.
    some = directions[::step] * np.sqrt(np.minimum(squares[::step] / high, 1))[:, None]
    some = some - some.mean(axis=0)
    variances = np.linalg.eigvalsh(some @ some.T)
    return bool(variances[-8:].sum() >= 0.95 * variances.sum())


def _share_an_offset(sample: NDArray[np.float64]) -> bool:
    """Say whether unit rows all point one way, as readings do that are far from 0."""
    mean_cosine = squared_norms(sample.mean(axis=0)[None])[0]
    # Pictures and some embeddings are aligned too, but are wider, or have zeros or signs.
    may_be_readings = sample.shape[1] < 128 and (sample > 0).mean() > 0.98
    return len(sample) > 2 and bool((0.8 if may_be_readings else 0.99) < mean_cosine < 1 - 1e-12)


def _mix_units(sample: NDArray[np.float64]) -> bool:
    """Say whether categories stand beside a measurement, or a column outweighs the rest."""
    counts = np.count_nonzero(sample, axis=0)
    is_used = counts > 0
    is_flag = is_used & (np.count_nonzero(sample == 1, axis=0) == counts)
    is_measured = (counts == len(sample)) & (sample != sample[0]).any(axis=0)
    if 4 * is_flag.sum() > is_used.sum() and is_measured.any():
        return True
    sizes = np.sort(abs(sample).sum(axis=0)[is_used] / counts[is_used])  # Pixels are often 0.
    return bool(sizes[-1] > 2 * math.sqrt(sample.shape[1]) * sizes[len(sizes) // 4])


def column_scales(rows: Readable | Matrix) -> NDArray[np.float64]:
    """Return what to divide the columns by to make them comparable: all 1 if they already are.

    A column's scale is its standard deviation or, if it takes two values, the gap between them.
    """
    rows = as_readable(rows)
    d = rows.shape[1]
    if not rows.shape[0] or is_sparse(sample := sample_of(rows, _COLUMN_SAMPLE)):
        return np.ones(d)
    sample = _without_strays(sample)
    low, high = sample.min(axis=0), sample.max(axis=0)
    sizes, ranges = np.maximum(-low, high), high - low
    varies = ranges > 1e-12 * sizes
    if not varies.any():
        return np.ones(d)
    scales = ranges * ((sample - low) / np.where(varies, ranges, 1)).std(axis=0)
    scales = np.where(((sample == low) | (sample == high)).all(axis=0), ranges, scales)
    least, most = scales[varies].min(), scales[varies].max()
    # A map is seldom as wide as it is long, and what is on it may crowd into a band.
    is_compact = ranges.max() <= 3 * ranges[varies].min()
    if most <= least * (1.5 if d > _MOST_COORDINATES else 4 if is_compact else 2.5):
        return np.ones(d)
    if _are_components(sample.mean(axis=0), scales):
        return np.ones(d)
    return np.where(varies, scales, np.maximum(sizes, least))


def _without_strays(sample: NDArray[np.float64]) -> NDArray[np.float64]:
    """Replace values such as −9999 that lie far beyond a gap, and would flatten their column."""
    tail = len(sample) // 20
    low, middle, high = np.sort(sample, axis=0)[[tail, len(sample) // 2, -1 - tail]]
    gaps = abs(sample - middle)
    is_far, is_stray = gaps / 4 > high - low, gaps / 20 > high - low
    return np.where(is_stray & (is_far == is_stray).all(axis=0) & (high > low), middle, sample)


def _are_components(means: NDArray[np.float64], scales: NDArray[np.float64]) -> bool:
    """Say whether columns are centred and shrink gently from first to last, as after PCA.

    They then have one unit, and to scale them would raise the noise in the last ones.
    """
    d, least = len(scales), np.minimum.accumulate(scales)
    if d < _FEWEST_UNIT_COLUMNS or np.mean(abs(means) < scales / 2) < 0.8:
        return False
    is_falling = np.mean(scales < 1.3 * least) > 0.9 and (scales <= 3 * least).all()
    first = least[: max(32, d // 2)]  # The last may be rounding errors.
    is_gentle = (first[:-1] < 8 * first[1:]).all() and least[d // 4] < 4 * least[d // 2]
    return bool(is_falling and is_gentle)


def radial_similarity(
    rows: Readable,
    name: str,
    length_scale: object,
    metric: str,
    k: int | None = None,
    purpose: Purpose = "select",
    units: LengthScale = 1.0,
) -> Radial:
    """Check the options of a radial kernel on these rows, and fill in its length scale.

    Distances are measured in `units`.
    """
    as_choice(metric, "metric", ("euclidean", "haversine"))
    if length_scale is not None:
        return Radial(name, as_length_scale(length_scale, rows.shape[1], metric), metric)
    unit = Radial(name, units, metric)
    if not math.prod(rows.shape):
        return unit

    def squares(items: Indices, others: Indices) -> NDArray[np.float64]:
        both, places = np.unique(np.append(items, others), return_inverse=True)
        points = unit.points(_take(rows, both))  # For a file, each `take` may be a pass.
        return squared_distances(points[places[: len(items)]], points[places[len(items) :]])

    with np.errstate(over="ignore", invalid="ignore"):  # The kernel refuses such lengths.
        length = default_length(squares, rows.shape[0], k, purpose)
        if length is None:  # The sampled rows are all equal.
            first = unit.points(sample_of(rows, 1))
            parts = (squared_distances(unit.points(block), first) for _, block in _all(rows))
            length = _median(np.concatenate([_distances(part) for part in parts]))
    return Radial(name, (length or 1.0) * units, metric)


def default_length(
    squares: Callable[[Indices, Indices], NDArray[np.float64]],
    n: int,
    k: int | None,
    purpose: Purpose,
) -> float | None:
    """Return the usual distance from a row to the nearest of `k`, or without `k` to any other.

    `squares` gives a block of squared distances. Equal rows do not count, so there may be none.
    """
    probes = _spread_items(n, _PROBES)
    if k is not None:
        block = squares(probes, _spread_items(n, min(max(k, 1), _MOST_ANCHORS), _ROOT_TWO, first=1))
        nearest = _distances(block.min(axis=1, where=block > SMALLEST_SQUARE, initial=np.inf))
        if len(nearest) and purpose == "select":  # With more, the picks drift to the border.
            return _median(nearest)
        if len(nearest):  # With a median, `cover` would overlook a long tail. Strays are clipped.
            return 2 * float(np.minimum(nearest, np.sort(nearest)[-1 - len(nearest) // 100]).mean())
    return _median(_distances(squares(probes, probes)))


def as_length_scale(value: Any, columns: int, metric: str) -> LengthScale:
    """Return one length, or one for each column."""
    if not np.ndim(value):
        length = as_positive(value.item() if hasattr(value, "item") else value, "length_scale")
        return as_number(length, "length_scale", minimum=1e-140, maximum=1e140)
    if metric != "euclidean":
        raise ValueError(f"length_scale must be one number under metric={metric!r}")
    lengths = as_real_array(value, "length_scale").astype(np.float64)
    if lengths.shape != (columns,):
        raise ValueError(
            f"length_scale must be one number, or one for each of the {columns} columns; "
            f"got shape {lengths.shape}"
        )
    for extreme in (lengths.min(), lengths.max()) if columns else ():
        as_positive(extreme, "length_scale")
    return lengths


def sample_of(rows: Readable, size: int) -> Matrix:
    """Return up to so many rows, in float64 on the host."""
    return _take(rows, _spread_items(rows.shape[0], size))


def _distances(squares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return those between unequal rows."""
    return np.sqrt(squares[(squares > SMALLEST_SQUARE) & (squares < np.inf)])


def _median(values: NDArray[np.float64]) -> float | None:
    """`np.median` imports `np.ma`, which takes longer than a small job."""
    middle = [(len(values) - 1) // 2, len(values) // 2]
    return float(np.sort(values)[middle].mean()) if len(values) else None


def _spread_items(n: int, size: int, step: float = _GOLDEN_RATIO, first: int = 0) -> Indices:
    if n <= size:
        return np.arange(n)
    return np.unique((np.arange(first, first + size) * step % 1 * n).astype(np.int64))


def _take(rows: Readable, items: Indices) -> Matrix:
    """Return these rows in float64 on the host. If one is not finite, name the first of all."""
    sample = _on_host(rows.take(items))
    if not np.isfinite(sample.data if is_sparse(sample) else sample).all():
        if hasattr(rows, "require_finite"):  # It knows the row's file.
            rows.require_finite()
        for start, block in _all(rows):
            require_finite(block, getattr(rows, "name", "X"), start)
    return sample


def _all(rows: Readable) -> Iterator[tuple[int, Matrix]]:
    with closing(rows.blocks()) as blocks:
        for start, block in blocks:
            step = max(1, 2**20 * block.shape[0] // max(1, block.size))
            for first in range(0, block.shape[0], step):
                yield start + first, _on_host(block[first : first + step])


def _on_host(block: Matrix) -> NDArray[np.float64]:
    if not is_on_gpu(block):
        return widened(block)
    with block.device:
        return widened(block).get()
