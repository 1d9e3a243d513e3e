"""Every item's Cholesky row against a fixed set, a block at a time, for swaps and certificates."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import NO_INTEGERS
from submodular.core.kernels import CallableKernel, Kernel
from submodular.core.kernels.pairs import subtract_rows
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.threads import map_ranges

# So many columns of a block stay in the cache together.
STRIP = 256
_ENTRIES_PER_BLOCK = 2**22
# BLAS's threads spin on after a call and hold ours up, which only a large solve repays.
_MOST_WITHOUT_BLAS = 128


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
        """Return lower⁻¹ block, or lower⁻ᵀ block, in the memory of that C-ordered block."""
        if len(block) > _MOST_WITHOUT_BLAS and block.size:
            from scipy.linalg.blas import dtrsm

            options = {"side": 1, "lower": True, "trans_a": not transposed, "overwrite_b": True}
            return dtrsm(1.0, self.lower, block.T, **options).T
        triangle = np.ascontiguousarray(self.lower.T if transposed else self.lower)
        task = partial(_substitute, triangle, transposed, block)
        map_ranges(task, block.shape[1], len(block) * block.size)
        return block

    def project(self, items: NDArray[np.int64], entries: Any = None) -> tuple[Any, Any]:
        """Return the items' factor rows as columns, and their residuals.

        The items' `entries` with the set are worked out unless passed, and are overwritten.
        """
        factor = self.solve(self.kernel.block(self.chosen, items) if entries is None else entries)
        explained = np.einsum("si,si->i", factor, factor)
        return factor, np.maximum(self._variance[items] - explained, 0)

    def spans(self, count: int) -> list[slice]:
        """Cut so many items into blocks of bounded size."""
        step = max(STRIP, _ENTRIES_PER_BLOCK // max(1, len(self.chosen)))
        if isinstance(self.kernel, CallableKernel):  # Each block would call for every row again.
            step = max(1, count)
        return [slice(start, start + step) for start in range(0, count, step)]


class Passes:
    """Projects the same items on one set after another, all of one size.

    If the items make one block, the kernel rows of the members that stay are kept.
    """

    def __init__(self, items: NDArray[np.int64]) -> None:
        self.items, self._members = items, NO_INTEGERS

    def blocks(self, state: Conditioned) -> Iterator[tuple[slice, Any, Any]]:
        """Yield a span of the items, and what `project` returns for it."""
        spans = state.spans(len(self.items))
        for span in spans:
            entries = self._entries(state) if len(spans) == 1 else None
            yield span, *state.project(self.items[span], entries)

    def _entries(self, state: Conditioned) -> NDArray[np.float64]:
        if self._members.size:
            changed = state.chosen != self._members
            self._rows[changed] = state.kernel.block(state.chosen[changed], self.items)
        else:
            self._rows: NDArray[np.float64] = state.kernel.block(state.chosen, self.items)
        self._members = state.chosen
        return self._rows.copy()


@jit_in_place
def _substitute(triangle: Any, is_upper: bool, block: Any, start: int, stop: int) -> None:
    size = len(triangle)
    for first in range(start, stop, STRIP):
        for step in range(size):
            row = size - 1 - step if is_upper else step
            known = row + 1 if is_upper else 0
            target, scale = block[row, first : min(first + STRIP, stop)], 1 / triangle[row, row]
            subtract_rows(triangle[row, known : known + step], block[known:], first, target)
            for i in range(len(target)):
                target[i] *= scale
