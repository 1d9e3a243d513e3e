"""The data as `cover` reads it: a block of rows at a time, against a set of points."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.api.cover_data import Data, Indices
from submodular.core.checks.arrays import is_sparse
from submodular.core.kernels.entries import DistanceEntries
from submodular.core.kernels.features import CosineKernel, DistanceKernel
from submodular.core.kernels.pairs import pair_buffer
from submodular.core.kernels.rows import Rows, sparse_rows, squared_norms
from submodular.core.memory import require_memory
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.threads import map_tasks
from submodular.core.progress import Progress
from submodular.facility.search.integers import (
    INTEGERS_ARE_FAST,
    as_panels,
    integer_products,
    integer_rounding,
)
from submodular.facility.search.pairs import (
    KnownPairs,
    NarrowPairs,
    Pairs,
    SparsePairs,
    ThinPairs,
    WidePairs,
    fill_closeness,
    fill_decays,
    fill_products,
)

LANES = 32
Visit = Callable[[int, slice, NDArray[np.float64]], object]

_ENTRIES_PER_BLOCK = 2**19
_FEWEST_ROWS = 24
_CACHE_LINE = 64
# Sparse rows that are fuller than this are compared faster as dense ones.
_DENSE_ENOUGH = 0.1
# The least contrast at which each kind of arithmetic still tells rows apart.
_FLOAT32_CONTRAST, _INTEGER_CONTRAST = 1e-4, 0.05
_FEWEST_NARROW_COLUMNS = 9
_FEWEST_MIRRORED_COLUMNS, _MIRRORED_ROWS = 96, 64
_PROBE_ROWS = 64
_SPARSE_ROUNDING = 1e-7
# Every kernel has underflowed at this squared distance, in length scales.
_FARTHEST = 1e7


class Space:
    """A kernel's rows, rescaled so that the largest similarity is near 1.

    The arithmetic is chosen from the values and not from their dtype, so equal values give equal
    picks. A *point* is a rescaled row, or a mean of several.

    With `wide`, all arithmetic is in float64.

    Attributes
    ----------
    unit : float
        The kernel's value for a similarity of 1 here.
    ceilings : (n,) array
        A bound on each row's similarity to any row.
    dtype : type
        What dense points are held in.
    in_integers : bool
        Whether products are taken in 16-bit integers, which is good to about four digits.
    """

    def __init__(self, data: Data, wide: bool = False) -> None:
        self.data, self.unit, kernel = data, 1.0, data.kernel
        self.n, self._columns = data.shape
        self.by_distance = isinstance(kernel, DistanceKernel)
        if isinstance(kernel, CosineKernel):
            self._scale = 1.0
        elif isinstance(kernel, DistanceKernel):
            length = _power_of_two(kernel.length_scale)
            self._scale = 1 / length
            self._decay = (length / kernel.length_scale) ** 2, kernel.nu
        else:
            length = _power_of_two(data.diagonal.max(initial=0) ** 0.5)
            self._scale, self.unit = 1 / length, length**2
        diagonal = data.diagonal / self.unit
        self.ceilings = np.sqrt(diagonal * diagonal.max(initial=0))
        X, self._sparse = kernel.X, None
        if is_sparse(X) and X.nnz < _DENSE_ENOUGH * self.n * X.shape[1]:
            self._sparse = _without_empty_columns(X) if X.shape[1] > X.nnz else X
        self.dtype: type = np.float64
        contrast = 0.0 if wide else self._contrast()
        if contrast > _FLOAT32_CONTRAST:
            self.dtype = np.float32
        self.in_integers = (
            INTEGERS_ARE_FAST and not self.by_distance and contrast > _INTEGER_CONTRAST
        )
        self._report: Callable[[int], None] = lambda pairs: None

    def in_floats(self) -> "Space":
        """Return this space without the rounding to integers."""
        space = copy.copy(self)
        space.in_integers = False
        return space

    @property
    def rounding(self) -> float:
        """A bound on a similarity's error. In floats, it is a share of the row's ceiling."""
        if self.in_integers:
            return integer_rounding(self._columns)
        if self._sparse is not None:
            return _SPARSE_ROUNDING
        return (self._columns + 4 * _FLOAT32_CONTRAST**-0.5) * float(np.finfo(self.dtype).eps)

    @contextmanager
    def showing_progress(self, planned_pairs: float, show: bool | None) -> Iterator[None]:
        """Report the sweeps inside the `with` block as a share of an estimate."""
        done = 0

        def report(pairs: int) -> None:
            nonlocal done
            done += pairs
            bar.update(min(99, int(100 * done / (planned_pairs + 1))))

        with Progress(100, show, "%") as bar:
            quiet, self._report = self._report, report
            yield
            self._report = quiet
            bar.update(100)

    def points(self, rows: Indices) -> Any:
        """Return these rows as points: a padded array, or a CSR array."""
        kernel, rows = self.data.holding(rows)
        scale = np.full(len(rows), self._scale)
        if isinstance(kernel, CosineKernel):
            scale = kernel.row_scale[rows]
        if self._sparse is not None:
            return _scale_rows(self._sparse[rows], scale)
        points = self._zeros(len(rows))
        _copy_rows(kernel.rows, rows, scale, points)
        return points

    def centres(self, rows: Indices, cells: Any, weights: Any, count: int) -> Any:
        """Return the weighted mean of each cell's rows; for products, as a unit vector."""
        from scipy.sparse import csc_array

        shares = cell_shares(cells, weights, count)
        members = csc_array(
            (shares.astype(self.dtype), cells, np.arange(len(rows) + 1)), (count, len(rows))
        )
        step = len(rows) if self._sparse is not None else max(count, self._rows_per_block(1))
        means: Any = sum(
            members[:, start : start + step] @ self.points(rows[start : start + step])
            for start in range(0, len(rows), step)
        )
        scale = np.ones(count)
        if not self.by_distance:
            scale /= np.sqrt(np.maximum((means * means).sum(axis=1), 1e-30))
        if self._sparse is not None:
            return _scale_rows(means.tocsr().sorted_indices(), scale)
        return np.multiply(means, scale[:, None], out=self._zeros(count))

    def sweep(self, rows: Indices, points: Any, visit: Visit, rank_only: bool = False) -> None:
        """Call `visit(lane, span, scores)` for blocks of rows, on several threads.

        `scores[j, i]` is the similarity of `rows[span][j]` to point i; both axes have padding.
        Calls in one of the `LANES` lanes come in order, so a sum that is kept by lane does not
        depend on the number of threads.

        With `rank_only`, scores are *closenesses*: cheaper, and in the same order.
        """
        count = points.shape[0]
        if not count:
            return
        score, step = self._scorer(points, rank_only), self._rows_per_block(count)

        def compare(first: int, lane: int) -> None:
            span = slice(first + lane * step, min(first + (lane + 1) * step, len(rows)))
            visit(lane, span, score(self.points(rows[span])))

        for first in range(0, len(rows), LANES * step):
            size = min(LANES * step, len(rows) - first)
            map_tasks(partial(compare, first), -(-size // step))
            self._report(size * count)

    @property
    def least_closeness(self) -> float:
        """The closeness at which the similarity is 0."""
        return -_FARTHEST if self.by_distance else 0.0

    def similarities(self, closeness: NDArray[np.float64]) -> NDArray[np.float64]:
        """Turn closenesses into similarities, in place."""
        if self.by_distance:
            for part in np.array_split(closeness.reshape(-1), 1 + closeness.size // 2**16):
                known: Any = KnownPairs(part.copy())
                fill_decays(DistanceEntries(known, *self._decay), 1, len(part), part[None])
        return closeness

    def matrix(self, rows: Indices, points: Any, finish: Callable[[Any, Any], object]) -> Any:
        """Return a (rows, points) array. `finish(scores, out)` writes each block of it."""
        matrix = np.empty((len(rows), points.shape[0]), self.dtype)
        self.sweep(
            rows,
            points,
            lambda _, span, scores: finish(
                scores[: span.stop - span.start, : matrix.shape[1]], matrix[span]
            ),
        )
        return matrix

    def square_matrix(self, finish: Callable[[Any, Any], object]) -> Any:
        """Return `matrix` for all pairs of rows. Long rows are compared one way round only."""
        rows = np.arange(self.n)
        points = self.points(rows)
        if self._sparse is not None or self._columns < _FEWEST_MIRRORED_COLUMNS:
            return self.matrix(rows, points, finish)
        matrix, tops = np.empty((self.n, self.n), self.dtype), range(0, self.n, _MIRRORED_ROWS)

        def fill(task: int) -> None:
            top = tops[-1 - task]  # The longest first.
            stop = min(top + _MIRRORED_ROWS, self.n)
            scores = self._scorer(points[:stop], False)(points[top:stop])[: stop - top, :stop]
            finish(scores, matrix[top:stop, :stop])
            for left in range(0, top, _MIRRORED_ROWS):
                span = slice(left, left + _MIRRORED_ROWS)
                matrix[span, top:stop] = matrix[top:stop, span].T

        map_tasks(fill, len(tops))
        return matrix

    def _scorer(self, points: Any, rank_only: bool) -> Callable[[Any], NDArray[np.float64]]:
        if self.in_integers:
            return partial(integer_products, as_panels(points))
        count, pair_with = points.shape[0], self._pairing(points)

        def score(block: Any) -> NDArray[np.float64]:
            size, pairs = block.shape[0], pair_with(block)
            scores = pair_buffer(size, count)
            if self.by_distance and rank_only:
                fill_closeness(pairs, size, count, scores)
            elif self.by_distance:
                entries = DistanceEntries(pairs, *self._decay)  # type: ignore[arg-type]
                fill_decays(entries, size, count, scores)
            else:
                fill_products(pairs, size, count, scores)
            return scores

        return score

    def _pairing(self, points: Any) -> Callable[[Any], Pairs]:
        if self._sparse is None and self._columns < _FEWEST_NARROW_COLUMNS:
            return partial(ThinPairs, points.T[: -(-self._columns // 4) * 4].copy())
        if self._sparse is None:
            return partial(NarrowPairs if self.dtype == np.float32 else WidePairs, points)
        rows, columns = sparse_rows(points), sparse_rows(points.T.tocsr())
        norms = squared_norms(rows, points.shape[0])
        return lambda block: SparsePairs(rows, columns, norms, sparse_rows(block))

    def _rows_per_block(self, points: int) -> int:
        width = self._columns if self._sparse is None else 0
        return max(_FEWEST_ROWS, _ENTRIES_PER_BLOCK // max(points, width // 2, 32) // 12 * 12)

    def _zeros(self, count: int) -> NDArray[Any]:
        """Allocate rows that each start a cache line, which makes products a fifth faster."""
        size = np.dtype(self.dtype).itemsize
        line = _CACHE_LINE // size
        width = -(-self._columns // line) * line
        require_memory(count * width * size, f"a copy of {count:,} rows", "pass fewer columns")
        memory: NDArray[Any] = np.zeros(count * width + line, self.dtype)
        start = -memory.ctypes.data % _CACHE_LINE // size
        return memory[start : start + count * width].reshape(count, width)

    def _contrast(self) -> float:
        """Return the squared distances that matter, as a share of the rows' squared lengths."""
        if not self.n or self._sparse is not None or self._columns < _FEWEST_NARROW_COLUMNS:
            return 0.0
        probe = self.points(np.linspace(0, self.n - 1, _PROBE_ROWS).astype(np.int64))
        spread = float(np.median(((probe - np.roll(probe, 1, axis=0)) ** 2).sum(axis=1)))
        is_cosine = isinstance(self.data.kernel, CosineKernel)
        longest = 1.0 if is_cosine else self.data.longest * self._scale
        return (min(spread, 1.0) ** 0.5 / max(longest, 1e-8)) ** 2


def cell_shares(cells: Any, weights: Any, count: int) -> NDArray[np.float64]:
    """Return each row's share of its cell's weight."""
    return weights / np.maximum(np.bincount(cells, weights, count), 1e-300)[cells]


def _power_of_two(length: float) -> float:
    """Return the next power of two. Dividing by it rounds nothing."""
    return math.ldexp(1.0, math.frexp(length)[1])


def _scale_rows(matrix: Any, scale: NDArray[np.float64]) -> Any:
    matrix.data = matrix.data * scale.repeat(np.diff(matrix.indptr))
    return matrix


def _without_empty_columns(X: Any) -> Any:
    """Hashed features have far more columns than an index by column should hold."""
    used, columns = np.unique(X.indices, return_inverse=True)
    return type(X)((X.data, columns, X.indptr), shape=(X.shape[0], max(len(used), 1)))


@jit_in_place
def _copy_rows(source: Rows, rows: Any, scale: Any, points: Any) -> None:
    for position in range(len(rows)):
        source.copy_row(rows[position], scale[position], points[position])
