"""Every item's Cholesky row against a fixed set, a block at a time, for swaps and certificates."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from submodular.kernels import CallableKernel, Kernel

_ENTRIES_PER_BLOCK = 2**21


class Conditioned:
    """K + ridge · I, conditioned on `chosen`, or on as many of them as rounding allows."""

    def __init__(self, kernel: Kernel, chosen: NDArray[np.int64]) -> None:
        from scipy.linalg.lapack import dpotrf

        self.kernel = kernel.unweighted()
        lower, failed_at = dpotrf(self.kernel.block(chosen, chosen), lower=True)
        self.chosen = chosen[: failed_at - 1] if failed_at else chosen
        self.lower = lower[: len(self.chosen), : len(self.chosen)]
        self._variance = self.kernel.diagonal()

    @property
    def log_det(self) -> float:
        return 2 * float(np.log(self.lower.diagonal()).sum())

    def solve(self, block: NDArray[np.float64], *, transposed: bool = False) -> NDArray[np.float64]:
        """Return lower⁻¹ block, or lower⁻ᵀ block."""
        from scipy.linalg.blas import dtrsm

        if not block.size:
            return block
        return dtrsm(1.0, self.lower, block.T, side=1, lower=True, trans_a=not transposed).T

    def blocks(
        self, items: NDArray[np.int64]
    ) -> Iterator[tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]]:
        """Yield some items, their factor rows as columns, and their residuals."""
        step = max(256, _ENTRIES_PER_BLOCK // max(1, len(self.chosen)))
        if isinstance(self.kernel, CallableKernel):  # Each block would call for every row again.
            step = max(1, len(items))
        for start in range(0, len(items), step):
            some = items[start : start + step]
            factor = self.solve(self.kernel.block(self.chosen, some))
            explained = np.einsum("si,si->i", factor, factor)
            yield some, factor, np.maximum(self._variance[some] - explained, 0)
