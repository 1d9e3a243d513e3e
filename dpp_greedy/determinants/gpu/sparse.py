"""A sparse matrix on the GPU, and the passes over its entries."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.gpu.launching import Routine
from submodular.core.gpu.runtime import cupy, refuse_on_gpu
from submodular.core.kernels.checks import entry_slack

_SOURCE = Path(__file__).with_suffix(".cu")
_read_diagonal = Routine(_SOURCE, "read_diagonal")
_check_entries = Routine(_SOURCE, "check_entries")
_survey_rows = Routine(_SOURCE, "survey_rows")
_scale_entries = Routine(_SOURCE, "scale_entries", ("double", "float"))
_write_rows = Routine(_SOURCE, "write_rows")


class GpuSparse:
    """A square CSR matrix in canonical form, from SciPy's or CuPy's, on the current device.

    Its arrays may be the caller's, and are only read.
    """

    def __init__(self, matrix: Any, precision: float) -> None:
        cp, n = cupy(), int(matrix.shape[0])
        if n >= 2**31:
            refuse_on_gpu(f"a sparse matrix of {n:,} rows")
        self.n, self.precision, self.device = n, precision, cp.cuda.Device()
        self.values = cp.ascontiguousarray(cp.asarray(matrix.data), np.float64)
        self.column_of = cp.ascontiguousarray(cp.asarray(matrix.indices), np.int32)
        self.row_start = cp.ascontiguousarray(cp.asarray(matrix.indptr), np.int64)
        self.gpu_diagonal = cp.empty(n)
        self._launch(_read_diagonal, self.gpu_diagonal)

    def diagonal(self) -> NDArray[np.float64]:
        return self.gpu_diagonal.get()

    def is_sound(self) -> bool:
        """Say whether the diagonal is positive, and every entry passes the host's checks."""
        cp, diagonal = cupy(), self.gpu_diagonal
        if not self.n:
            return True
        roots = cp.sqrt(diagonal + self.precision * diagonal.max())
        is_sound = cp.empty(self.n, np.bool_)
        self._launch(_check_entries, roots, entry_slack(self), is_sound)
        return bool((is_sound & (diagonal > 0) & cp.isfinite(diagonal)).all())

    def survey(self, scale: Any, least_link: float) -> tuple[Any, float, bool]:
        """Return each row's Σ |A_ij| / A_ii, tr (S A S)², and whether A is plainly connected.

        It is if every row but the first is linked to an earlier one, as in a grid.
        """
        cp, n = cupy(), self.n
        spreads, squares, is_linked = cp.empty(n), cp.empty(n), cp.empty(n, np.bool_)
        self._launch(
            _survey_rows, self.gpu_diagonal, scale, least_link, spreads, squares, is_linked
        )
        return spreads, float(squares.sum()), int(is_linked.sum()) == n - 1

    def scaled_values(self, scale: Any, dtype: Any) -> Any:
        """Return the stored entries of S A S."""
        scaled = cupy().empty(len(self.values), dtype)
        self._launch(_scale_entries, scale, scaled)
        return scaled

    def dense_rows(self, start: int, stop: int) -> Any:
        """Return A[start:stop, start:]."""
        block = cupy().zeros((stop - start, self.n - start))
        self._launch(_write_rows, start, stop - start, block)
        return block

    def _launch(self, routine: Routine, *arguments: Any) -> None:
        routine.for_each(self.n, self.values, self.column_of, self.row_start, self.n, *arguments)
