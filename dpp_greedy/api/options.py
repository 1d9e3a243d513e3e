"""Checks that several verbs share."""

from typing import TYPE_CHECKING

import numpy as np

from submodular.core.checks.arguments import as_count, as_number
from submodular.core.checks.arrays import as_matrix, to_host
from submodular.core.gpu.rows import on_device
from submodular.core.gpu.runtime import uses_gpu
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Matrix

if TYPE_CHECKING:
    from dpp_greedy.greedy.sharded.gathered import Shards


def as_size(k: object, budget: object) -> int | None:
    return None if k is None and budget is not None else as_count(k, "k")


def as_ridge(ridge: object) -> float:
    return as_number(ridge, "ridge", minimum=0, maximum=1e12)


def are_defaults(refine: object, certify: object, progress: object, *options: object) -> bool:
    """Say whether a call asks for nothing but plain greedy."""
    for option in options:
        if option is not None:
            return False
    return refine is False and certify is False and (progress is None or progress is False)


def place_rows(
    X: Matrix | Kernel, device: object, progress: bool | None, *, needs_all_rows: bool = False
) -> tuple[Matrix | Kernel, "Shards | None"]:
    """Return the data where the call will read it, and its shards if it stays in files or Dask."""
    if isinstance(X, Kernel):
        return X.on_device(device), None
    on_gpu = uses_gpu(device, X)
    if type(X) is np.ndarray and not on_gpu:
        return as_matrix(X, "X"), None
    from dpp_greedy.files.sources import as_source
    from dpp_greedy.greedy.sharded.opening import locate

    if on_gpu:
        return on_device(as_source(X) or X, "X", "cuda"), None
    X, shards = locate(to_host(X), progress, needs_all_rows=needs_all_rows)
    return (X, shards) if shards else (as_matrix(X, "X"), None)
