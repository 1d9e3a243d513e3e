"""The preconditioner's pivoted Cholesky factor, on the GPU."""

from typing import Any

import numpy as np

from dpp_greedy.determinants.chebyshev import Product
from dpp_greedy.determinants.gpu.operators import GpuOperator
from dpp_greedy.determinants.preconditioning import Preconditioner
from submodular.core.gpu.runtime import cupy, free_gpu_memory
from submodular.core.kernels.gpu import GpuKernel


class GpuPreconditioner(Preconditioner):
    operator_type = GpuOperator

    def __init__(self) -> None:
        self.xp = cupy()

    def fits(self, size: float) -> bool:
        return 2 * size <= free_gpu_memory()  # CuPy's reductions make temporary copies.

    def product_with(self, kernel: GpuKernel) -> Product:
        return kernel.gpu_product

    def rows(self, kernel: GpuKernel, items: Any) -> Any:
        cp = self.xp
        return gpu_block(kernel, cp.asarray(items), cp.arange(kernel.n))

    def pivoted_cholesky(self, kernel: GpuKernel, rank: int) -> tuple[Any, Any, Any]:
        """One row for each pivot, all queued at once. Past the numerical rank, they are zeros."""
        cp, variances = self.xp, kernel.gpu_diagonal.copy()
        floor = 32 * kernel.precision * float(variances.max())
        rows, pivots, everyone = (
            cp.empty((rank, kernel.n)),
            cp.empty(rank, np.int64),
            cp.arange(kernel.n),
        )
        for step in range(rank):
            pivot = variances.argmax().reshape(1)
            variance, row = variances[pivot], gpu_block(kernel, pivot, everyone)
            if step:
                row -= rows[:step][:, pivot].T @ rows[:step]
            row *= cp.where(variance > floor, 1 / cp.sqrt(variance), 0.0)
            rows[step], pivots[step : step + 1] = row[0], cp.where(variance > floor, pivot, -1)
            variances = cp.maximum(variances - row[0] * row[0], 0.0)
        found = pivots.get()
        found = found[found >= 0]
        return rows[: max(1, len(found))].T, variances, found


def gpu_block(kernel: GpuKernel, items: Any, others: Any) -> Any:
    """Return K[items, others] as a new array, in bounded working space."""
    block = cupy().empty((len(items), len(others)))
    for span, tile in kernel.gpu_tiles(items, others):
        block[:, span] = tile
    return block
