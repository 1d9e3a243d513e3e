"""The steps that several verbs share: checking options, placing the rows, choosing an engine."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from submodular.core.checks.arguments import as_number
from submodular.core.checks.arrays import as_matrix, is_on_gpu, is_sparse, to_host
from submodular.core.gpu.rows import on_device
from submodular.core.gpu.runtime import uses_gpu
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Matrix
from submodular.core.native import engine
from submodular.core.native.toolchain import Patience
from submodular.core.selection import Selection

if TYPE_CHECKING:
    from dpp_greedy.greedy.sharded.gathered import Shards


def as_ridge(ridge: object) -> float:
    return as_number(ridge, "ridge", minimum=0, maximum=1e12)


def place_rows(
    X: Matrix | Kernel,
    metric: str,
    device: object,
    progress: bool | None,
    *,
    needs_all_rows: bool = False,
    **reading: bool,
) -> tuple[Matrix | Kernel, "Shards | None"]:
    """Return the data where the call will read it, and its shards if it stays in files or Dask.

    `reading` holds the options of `read_table`.
    """
    if isinstance(X, Kernel):
        return X.on_device(device), None
    on_gpu = uses_gpu(device, X)
    if (type(X) is np.ndarray or is_sparse(X)) and not on_gpu:
        return as_matrix(X, "X"), None
    from dpp_greedy.files import read_table
    from dpp_greedy.files.sources import as_source

    X = read_table(X, metric, **reading)
    if on_gpu:
        return on_device(as_source(X) or X, "X", "cuda"), None
    from dpp_greedy.greedy.sharded.opening import locate

    needs_all_rows |= str(metric) == "precomputed"
    X, shards = locate(to_host(X), progress, needs_all_rows=needs_all_rows)
    return (X, shards) if shards else (as_matrix(X, "X"), None)


def on_either_engine(
    run: Callable[[], Selection], X: Matrix | Kernel, picks: int, rehearsal: engine.Rehearsal | None
) -> Selection:
    """Run a job on what `place_rows` returned, on arrays if that beats waiting for a compiler."""
    if is_on_gpu(X):
        return run()
    is_in_memory = type(X) is np.ndarray or is_sparse(X) or isinstance(X, Kernel)
    if not is_in_memory or getattr(X, "reads_by_row", False):  # These have no array form.
        return engine.run(run, Patience.COMPILE)
    n, width = X.shape
    if isinstance(X, Kernel):
        width = X.entry_cost
    elif is_sparse(X):
        width = 40 * X.nnz / max(n, 1)
    # NumPy does about 3e10 multiply-adds a second, and each pick takes 0.1 ms of Python.
    seconds = n * (50 + picks) * (width + picks + 100) / 3e10 + 1e-4 * picks
    return engine.either(run, run, seconds, rehearsal)
