"""What the picks take from each residual, as matrix products. Nothing of size n × k is stored."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from dpp_greedy.greedy.arrays import fused
from dpp_greedy.greedy.arrays.candidates import Candidates
from dpp_greedy.greedy.problem import Problem
from dpp_greedy.greedy.scoring import RANK_FLOOR
from submodular.core.gpu.rows import narrow_products
from submodular.core.gpu.runtime import require_gpu_memory
from submodular.core.kernels import Kernel
from submodular.core.kernels.blocks import Array, Matrix, array_module, squared_distances, widened
from submodular.core.memory import require_memory

_SOLVED_AT_ONCE = 64


class Factor(Protocol):
    """A rule's array half. It serves one pool at a time, from `open_pool` to `close_pool`."""

    rank_floor: float = 0.0
    can_screen: bool = False
    screens: bool = False  # whether `overlaps` works in float32
    unswept: Array  # a row for each pick that the next sweep of all the items must take out
    entries: Callable[[slice], Array]  # of some of the pool's members with all, given the picks

    def working_bytes(self) -> int:
        """Return what `overlaps` needs for each row."""

    def overlaps(self, rows: Matrix, items: Array, unswept: Array) -> Array:
        """Return a row for each of these `unswept` rows, and a column for each item."""

    def lower(self, some: Candidates, overlaps: Array) -> None:
        """Take some rows of `overlaps` out of these items' residuals."""

    def open_pool(self, rows: Matrix, pool: Candidates, most: int) -> Array | None:
        """Make the residuals exact. Return what their rounding is relative to, if they have any."""

    def add(self, pool: Candidates, place: int) -> None:
        """Take one member out of the others' residuals."""

    def close_pool(self, pool: Candidates, chosen: Array, pivots: Array) -> None:
        """Keep the members that were added, whose residuals are given on the host."""


class Cholesky(Factor):
    """Log det: inside a pool, each pick adds a column to the members' Cholesky factor."""

    columns: Array  # (most, members)
    held: int

    def add(self, pool: Candidates, place: int) -> None:
        earlier, pivot = self.columns[: self.held], float(pool.residual[place])
        column = self.entries(slice(place, place + 1))[0] - earlier[:, place] @ earlier
        column[place] = pivot
        column *= 1 / math.sqrt(pivot) if pivot > 0 else 0.0
        self.columns[self.held], self.held = column, self.held + 1
        pool.residual[:] -= column * column

    def close_pool(self, pool: Candidates, chosen: Array, pivots: Array) -> None:
        steps = np.flatnonzero(pivots > 0)  # A pick that the others explain adds no direction.
        if len(steps):
            chosen = chosen[steps := array_module(chosen).asarray(steps)]
            self._append(pool, chosen, np.tril(self.columns[steps][:, chosen].T))

    def _append(self, pool: Candidates, chosen: Array, lower: Array) -> None:
        raise NotImplementedError


class DirectionFactor(Cholesky):
    """For dense linear and cosine kernels, where a pick is a direction in feature space."""

    rank_floor = RANK_FLOOR

    def __init__(self, kernel: Kernel, most_picks: int) -> None:
        d = kernel.data.shape[1]
        rows = min(most_picks, 4 * d)
        require_room(kernel, 32.0 * rows * d, f"a basis of {rows:,} × {d:,}", "lower k")
        self._kernel = kernel
        self.basis = self.unswept = kernel.xp.empty((0, d))
        self.screens = self.can_screen = kernel.fits_float32 and kernel.data.dtype.itemsize <= 4

    def working_bytes(self) -> int:
        width = 4 if self.screens else 8
        is_widened = self._kernel.data.dtype != np.dtype(f"f{width}")
        is_widened = is_widened and not (self.screens and self._kernel.is_cuda)
        return width * (len(self.unswept) + is_widened * self.basis.shape[1])

    def overlaps(self, rows: Matrix, items: Array, unswept: Array) -> Array:
        if self.screens and self._kernel.is_cuda:
            return narrow_products(unswept, rows)
        dtype = np.float32 if self.screens else np.float64
        directions, rows = unswept.astype(dtype), widened(rows, dtype)
        return directions @ rows.T if self._kernel.is_cuda else (rows @ directions.T).T

    def lower(self, some: Candidates, overlaps: Array) -> None:
        subtract_squares(overlaps, self._kernel.row_scale[some.items], some.residual)

    def open_pool(self, rows: Matrix, pool: Candidates, most: int) -> Array:
        points = self._kernel.points(rows, pool.items)
        if self._kernel.ridge == 0 and len(self.basis):
            # A second pass restores the orthogonality that cancellation cost.
            points = self._unexplained(self._unexplained(points))
            overlaps, pool.residual[:] = points[:, :0], (points * points).sum(axis=1)
        else:
            overlaps = points @ self.basis.T
            pool.residual[:] = pool.variance - (overlaps * overlaps).sum(axis=1)
        self._points, self._overlaps = points, overlaps
        self.entries = lambda some: points[some] @ points.T - overlaps[some] @ overlaps.T
        self.columns, self.held = self._kernel.xp.empty((most, len(points))), 0
        return pool.variance

    def _append(self, pool: Candidates, chosen: Array, lower: Array) -> None:
        explained = self._overlaps[chosen] @ self.basis[: self._overlaps.shape[1]]
        new = solve_lower(lower, self._points[chosen] - explained)
        if self._kernel.ridge == 0:
            new = self._unexplained(new)
            new = solve_lower(np.linalg.cholesky(new @ new.T), new)
        self.unswept = np.concatenate([self.unswept, new])
        self.basis = np.concatenate([self.basis, new])
        if len(self.basis) > 3 * self.basis.shape[1]:  # These d rows have the same UᵀU.
            self.basis = np.linalg.qr(self.basis, mode="r")

    def _unexplained(self, points: Array) -> Array:
        return points - (points @ self.basis.T) @ self.basis


class Inverse(Cholesky):
    """For any other kernel. An item's entries with the picks are multiplied by rows of L⁻¹."""

    def __init__(self, kernel: Kernel, capacity: int) -> None:
        self._kernel, self.rank_floor = kernel, kernel.rank_floor
        self._picks, self.unswept = kernel.xp.empty(0, np.int64), kernel.xp.empty((0, 0))
        self._lower, self._inverse = self._allocate(capacity)

    def working_bytes(self) -> int:
        width = 0 if self._kernel.X is None or self._kernel.is_sparse else self._kernel.X.shape[1]
        return 32 * (len(self._picks) + width) + 8 * len(self.unswept)

    def overlaps(self, rows: Matrix, items: Array, unswept: Array) -> Array:
        return unswept @ entries_with(self._kernel, self._picks, rows, items)

    def lower(self, some: Candidates, overlaps: Array) -> None:
        subtract_squares(overlaps, None, some.residual)

    def open_pool(self, rows: Matrix, pool: Candidates, most: int) -> Array:
        kernel, size, made = self._kernel, pool.variance, len(self._picks)
        factor = kernel.xp.empty((0, len(size)))
        if made:
            entries = entries_with(kernel, self._picks, rows, pool.items)
            factor = solve_lower(self._lower[:made, :made], entries)
            weights = self._inverse[:made, :made].T @ factor  # of a regression on the picks
            size = size + (kernel.device_diagonal[self._picks] + kernel.ridge) @ (weights * weights)
        self._factor, pool.residual[:] = factor, pool.variance - (factor * factor).sum(axis=0)
        self.entries = lambda some: (
            entries_with(kernel, pool.items[some], rows, pool.items) - factor[:, some].T @ factor
        )
        self.columns, self.held = kernel.xp.empty((most, len(size))), 0
        return size

    def _append(self, pool: Candidates, chosen: Array, lower: Array) -> None:
        old, owed = len(self._picks), len(self.unswept)
        self._picks = np.concatenate([self._picks, pool.items[chosen]])
        if (made := len(self._picks)) > len(self._lower):
            both = self._allocate(min(2 * made, self._kernel.n))
            both[:, :old, :old] = np.stack([self._lower[:old, :old], self._inverse[:old, :old]])
            self._lower, self._inverse = both
        whole = self._lower[:made, :made]
        whole[old:, :old], whole[old:, old:] = self._factor[:, chosen].T, lower
        # Read backwards, Lᵀ is lower triangular too.
        turned = solve_lower(whole.T[::-1, ::-1], self._kernel.xp.eye(made, made - old))
        self._inverse[old:made, :made] = turned[::-1, ::-1].T
        self.unswept = self._inverse[old - owed : made, :made]

    def _allocate(self, size: int) -> Array:
        what = f"the picks' {size:,} × {size:,} factor"
        require_room(self._kernel, 16.0 * size**2, what, "lower k")
        return self._kernel.xp.zeros((2, size, size))


class NearestFactor(Factor):
    """For rules under which a residual is the distance to the nearest pick."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self.unswept = kernel, kernel.xp.empty(0, np.int64)

    def working_bytes(self) -> int:
        return 24 * (len(self.unswept) + int(self._kernel.entry_cost))

    def overlaps(self, rows: Matrix, items: Array, unswept: Array) -> Array:
        return distances_with(self._kernel, unswept, rows, items)

    def lower(self, some: Candidates, overlaps: Array) -> None:
        np.minimum(some.residual, overlaps.min(axis=0), out=some.residual)

    def open_pool(self, rows: Matrix, pool: Candidates, most: int) -> None:
        self.entries = lambda some: self.overlaps(rows, pool.items, pool.items[some])
        if len(self.unswept):  # Given items come before any sweep.
            self.lower(pool, self.overlaps(rows, pool.items, self.unswept))

    def add(self, pool: Candidates, place: int) -> None:
        self.lower(pool, self.entries(slice(place, place + 1)))

    def close_pool(self, pool: Candidates, chosen: Array, pivots: Array) -> None:
        self.unswept = np.concatenate([self.unswept, pool.items[chosen]])


def choose_factor(problem: Problem) -> Factor:
    kernel = problem.kernel
    if problem.rule.keeps_nearest:
        return NearestFactor(kernel)
    if kernel.feature_count is not None and not kernel.is_sparse:
        return DirectionFactor(kernel, problem.most_picks)
    return Inverse(kernel, 0 if problem.stops_at_baseline else problem.most_picks)


def entries_with(kernel: Kernel, picks: Array, rows: Matrix, items: Array) -> Array:
    """Return K[picks, items], given the items' rows."""
    if kernel.X is None and kernel.data.held is not None:  # Only the picks' own rows are checked.
        return kernel.base_block(picks, items)
    return kernel.against(rows, items, kernel.anchors(picks)).T


def distances_with(kernel: Kernel, picks: Array, rows: Matrix, items: Array) -> Array:
    """Like `entries_with`, for distances as `nearest.nearest_among` measures them."""
    if kernel.profile is not None and kernel.X is not None:
        return squared_distances(rows, kernel.anchors(picks)).T
    entries = entries_with(kernel, picks, rows, items)
    return entries if kernel.X is None else np.subtract(1, entries, out=entries)


def require_room(kernel: Kernel, size: float, what: str, remedy: str) -> None:
    (require_gpu_memory if kernel.is_cuda else require_memory)(size, what, remedy)


def subtract_squares(overlaps: Array, scale: Array | None, residual: Array) -> None:
    """Take from each residual the squared length of its column, times its scale."""
    if array_module(overlaps) is not np:
        overlaps = array_module(overlaps).ascontiguousarray(overlaps)
        fused.lower_residuals.for_each(len(residual), overlaps, *overlaps.shape, scale, residual)
    else:
        squares = np.einsum("ji,ji->i", overlaps, overlaps, dtype=np.float64)
        residual -= squares if scale is None else squares * scale * scale


def solve_lower(lower: Array, right: Array) -> Array:
    """Return lower⁻¹ right, without SciPy, which takes longer to import than most runs do."""
    if array_module(lower) is not np:
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(array_module(lower).ascontiguousarray(lower), right, lower=True)
    solved = np.empty(right.shape)
    for start in range(0, len(lower), _SOLVED_AT_ONCE):
        span = slice(start, start + _SOLVED_AT_ONCE)
        rest = right[span] - lower[span, :start] @ solved[:start]
        # Reversed, the block is upper triangular, so elimination has no rows to exchange.
        solved[span] = np.linalg.solve(lower[span, span][::-1, ::-1], rest[::-1])[::-1]
    return solved
