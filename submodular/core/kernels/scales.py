"""The default length scale. It comes from a fixed sample of the rows, wherever they are."""

import math
from collections.abc import Iterator
from contextlib import closing
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arguments import as_choice, as_number, as_positive
from submodular.core.checks.arrays import as_real_array, is_on_gpu, is_sparse, require_finite
from submodular.core.kernels.blocks import Indices, Matrix, squared_distances, widened
from submodular.core.kernels.similarities import SMALLEST_SQUARE, LengthScale, Radial

_MEDIAN_SAMPLE = 256
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class Readable(Protocol):
    """Rows in memory, on a GPU, in files or on a cluster."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def take(self, items: Indices, /) -> Matrix: ...

    def blocks(self) -> Any:
        """Return a generator of (first row, block)."""


def radial_similarity(rows: Readable, name: str, length_scale: object, metric: str) -> Radial:
    """Check the options of a radial kernel on these rows, and fill in its length scale."""
    as_choice(metric, "metric", ("euclidean", "haversine"))
    if length_scale is not None:
        return Radial(name, as_length_scale(length_scale, rows.shape[1], metric), metric)
    return Radial(name, median_distance(rows, Radial(name, 1.0, metric)), metric)


def as_length_scale(value: object, columns: int, metric: str) -> LengthScale:
    """Return one length, or one for each column."""
    if not np.ndim(value):
        length = as_positive(value, "length_scale")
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
        as_length_scale(extreme, columns, metric)
    return lengths


def median_distance(rows: Readable, unit: Radial) -> float:
    """Return the median distance between the `unit.points` of unequal rows."""
    if not math.prod(rows.shape):
        return 1.0
    sample = unit.points(sample_of(rows, _MEDIAN_SAMPLE))
    with np.errstate(over="ignore", invalid="ignore"):  # The kernel refuses such lengths.
        squares = squared_distances(sample, sample)
        if not squares.any():
            parts = (squared_distances(unit.points(block), sample[:1]) for _, block in _all(rows))
            squares = np.concatenate([part[part > 0] for part in parts])
    squares = np.sort(squares[squares > SMALLEST_SQUARE])
    if not squares.size:
        return 1.0
    # If each pair stands twice, the middle two are still those of the distinct pairs.
    return float(np.sqrt(squares[[(len(squares) - 1) // 2, len(squares) // 2]]).mean())


def sample_of(rows: Readable, size: int) -> Matrix:
    """Return up to so many rows, in float64 on the host. Refuse them unless they are finite."""
    n = rows.shape[0]
    items = np.arange(min(n, size))
    if n > size:  # These steps spread evenly, and follow no period in the data.
        items = np.unique((items * _GOLDEN_RATIO % 1 * n).astype(np.int64))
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
