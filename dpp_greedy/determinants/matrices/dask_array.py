"""A Dask array, held in bands of whole rows that stay on the workers.

A product is one round trip. One task sums each entry of it, so chunking cannot change the result.
"""

import math
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import numpy as np

from dpp_greedy.determinants.cholesky import dense_cost
from dpp_greedy.determinants.estimate import singular
from dpp_greedy.determinants.matrices.base import Matrix, Plan, precision_of
from dpp_greedy.determinants.matrices.dask_cholesky import Band, dense_piece, tiled_cholesky
from dpp_greedy.determinants.matrices.products import stored_product
from dpp_greedy.determinants.operators import Floats, Operator
from submodular.core.checks.arrays import as_matrix, as_real_array, is_sparse
from submodular.core.checks.cluster import current_client, data_in_graphs
from submodular.core.kernels import MatrixKernel
from submodular.core.kernels.blocks import Array
from submodular.core.kernels.checks import check_diagonal, entry_slack, refuse_entry
from submodular.core.kernels.rows import compiled_view
from submodular.core.memory import available_memory
from submodular.core.native.threads import thread_count

# Smaller bands would keep the scheduler busier than the workers; larger ones are hard to move.
_LEAST_BAND_BYTES, _MOST_BAND_BYTES = 2**26, 2**28
_STRIP_ENTRIES = 2**17
_SYMMETRY_PROBES = 4
_ROUND_TRIP_COST = 2e7

T = TypeVar("T")


class DaskMatrix(Matrix):
    """A square Dask array with dense or sparse chunks, plus `shift` · I."""

    def __init__(self, array: Array, name: str, shift: float = 0.0) -> None:
        dtype = as_real_array(np.empty(0, array.dtype), name).dtype
        super().__init__(name, len(array), precision_of(dtype, name))
        self.bands = _bands(array, name, shift)
        diagonals, sizes = zip(*self.on_bands(_diagonal_and_size), strict=True)
        self.diagonal = check_diagonal(np.concatenate(diagonals), name, self.precision)
        if not self.diagonal.all():
            raise singular(name, f"its diagonal is 0 in row {self.diagonal.argmin()}")
        self._stored = stored = sum(sizes)
        per_entry = 0.015 if stored == self.n**2 else 0.5
        self.costs = _ROUND_TRIP_COST + 0.25 * stored, per_entry * stored + 50 * self.n
        self._check()

    def on_bands(self, task: Callable[..., T], shared: object = None) -> tuple[T, ...]:
        """Return `task(band, rows, shared)` for each band. `shared` goes to each worker once."""
        import dask

        shared = dask.delayed(shared, name=f"probes-{uuid.uuid4().hex}", traverse=False)
        call = dask.delayed(task, pure=False)
        with data_in_graphs():
            tasks = [call(band, rows, shared) for rows, band in self.bands]
            return dask.compute(*tasks, optimize_graph=False)

    def product(self, block: Floats) -> Floats:
        return np.concatenate(self.on_bands(_multiply, block))

    def survey(self, operator: Operator, scale: Floats, centres: Array) -> None:
        operator.use_rows(centres, self._spreads, self.precision)
        if centres is None:
            operator.traces += (self._squares.sum(),)

    @contextmanager
    def scope(self) -> Iterator[None]:
        try:
            yield
        finally:  # A traceback would keep the workers' memory.
            self.bands.clear()

    def fits(self, size: float) -> bool:
        return size <= workers_memory()

    def _require_for_plan(self, size: float, what: str, remedy: str) -> None:
        if not self.fits(size):
            raise MemoryError(
                f"{what} needs {size / 1e9:,.1f} GB of memory, but the workers have "
                f"only {workers_memory() / 1e9:,.1f} GB; {remedy}"
            )

    def _plan(self) -> Plan:
        return Plan(
            len(self.shifts) * (2 * dense_cost(self.n) + 40.0 * self.n**2 + 4 * _ROUND_TRIP_COST),
            8.0 * (self._stored + 2 * self.n**2),  # Dask keeps to 60% of its memory.
            partial(self.log_dets, partial(tiled_cholesky, self.bands), self.n),
        )

    def _check(self) -> None:
        """Refuse what a stored matrix's checks refuse.

        Entries never meet their mirror images: products with A and Aᵀ find the row that differs
        most from its column, and only that pair is fetched.
        """
        roots, slack = np.sqrt(self.diagonal), entry_slack(self)
        probes = np.random.default_rng(0).standard_normal((self.n, _SYMMETRY_PROBES))
        parts, mirrored = zip(*self.on_bands(_survey, (roots, probes, slack)), strict=True)
        survey = np.concatenate(parts)
        oversized, self._spreads, self._squares, sums = survey[:, :4].T
        broken = (oversized > 0) | ~np.isfinite(self._squares)
        if broken.any():
            self._check_row(int(broken.argmax()), roots, slack)
        gaps = np.abs(survey[:, 4:] - sum(mirrored)).max(axis=1)
        if gaps.max() > slack / 100:
            self._check_row(int(gaps.argmax()), roots, slack)
        if (np.abs(sums) <= 4 * self.precision * self._spreads).all():
            raise singular(self.name, "its rows sum to 0")

    def _check_row(self, index: int, roots: Floats, slack: float) -> None:
        from scipy.sparse import diags_array

        pieces = zip(*self.on_bands(_row_and_column, index), strict=True)
        row, column = map(np.concatenate, pieces)
        sizes = roots[index] * roots
        with np.errstate(invalid="ignore"):
            good = (np.abs(row) <= (1 + slack) * sizes) & (np.abs(row - column) <= slack * sizes)
        if not good.all():
            at = int(np.argmin(good if np.isfinite(row).all() else np.isfinite(row)))
            diagonal = MatrixKernel(diags_array(self.diagonal), name=self.name)
            refuse_entry(diagonal, index, at, row[at], column[at])


def workers_memory() -> float:
    """Return the bytes that the workers may use, which without a client are this process's."""
    if (client := current_client()) is None:
        return available_memory()
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return sum(worker["memory_limit"] or available_memory() for worker in workers)


def _bands(array: Array, name: str, shift: float) -> list[Band]:
    import dask

    n, client = len(array), current_client()
    threads = thread_count() if client is None else max(1, sum(client.nthreads().values()))
    least, dense = math.ceil(n / threads), isinstance(array._meta, np.ndarray)
    if dense:
        least = min(least, math.ceil(_LEAST_BAND_BYTES / (n * array.itemsize)))
        most = max(1, min(2 * math.ceil(n / threads) - 1, _MOST_BAND_BYTES // (n * array.itemsize)))
        heights = [min(most, size - at) for size in array.chunks[0] for at in range(0, size, most)]
        array = array.rechunk({0: tuple(heights)})
    else:
        least = math.ceil(least / 2)

    spans, bands, waiting, start = [], [], [], 0
    for stop, tiles in zip(np.cumsum(array.chunks[0]).tolist(), array.to_delayed(), strict=True):
        waiting.append(list(tiles))
        if stop - start >= least or start < stop == n:
            spans.append(slice(start, stop))
            bands.append(dask.delayed(_join, pure=False)(waiting, name, start, shift))
            waiting, start = [], stop
    # Workers spill to disk. This process cannot, so it reads a larger array anew for each product.
    if client is not None or not dense or 2 * array.nbytes < available_memory():
        with data_in_graphs():
            bands = list(dask.persist(*bands))
    return list(zip(spans, bands, strict=True))


def _join(tiles: list[list[Array]], name: str, start: int, shift: float) -> Array:
    if any(hasattr(tile, "tocsr") for row in tiles for tile in row):
        from scipy.sparse import block_array, csr_array, eye_array

        tiles = [[csr_array(t.tocsr() if hasattr(t, "tocsr") else t) for t in row] for row in tiles]
        band = as_matrix(block_array(tiles, format="csr"), name)
        return band + shift * eye_array(*band.shape, k=start) if shift else band
    tiles = [[as_real_array(tile, name) for tile in row] for row in tiles]
    band = np.ascontiguousarray(tiles[0][0] if len(tiles) * len(tiles[0]) == 1 else np.block(tiles))
    return band + shift * np.eye(len(band), band.shape[1], start) if shift else band


def _diagonal_and_size(band: Array, rows: slice, _: None) -> tuple[Floats, int]:
    return band.diagonal(rows.start).astype(np.float64), band.size


def _multiply(band: Array, rows: slice, vectors: Floats) -> Floats:
    return band @ vectors if is_sparse(band) else stored_product(compiled_view(band), vectors)


def _row_and_column(band: Array, rows: slice, index: int) -> tuple[Floats, Floats]:
    """Return the row if this band holds it, and the band's share of the column."""
    own = slice(max(0, index - rows.start), max(0, index + 1 - rows.start))
    everything, column = slice(None), slice(index, index + 1)
    return dense_piece(band, own, everything).ravel(), dense_piece(band, everything, column).ravel()


def _survey(
    band: Array, rows: slice, shared: tuple[Floats, Floats, float]
) -> tuple[Floats, Floats]:
    """With B scaled to a unit diagonal, return sums along each row, and this band's Bᵀ probes."""
    roots, probes, slack = shared
    scale, mirrored, parts = 1 / roots, np.zeros(probes.shape), []
    vectors = np.column_stack([roots, probes])
    step = band.shape[0] if is_sparse(band) else max(16, _STRIP_ENTRIES // len(roots))
    with np.errstate(all="ignore"):
        for top in range(0, band.shape[0], step):
            own = slice(rows.start + top, min(rows.start + top + step, rows.stop))
            strip = band[top : top + step] * scale * scale[own, None]
            image, sizes = strip @ vectors, abs(strip)
            image[:, 0] *= scale[own]
            mirrored += strip.T @ probes[own]
            sums = (
                (sizes > 1 + slack).sum(axis=1),
                sizes @ roots * scale[own],
                (strip**2).sum(axis=1),
            )
            parts.append(np.column_stack([*sums, image]))
    return np.concatenate(parts), mirrored
