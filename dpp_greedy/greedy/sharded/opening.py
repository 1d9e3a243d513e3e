"""Decide whether data is swept where it lies, and make the first pass if so."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from dpp_greedy.files.sources import RowSource, as_source, decoded_once, mapped_copy
from dpp_greedy.files.sources.spooling import has_room_to_copy
from dpp_greedy.greedy.sharded.files import FileShards
from dpp_greedy.greedy.sharded.gathered import Shards
from dpp_greedy.greedy.sharded.table import RowBlock
from submodular.core.checks.arrays import Floats
from submodular.core.checks.cluster import current_client, is_dask_array
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import HostRows, Matrix
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.similarities import Similarity
from submodular.core.memory import fits_in_memory, require_memory

# A sweep's own buffers are as large as this, so a smaller source is simply read.
_READ_WHOLE = 2**25
_BYTES_PER_MAPPED_ROW = 256


def locate(
    X: Matrix, progress: bool | None, *, needs_all_rows: bool
) -> tuple[Matrix, Shards | None, RowSource | None]:
    """Return the rows, their shards unless they are best swept in memory, and their source."""
    client = current_client() if is_dask_array(X) else None  # Without one, it is read like a file.
    if client is not None and math.isnan(X.size):
        X = client.persist(X).compute_chunk_sizes()
    source = as_source(X)
    if source is None:
        return X, None, None
    if source.nbytes <= (_READ_WHOLE if client is None else 0):
        return source.load(), None, source
    if needs_all_rows and client is not None:
        raise ValueError(
            "refine and certify do not run on a cluster, nor does 'precomputed'; "
            "leave them out, or pass the rows as files"
        )
    if needs_all_rows:
        return _as_one_array(source, progress), None, source
    if client is None:
        return source, FileShards(decoded_once(source, progress)), source
    from dpp_greedy.greedy.sharded.cluster import ClusterShards

    return source, ClusterShards(X, client), source


class MappedRows(HostRows):
    """A source's rows in one memory map, for the routes in memory. It counts the rows read."""

    rows_read = 0

    @classmethod
    @contextmanager
    def of(cls, source: RowSource) -> Iterator["MappedRows"]:
        rows = cls(_as_one_array(source, None), "X")
        rows._floats = rows.held  # A wider copy is never kept.
        try:
            yield rows
        except ValueError:
            source.require_finite()  # It knows the row's shard.
            raise

    def note_reading(self, count: int) -> None:
        self.rows_read += count

    def blocks(self, working_bytes: int = 0) -> Iterator[tuple[int, Matrix]]:
        self.note_reading(self.shape[0])
        return super().blocks(max(working_bytes, self.shape[1]))

    def squared_norms(self) -> Floats:
        self.note_reading(self.shape[0])
        return super().squared_norms()


def seconds_to_map(shards: Shards) -> float:
    """Return a rough time to make `MappedRows`: infinite unless the system can cache them."""
    source, is_local = shards.source, isinstance(shards, FileShards)
    can_map = is_local and (source.is_one_array or has_room_to_copy(source))
    size = 2 * source.nbytes + _BYTES_PER_MAPPED_ROW * source.shape[0]
    return source.nbytes / 1e9 if can_map and fits_in_memory(size) else math.inf


def _as_one_array(source: RowSource, progress: bool | None) -> Matrix:
    return (source if source.is_one_array else mapped_copy(source, progress)).array()


def open_kernel(shards: Shards, similarity: Similarity, picks: int, ridge: float = 0.0) -> Kernel:
    """Check every row, and return the kernel on the longest and the shortest of them.

    Those decide all that a run must know of the rows as a whole. The ridge is a share of the
    mean diagonal.
    """
    source = shards.source
    rows = picks + shards.pool_size
    require_memory(2.0 * rows * source.row_bytes, f"a table of {rows:,} rows", "lower k")
    summaries = shards.open(similarity)
    if faults := [each.fault for each in summaries if each.fault]:
        raise min(faults, key=lambda fault: fault[0])[1]
    if not similarity.is_normalised:
        ridge *= sum(each.diagonal_sum for each in summaries) / source.shape[0] or 1
    extremes = np.concatenate([each.extreme_rows for each in summaries])
    return FeatureKernel(RowBlock(extremes), similarity, ridge=ridge)
