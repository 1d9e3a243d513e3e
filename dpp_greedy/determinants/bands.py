"""A Dask array as a kernel: bands of whole rows that stay on the workers.

A product is one round trip. One task sums each entry of it, so chunking cannot change the result.
"""

import math
import uuid
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.determinants.chebyshev import Block
from dpp_greedy.determinants.estimate import singular
from dpp_greedy.determinants.stored import stored_product
from submodular.core.checks.arrays import as_matrix, as_real_array, is_sparse
from submodular.core.cluster import current_client, data_in_graphs
from submodular.core.kernels import Kernel
from submodular.core.kernels.checks import check_diagonal, entry_slack, refuse_entry
from submodular.core.kernels.rows import compiled_view
from submodular.core.memory import available_memory
from submodular.core.native.threads import thread_count

# Smaller bands would keep the scheduler busier than the workers; larger ones are hard to move.
_LEAST_BAND_BYTES, _MOST_BAND_BYTES = 2**26, 2**28
_STRIP_ENTRIES = 2**17
_SYMMETRY_PROBES = 4


class DaskKernel(Kernel):
    """A square Dask array with dense or sparse chunks.

    Attributes
    ----------
    bands : list of (slice, Delayed)
        Each range of rows, as an array or a CSR array.
    stored : int
        How many entries the bands hold.
    spreads, squares : (n,) arrays
        After `check`, each row's Σ |A_ij| / A_ii and Σ A_ij² / (A_ii A_jj).
    """

    def __init__(self, array: Any, name: str) -> None:
        dtype = as_real_array(np.empty(0, array.dtype), name).dtype
        self.name, self.precision = name, float(np.finfo(dtype if dtype.kind == "f" else float).eps)
        self.bands = _bands(array, name)
        diagonals, sizes = zip(*self.on_bands(_diagonal_and_size), strict=True)
        self.stored = sum(sizes)
        super().__init__(check_diagonal(np.concatenate(diagonals), name, self.precision), None, 0.0)

    def entries(self) -> NoReturn:
        raise TypeError("the entries of a Dask array stay on its workers")

    def on_bands(self, task: Callable[..., Any], shared: Any = None) -> tuple[Any, ...]:
        """Return `task(band, rows, shared)` for each band. `shared` goes to each worker once."""
        import dask

        shared = dask.delayed(shared, name=f"probes-{uuid.uuid4().hex}", traverse=False)
        call = dask.delayed(task, pure=False)
        with data_in_graphs():
            tasks = [call(band, rows, shared) for rows, band in self.bands]
            return dask.compute(*tasks, optimize_graph=False)

    def _base_product(self, vectors: Block) -> Block:
        return np.concatenate(self.on_bands(_multiply, vectors))

    def check(self) -> None:
        """Refuse what a stored matrix's checks refuse. The diagonal must be positive.

        Entries never meet their mirror images: products with A and Aᵀ find the row that differs
        most from its column, and only that pair is fetched.
        """
        roots, slack = np.sqrt(self.base_diagonal), entry_slack(self)
        probes = np.random.default_rng(0).standard_normal((self.n, _SYMMETRY_PROBES))
        parts, mirrored = zip(*self.on_bands(_survey, (roots, probes, slack)), strict=True)
        survey = np.concatenate(parts)
        oversized, self.spreads, self.squares, sums = survey[:, :4].T
        broken = (oversized > 0) | ~np.isfinite(self.squares)
        if broken.any():
            self._check_row(int(broken.argmax()), roots, slack)
        gaps = np.abs(survey[:, 4:] - sum(mirrored)).max(axis=1)
        if gaps.max() > slack / 100:
            self._check_row(int(gaps.argmax()), roots, slack)
        if (np.abs(sums) <= 4 * self.precision * self.spreads).all():
            raise singular(self.name, "its rows sum to 0")

    def _check_row(self, index: int, roots: NDArray[np.float64], slack: float) -> None:
        pieces = zip(*self.on_bands(_row_and_column, index), strict=True)
        row, column = map(np.concatenate, pieces)
        sizes = roots[index] * roots
        with np.errstate(invalid="ignore"):
            good = (np.abs(row) <= (1 + slack) * sizes) & (np.abs(row - column) <= slack * sizes)
        if not good.all():
            at = int(np.argmin(good if np.isfinite(row).all() else np.isfinite(row)))
            refuse_entry(self, index, at, row[at], column[at])  # type: ignore[arg-type]


def workers_memory() -> float:
    """Return the bytes that the workers may use, which without a client are this process's."""
    if (client := current_client()) is None:
        return available_memory()
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return sum(worker["memory_limit"] or available_memory() for worker in workers)


def dense_piece(band: Any, rows: slice, columns: slice) -> NDArray[np.float64]:
    piece = band[rows, columns]
    return piece.toarray() if is_sparse(piece) else piece.astype(np.float64)


def _bands(array: Any, name: str) -> list[tuple[slice, Any]]:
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
            bands.append(dask.delayed(_join, pure=False)(waiting, name))
            waiting, start = [], stop
    # Workers spill to disk. This process cannot, so it reads a larger array anew for each product.
    if client is not None or not dense or 2 * array.nbytes < available_memory():
        with data_in_graphs():
            bands = list(dask.persist(*bands))
    return list(zip(spans, bands, strict=True))


def _join(tiles: list[list[Any]], name: str) -> Any:
    if any(hasattr(tile, "tocsr") for row in tiles for tile in row):
        from scipy.sparse import block_array, csr_array

        tiles = [[csr_array(t.tocsr() if hasattr(t, "tocsr") else t) for t in row] for row in tiles]
        return as_matrix(block_array(tiles, format="csr"), name)
    tiles = [[as_real_array(tile, name) for tile in row] for row in tiles]
    return np.ascontiguousarray(tiles[0][0] if len(tiles) * len(tiles[0]) == 1 else np.block(tiles))


def _diagonal_and_size(band: Any, rows: slice, _: None) -> tuple[NDArray[np.float64], int]:
    return band.diagonal(rows.start).astype(np.float64), band.size


def _multiply(band: Any, rows: slice, vectors: Block) -> Block:
    return band @ vectors if is_sparse(band) else stored_product(compiled_view(band), vectors)


def _row_and_column(band: Any, rows: slice, index: int) -> tuple[Block, Block]:
    """Return the row if this band holds it, and the band's share of the column."""
    own = slice(max(0, index - rows.start), max(0, index + 1 - rows.start))
    everything, column = slice(None), slice(index, index + 1)
    return dense_piece(band, own, everything).ravel(), dense_piece(band, everything, column).ravel()


def _survey(band: Any, rows: slice, shared: Any) -> tuple[Block, Block]:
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
