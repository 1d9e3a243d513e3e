"""A `Space` whose points are on the GPU. All its arithmetic is in float64."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dpp_greedy.api.cover_data import Data, Indices
from dpp_greedy.files.sources import RowSource, mapped_copy
from submodular.core.gpu.rows import GpuRows, distance_entries
from submodular.core.gpu.runtime import cupy, free_gpu_memory
from submodular.core.kernels.features import kernel_by_name
from submodular.facility.gpu.similarities import all_entries
from submodular.facility.search.space import Space, Visit, cell_shares

_MOST_BLOCK_BYTES = 2**30


class GpuData(Data):
    """`kernel` has no rows, and only describes the similarity. `on_gpu` has them."""

    def __init__(self, X: Any, kernel: str, length_scale: float | None, show: bool | None) -> None:
        kernel_by_name(np.empty((0, 1)), kernel, length_scale)  # Check these before reading.
        rows = X if isinstance(X, GpuRows) else GpuRows(X, "X")
        if rows.held is None and isinstance(X, RowSource) and not X.is_mapped:
            rows = GpuRows(mapped_copy(X, show), "X")
        try:
            self.on_gpu: Any = kernel_by_name(rows, kernel, length_scale)
        except ValueError:
            if isinstance(X, RowSource):
                X.require_finite()  # It knows the row's shard.
            raise
        length_scale = getattr(self.on_gpu, "length_scale", None)
        self.kernel = kernel_by_name(np.empty((0, 1)), kernel, length_scale)
        self.shape, self.diagonal = rows.shape, self.on_gpu.base_diagonal


class GpuSpace(Space):
    """Rows are named by indices on the host. Use it within `running_on` the rows' device."""

    def __init__(self, data: GpuData) -> None:
        super().__init__(data, wide=True)
        self.on_gpu = data.on_gpu

    def points(self, rows: Indices) -> Any:
        return self._scale * self.on_gpu.anchors(cupy().asarray(rows))

    def blocks(self, rows: Indices, count: int, most: int = 2**20) -> Iterator[tuple[slice, Any]]:
        """Yield (span, points) for up to `most` rows at a time, to compare with `count` points."""
        room = min(_MOST_BLOCK_BYTES, free_gpu_memory() // 16)
        step = max(1, min(most, room // (8 * (count + 2 * self._columns))))
        for first in range(0, len(rows), step):
            span = slice(first, min(first + step, len(rows)))
            yield span, self.points(rows[span])
            self._report((span.stop - first) * count)

    def scores(self, points: Any, others: Any, rank_only: bool = False) -> Any:
        """Return the (points, others) similarities, or closenesses, in C order."""
        if not self.by_distance:
            return cupy().ascontiguousarray(points @ others.T)
        if rank_only:
            return -distance_entries(points, others, 1.0, 0.0)
        inverse_square_length, nu = self._decay
        return distance_entries(points, others, inverse_square_length**-0.5, nu)

    def sweep(self, rows: Indices, points: Any, visit: Visit, rank_only: bool = False) -> None:
        """The scores come to the host, without padding. `passes` keeps the large sweeps here."""
        for span, block in self.blocks(rows, len(points)) if len(points) else ():
            visit(0, span, self.scores(block, points, rank_only).get())

    def centres(self, rows: Indices, cells: Any, weights: Any, count: int) -> Any:
        cp = cupy()
        shares, cells = cp.asarray(cell_shares(cells, weights, count)), cp.asarray(cells)
        means, numbers = cp.zeros((count, self._columns)), cp.arange(count)[:, None]
        for span, block in self.blocks(rows, count):
            means += ((numbers == cells[span]) * shares[span]) @ block
        if not self.by_distance:
            means /= cp.sqrt(cp.maximum((means * means).sum(axis=1), 1e-30))[:, None]
        return means

    def square_matrix(self, finish: Callable[[Any, Any], object]) -> Any:
        """Return an array on the GPU. `finish` may use only NumPy's ufuncs, which CuPy takes."""
        matrix = all_entries(self.on_gpu, self.on_gpu, np.float64, "pass route='sampled'")
        matrix /= self.unit
        finish(matrix, matrix)
        return matrix
