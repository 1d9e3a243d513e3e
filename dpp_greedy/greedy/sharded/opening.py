"""Decide whether data is swept where it lies, and make the first pass if so."""

import math

import numpy as np

from dpp_greedy.files.sources import as_source, decoded_once, mapped_copy
from dpp_greedy.greedy.sharded.files import FileShards
from dpp_greedy.greedy.sharded.gathered import Shards
from dpp_greedy.greedy.sharded.table import RowBlock
from submodular.core.cluster import current_client, is_dask_array
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Matrix
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.similarities import Similarity
from submodular.core.memory import require_memory

# A sweep's own buffers are as large as this, so a smaller source is simply read.
_READ_WHOLE = 2**25


def locate(
    X: Matrix, progress: bool | None, *, needs_all_rows: bool
) -> tuple[Matrix, Shards | None]:
    """Return the shards of `X` and their source or, if it is best swept in memory, it and None."""
    client = current_client() if is_dask_array(X) else None  # Without one, it is read like a file.
    if client is not None and math.isnan(X.size):
        X = client.persist(X).compute_chunk_sizes()
    source = as_source(X)
    if source is None:
        return X, None
    if source.nbytes <= (_READ_WHOLE if client is None else 0):
        return source.load(), None
    if needs_all_rows and client is not None:
        raise ValueError(
            "refine and certify do not run on a cluster, nor does 'precomputed'; "
            "leave them out, or pass the rows as files"
        )
    if needs_all_rows:
        return (source if source.is_one_array else mapped_copy(source, progress)).load(), None
    if client is None:
        return source, FileShards(decoded_once(source, progress))
    from dpp_greedy.greedy.sharded.cluster import ClusterShards

    return source, ClusterShards(X, client)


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
