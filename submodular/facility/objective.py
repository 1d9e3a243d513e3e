"""Facility location: how well every point is represented by its most similar chosen item."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.core.checks.alignment import row_labels
from submodular.core.checks.arrays import NO_INTEGERS, is_on_gpu, to_host
from submodular.core.constraints import Constraints
from submodular.core.gpu.rows import GpuRows
from submodular.core.gpu.runtime import refuse_on_gpu, running_on, uses_gpu
from submodular.core.kernels.blocks import stored_rows, widened
from submodular.core.kernels.checks import refuse_distances
from submodular.core.native.compiling import compiled_methods
from submodular.core.native.engine import either
from submodular.core.native.vectors import add_up
from submodular.core.selection import Selection
from submodular.facility.gpu.cursor import GpuCursor, checked_gains
from submodular.facility.gpu.steps import queued_greedy
from submodular.facility.graph import Graph
from submodular.facility.pruning import is_large, opening_of, pruning_greedy
from submodular.facility.stored import Stored
from submodular.facility.swaps import swapped
from submodular.objectives.columns import ColumnObjective, checked_sums, larger
from submodular.objectives.lagrangian import upper_bound
from submodular.objectives.similarities import similarity_matrix
from submodular.objectives.states import Cursor, State
from submodular.optimisers.lazy import lazy_greedy


@compiled_methods
class NearestRule(NamedTuple):
    best: NDArray[np.float64]  # (points,), the similarity to the nearest member

    def entry_gain(self, column: int, entry: float) -> float:
        return larger(entry - self.best[column], 0.0)

    def absorb(self, column: int, entry: float) -> None:
        self.best[column] = larger(entry, self.best[column])

    def current_value(self) -> float:
        return add_up(self.best)


class FacilityLocation(ColumnObjective):
    """f(S) = Σ_j max_{i ∈ S} s_ij, over the points j to cover. Monotone and submodular.

    Similarities below 0 count as 0. They are all stored, in float32 if `X` is no wider.

    Parameters
    ----------
    X : (n, d) array, sparse matrix or kernel object
        One row per item. With `kernel="precomputed"`, the similarities themselves: rows are
        the items and columns the points to cover. That matrix is read in place.
    kernel : {"cosine", "linear", "rbf", "matern32", "matern52", "tanimoto", "precomputed"}
        The similarity.
    length_scale : float or (d,) array, optional
        For the RBF and Matérn kernels. By default, the median distance between rows of `X`.
    metric : {"euclidean", "haversine", "precomputed"}
        How those kernels measure distance.
    targets : (m, d) array or sparse matrix, optional
        The points to cover. By default, the items.
    n_neighbors : int, optional
        Let each point be covered only by so many of its most similar items. Memory is then
        linear in the number of points.
    device : {"cpu", "cuda"}, optional
        Where the similarities are made and held. By default, on a GPU if `X` or `targets` is.

    Examples
    --------
    >>> f = FacilityLocation([[1, 0], [1, 0], [0, 1]])
    >>> f([0]), f([0, 1]), f([0, 2])
    (2.0, 2.0, 3.0)
    """

    def __init__(
        self,
        X: Any,
        kernel: str = "cosine",
        *,
        length_scale: ArrayLike | None = None,
        metric: str = "euclidean",
        targets: Any = None,
        n_neighbors: int | None = None,
        device: str | None = None,
    ) -> None:
        self.is_cuda = uses_gpu(device, X if is_on_gpu(X) else targets)
        self.row_labels = row_labels(X)
        options = length_scale, targets, n_neighbors
        X = X if self.is_cuda else to_host(X)
        matrix = similarity_matrix(X, kernel, *options, metric=metric, on_gpu=self.is_cuda)
        if kernel == "precomputed":
            refuse_distances(
                GpuRows(matrix, "X", is_stored=True) if self.is_cuda else stored_rows(matrix, "X"),
                is_kernel=False,
            )
        if self.is_cuda:
            self.matrix, (self.n, self.columns) = matrix, matrix.shape
            self.compiled = self.vectorised = False
            with self.on_its_device():
                self.first_gains = checked_gains(matrix)
        else:
            super().__init__(matrix)
            self._opening = None
            if is_large(self.matrix) and self.n == self.columns:
                self._opening = either(partial(opening_of, self), lambda: None, 2e-9 * matrix.size)
            if self._opening is None:
                self.first_gains = checked_sums(self.matrix, "X")[0]

    def __call__(self, indices: ArrayLike) -> float:
        with self.on_its_device():
            return super().__call__(indices)

    def start(self, capacity: int) -> State:
        if self.is_cuda:  # There it has a cursor but no state.
            raise RuntimeError(
                "this use of facility location has no GPU path; "
                "pass device='cpu' to FacilityLocation"
            )
        return super().start(capacity)

    def cursor(self, capacity: int, given: NDArray[np.int64] = NO_INTEGERS) -> Cursor:
        return (
            GpuCursor(self.matrix, given, self) if self.is_cuda else super().cursor(capacity, given)
        )

    def greedy_steps(self, usual: Callable[..., None]) -> Callable[..., None]:
        if self.is_cuda:
            return partial(queued_greedy, is_lazy=usual is lazy_greedy)
        if usual is lazy_greedy and is_large(self.matrix):
            return partial(pruning_greedy, matrix=self.matrix, opening=self._opening)
        return usual

    def on_device(self, gpu: bool) -> "FacilityLocation":
        if gpu == self.is_cuda:
            return self
        if gpu and type(self) is not FacilityLocation:
            refuse_on_gpu(f"the objective {self!r}")
        matrix = self.matrix
        if not gpu:
            with self.on_its_device():
                matrix = to_host(widened(matrix, np.float32) if matrix.itemsize < 4 else matrix)
        return FacilityLocation(matrix, "precomputed", device="cuda" if gpu else "cpu")

    def on_its_device(self) -> AbstractContextManager[None]:
        return running_on(self.matrix.device) if self.is_cuda else nullcontext()

    def start_rule(self) -> NearestRule:
        return NearestRule(np.zeros(self.columns))

    def fast_swaps(
        self, members: NDArray[np.int64], constraints: Constraints, tolerance: float
    ) -> NDArray[np.int64] | None:
        if self.is_cuda:
            return None
        graph = Graph.of(self.matrix, Stored(self.matrix).covered(constraints.given))
        return swapped(graph, members, constraints.after(members))

    def upper_bound(
        self, selection: Selection, constraints: Constraints, progress: bool | None
    ) -> float:
        bound = upper_bound(Stored(self.matrix), constraints, selection.indices, progress)
        return max(selection.value, bound)
