"""A growing set of facility location, held on the GPU."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import NO_INTEGERS, require_finite
from submodular.core.gpu.launching import STORED_TYPES, WARP, Routine
from submodular.core.gpu.rows import row_lengths
from submodular.core.gpu.runtime import cupy
from submodular.core.kernels.blocks import Array, widened
from submodular.objectives.base import Objective
from submodular.objectives.columns import refuse_overflow
from submodular.objectives.states import Cursor

SOURCE = Path(__file__).with_name("facility.cu")
_row_gains = Routine(SOURCE, "row_gains", STORED_TYPES)
_absorb_rows = Routine(SOURCE, "absorb_rows", STORED_TYPES)

_MOST_WARPS, _COLUMNS_PER_WARP = 16, 512


class Saved(NamedTuple):
    live: Any
    saved: Any

    def restore(self) -> None:
        self.live[:] = self.saved


class GpuCursor(Cursor):
    """It is its own state. Use it within `f.on_its_device()`.

    Attributes
    ----------
    best : (columns,) array on the GPU
        Each column's similarity to the nearest member.
    table : tuple
        The arguments that every routine begins with.
    threads : int
        How many share a row. It sets the order of a gain's sum, so all routines must use it.
    """

    def __init__(self, matrix: Array, given: NDArray[np.int64], f: Objective | None = None) -> None:
        columns = matrix.shape[1]
        self.objective, self.best = f, cupy().zeros(columns)  # type: ignore[assignment]
        self.table = matrix, columns, self.best
        self.threads = WARP * min(1 + columns // _COLUMNS_PER_WARP, _MOST_WARPS)
        self.add(given)

    def call(self, loop: Any, *args: Any) -> Any:
        return loop.py_func(self, *args)

    def add(self, items: Any) -> None:
        self.absorb(cupy().asarray(np.array(items, np.int64, ndmin=1)))

    def absorb(self, items: Any) -> None:
        """Add items whose indices are on the GPU, where −1 stands for none."""
        _absorb_rows.for_each(len(self.best), *self.table, items, len(items))

    def value(self) -> float:
        return float(self.best.sum())

    current_value = value

    def gains(self, items: NDArray[np.int64]) -> NDArray[np.float64]:
        cp = cupy()
        gains = cp.empty(len(items))
        _row_gains(len(items), self.threads, *self.table, cp.asarray(items), gains)
        return gains.get()

    def snapshot(self) -> Any:
        return Saved(self.best, self.best.copy())


def checked_gains(matrix: Array) -> NDArray[np.float64]:
    """Refuse a matrix whose entries cannot be added up, and return each item's first gain."""
    for row in np.flatnonzero(~np.isfinite(row_lengths(matrix).get())).tolist():
        require_finite(widened(matrix[row : row + 1]).get(), "X", row)
    gains = GpuCursor(matrix, NO_INTEGERS).gains(np.arange(len(matrix)))
    refuse_overflow(gains, "X")
    return gains
