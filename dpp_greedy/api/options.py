"""The steps that several verbs share: checking options, placing the rows, choosing an engine."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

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
    from dpp_greedy.files.sources import RowSource
    from dpp_greedy.greedy.sharded.gathered import Shards


def as_ridge(ridge: object) -> float:
    return as_number(ridge, "ridge", minimum=0, maximum=1e12)


class Placed(NamedTuple):
    """The data as a call will read it. It has `shards` if it stays in files or on a cluster."""

    X: Matrix | Kernel
    shards: "Shards | None" = None
    source: "RowSource | None" = None

    def solve(
        self,
        run: "Callable[[Matrix, Shards | None], Selection]",
        picks: int,
        rehearsal: engine.Rehearsal,
        *,
        prefers_memory: bool = False,
        has_factor: bool = True,
    ) -> Selection:
        """Call `run(X, shards)` on either engine."""
        X, shards, source = self
        try:
            if shards is None:
                return on_either_engine(partial(run, X, None), X, picks, rehearsal, has_factor)
            from dpp_greedy.greedy.sharded.opening import MappedRows, seconds_to_map

            def on_a_map() -> Selection:
                with MappedRows.of(shards.source) as rows:
                    result = on_either_engine(
                        partial(run, rows, None), rows, picks, rehearsal, has_factor
                    )
                return replace(result, passes=max(1, -(-rows.rows_read // rows.shape[0])))

            if (seconds := seconds_to_map(shards)) == math.inf:
                return engine.run(partial(run, X, shards), Patience.COMPILE)
            if prefers_memory:
                return on_a_map()
            seconds += _seconds_on_arrays(X.shape[0], X.shape[1], picks, has_factor)
            return engine.either(partial(run, X, shards), on_a_map, seconds)
        finally:
            if source is not None:
                source.require_unchanged()


def place_rows(
    X: Matrix | Kernel,
    metric: str,
    device: object,
    progress: bool | None,
    *,
    needs_all_rows: bool = False,
    as_released: bool = False,
) -> Placed:
    """Return the data where the call will read it. `as_released` is as for `read_table`."""
    if isinstance(X, Kernel):
        return Placed(X.on_device(device))
    on_gpu = uses_gpu(device, X)
    if (type(X) is np.ndarray or is_sparse(X)) and not on_gpu:
        return Placed(as_matrix(X, "X"))
    from dpp_greedy.files import read_table
    from dpp_greedy.files.sources import as_source

    X = read_table(X, metric, as_released=as_released)
    if on_gpu:
        source = as_source(X)
        return Placed(on_device(source or X, "X", "cuda"), None, source)
    from dpp_greedy.greedy.sharded.opening import locate

    needs_all_rows |= str(metric) == "precomputed"
    X, shards, source = locate(to_host(X), progress, needs_all_rows=needs_all_rows)
    return Placed(X if shards else as_matrix(X, "X"), shards, source)


def on_either_engine(
    run: Callable[[], Selection],
    X: Matrix | Kernel,
    picks: int,
    rehearsal: engine.Rehearsal | None,
    has_factor: bool = True,
) -> Selection:
    """Run a job on data in memory, on arrays if that beats waiting for a compiler."""
    if is_on_gpu(X):
        return run()
    if getattr(X, "reads_by_row", False):  # It has no array form.
        return engine.run(run, Patience.COMPILE)
    n, width = X.shape
    if isinstance(X, Kernel):
        width = X.entry_cost
    elif is_sparse(X):
        width = 40 * X.nnz / max(n, 1)
    return engine.either(run, run, _seconds_on_arrays(n, width, picks, has_factor), rehearsal)


def _seconds_on_arrays(n: int, width: float, picks: int, has_factor: bool) -> float:
    """NumPy does about 3e10 multiply-adds a second, and each pick takes 0.1 ms of Python."""
    # With no Cholesky factor to extend, late picks of short rows stay cheap. The 25 is a fit.
    earlier = picks if has_factor else min(picks, 25 * width)
    return n * (50 + picks) * (width + earlier + 100) / 3e10 + 1e-4 * picks
