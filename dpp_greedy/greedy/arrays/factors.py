"""What the picks explain, as matrix products. Neither form stores anything of size n × k.

They are the GPU's counterparts of exact/directions.py and exact/recomputed.py.
"""

from typing import Any, NamedTuple

import numpy as np

from dpp_greedy.greedy.scoring import RANK_FLOOR
from submodular.core.gpu.rows import widened
from submodular.core.gpu.runtime import cupy, has_true_float32, require_gpu_memory
from submodular.core.kernels.gpu import GpuFeatureKernel, GpuKernel


class Conditional(NamedTuple):
    """Some items given the picks, in float64."""

    gram: Any  # its diagonal is not read
    residual: Any
    size: Any  # what the rounding in a residual is relative to
    parts: Any  # a row for each item, which `append` needs


class GpuDirections:
    """For linear and cosine kernels. `unswept` holds the directions that the sweep still owes."""

    rank_floor = RANK_FLOOR

    def __init__(self, kernel: GpuFeatureKernel, most_picks: int) -> None:
        d = kernel.rows.shape[1]
        rows = min(most_picks, 4 * d)
        require_gpu_memory(32.0 * rows * d, f"a basis of {rows:,} × {d:,}", "lower k")
        self._kernel, self.divisors = kernel, kernel.divisors
        self._basis = self.unswept = cupy().empty((0, d))
        self.screens = self.can_screen = kernel.fits_float32 and has_true_float32()

    @property
    def screening_error(self) -> float:
        """As on the CPU, but cuBLAS may add a row's products up in one chain."""
        return 2.0**-23 * (8 + self._basis.shape[1] / 4) if self.screens else 0.0

    def start_over_in_float64(self) -> None:
        self.screens, self.unswept = False, self._basis

    def working_bytes(self) -> int:
        width = 4 if self.screens else 8
        is_widened = self._kernel.rows.dtype != np.dtype(f"f{width}")
        return width * (len(self.unswept) + is_widened * self._basis.shape[1])

    def overlaps(self, rows: Any, span: slice) -> Any:
        dtype = np.float32 if self.screens else np.float64
        return self.unswept.astype(dtype) @ widened(rows, dtype).T

    def condition(self, rows: Any, members: Any) -> Conditional:
        kernel = self._kernel
        points = kernel.points(rows, members)
        rest = self._unexplained(points)
        if kernel.ridge == 0:  # A second pass restores the orthogonality that cancellation cost.
            points = rest = self._unexplained(rest)
        residual = (rest * points).sum(axis=1) + kernel.ridge
        return Conditional(
            rest @ points.T, residual, kernel.gpu_diagonal[members] + kernel.ridge, rest
        )

    def append(self, picks: Any, parts: Any, lower: Any) -> None:
        cp, new = cupy(), _solve(lower, parts)
        if self._kernel.ridge == 0:
            new = self._unexplained(new)
            new = _solve(cp.linalg.cholesky(new @ new.T), new)
        self.unswept = cp.concatenate([self.unswept, new])
        self._basis = cp.concatenate([self._basis, new])
        if len(self._basis) > 3 * self._basis.shape[1]:  # These d rows have the same UᵀU.
            self._basis = cp.linalg.qr(self._basis, mode="r")

    def _unexplained(self, points: Any) -> Any:
        return points - (points @ self._basis.T) @ self._basis if len(self._basis) else points


class GpuInverse:
    """For any other kernel. `unswept` holds the rows of L⁻¹ that the sweep still owes."""

    screens, can_screen, screening_error, divisors = False, False, 0.0, None

    def __init__(self, kernel: GpuKernel, most_picks: int) -> None:
        what = f"the picks' {most_picks:,} × {most_picks:,} factor"
        require_gpu_memory(40.0 * most_picks**2, what, "lower k")
        cp = cupy()
        self._kernel, self.rank_floor = kernel, kernel.rank_floor
        self._lower = self._inverse = self.unswept = cp.empty((0, 0))
        self._picks = cp.empty(0, np.int64)
        self._anchors: Any = None

    def working_bytes(self) -> int:
        return 16 * len(self._picks) + 8 * len(self.unswept)

    def overlaps(self, rows: Any, span: slice) -> Any:
        return self.unswept @ self._kernel.gpu_entries(rows, span, self._anchors).T

    def condition(self, rows: Any, members: Any) -> Conditional:
        kernel = self._kernel
        gram = kernel.gpu_entries(rows, members, kernel.anchors(members))
        variance = kernel.gpu_diagonal[members] + kernel.ridge
        if not len(self._picks):
            return Conditional(gram, variance, variance, cupy().empty((len(members), 0)))
        factor = _solve(self._lower, kernel.gpu_entries(rows, members, self._anchors).T)
        weights = self._inverse.T @ factor  # of each member's regression on the picks
        size = variance + (kernel.gpu_diagonal[self._picks] + kernel.ridge) @ (weights * weights)
        residual = variance - (factor * factor).sum(axis=0)
        return Conditional(gram - factor.T @ factor, residual, size, factor.T)

    def append(self, picks: Any, parts: Any, lower: Any) -> None:
        cp, old, owed = cupy(), len(self._picks), len(self.unswept)
        self._picks = cp.concatenate([self._picks, picks])
        self._anchors, made = self._kernel.anchors(self._picks), len(self._picks)
        whole, inverse = cp.zeros((made, made)), cp.zeros((made, made))
        whole[:old, :old], whole[old:, :old], whole[old:, old:] = self._lower, parts, lower
        inverse[:old, :old] = self._inverse
        inverse[old:] = _solve(whole, cp.eye(made, made - old, -old), "T").T
        self._lower, self._inverse, self.unswept = whole, inverse, inverse[old - owed :]


def _solve(lower: Any, right: Any, trans: str = "N") -> Any:
    """Only the lower triangle is read."""
    from cupyx.scipy.linalg import solve_triangular

    return solve_triangular(lower, right, trans=trans, lower=True)
