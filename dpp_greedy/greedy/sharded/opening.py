"""Decide whether data is swept where it lies, and prepare the driver's kernel if so."""

import math
from typing import Any

import numpy as np

from dpp_greedy.files.sources import as_source, default_length_scale, mapped_copy
from dpp_greedy.greedy.sharded.files import FileShards
from dpp_greedy.greedy.sharded.gathered import Shards
from dpp_greedy.greedy.sharded.mirror import empty_table
from submodular.core.checks.arrays import as_weights
from submodular.core.cluster import current_client, is_dask_array
from submodular.core.constraints import Constraints
from submodular.core.kernels.features import DistanceKernel, FeatureKernel, kernel_by_name
from submodular.core.kernels.rows import DenseRows, narrow_view
from submodular.core.memory import require_memory

# A sweep's own buffers are as large as this, so a smaller source is simply read.
_READ_WHOLE = 2**25


def locate(X: Any, progress: bool | None, *, needs_all_rows: bool) -> tuple[Any, Shards | None]:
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
            "refine and certify do not run on a cluster; leave them out, or pass the rows as files"
        )
    if needs_all_rows:
        return (source if source.is_one_array else mapped_copy(source, progress)).load(), None
    if client is None:
        return source, FileShards(source)
    from dpp_greedy.greedy.sharded.cluster import ClusterShards

    return source, ClusterShards(X, client)


def open_kernel(
    shards: Shards, name: str, length_scale: float | None, quality: Any, constraints: Constraints
) -> tuple[FeatureKernel, float]:
    """Return a kernel on the driver's empty table, and the mean of the whole data's diagonal.

    Its qualities and its largest variance are those of the whole data.
    """
    source = shards.source
    n, d = source.shape
    kernel = kernel_by_name(np.ones((1, d)), name, length_scale)
    quality = None if quality is None else as_weights(quality, "quality", n)
    slots = 1 + len(constraints.given) + constraints.most_picks + shards.pool_size
    require_memory(2.0 * slots * d * source.dtype.itemsize, f"a table of {slots:,} rows", "lower k")
    shards.place()
    if isinstance(kernel, DistanceKernel) and length_scale is None:
        kernel.length_scale = length_scale = default_length_scale(shards.source)
    summaries = shards.open(name, length_scale)
    if faults := [each.fault for each in summaries if each.fault]:
        raise min(faults, key=lambda fault: fault[0])[1]
    table = empty_table(slots, d, source.dtype)
    vars(kernel).update(
        X=table,
        rows=DenseRows(narrow_view(table)),
        n=slots,
        row_scale=np.ones(slots),
        base_diagonal=np.array([each.diagonal_max for each in summaries]),
        fits_float32=all(each.fits_float32 for each in summaries),
        quality=quality,
    )
    return kernel, sum(each.diagonal_sum for each in summaries) / n
