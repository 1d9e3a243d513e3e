"""Facility location: how well every point is represented by its most similar chosen item."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import is_on_gpu, to_host
from submodular.core.constraints import Constraints
from submodular.core.gpu.runtime import uses_gpu
from submodular.core.native.compiling import compiled_methods
from submodular.core.native.vectors import add_up
from submodular.facility.pruning import pruned
from submodular.facility.swaps import swap_pass
from submodular.objectives.columns import ColumnObjective, DenseColumns, checked_sums, larger
from submodular.objectives.similarities import similarity_matrix
from submodular.objectives.states import State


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
    kernel : {"cosine", "linear", "rbf", "matern32", "matern52", "precomputed"}
        The similarity.
    length_scale : float, optional
        For the RBF and Matérn kernels. By default, the median distance between rows of `X`.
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

    def __new__(cls, X: Any = None, *arguments: Any, device: Any = None, **options: Any) -> Any:
        if not uses_gpu(device, X if is_on_gpu(X) else options.get("targets")):
            return object.__new__(cls)
        from submodular.facility.gpu.facility_location import GpuFacilityLocation

        return GpuFacilityLocation(X, *arguments, **options)

    def __init__(
        self,
        X: Any,
        kernel: str = "cosine",
        *,
        length_scale: float | None = None,
        targets: Any = None,
        n_neighbors: int | None = None,
        device: str | None = None,
    ) -> None:
        X, targets = to_host(X), to_host(targets)
        super().__init__(similarity_matrix(X, kernel, length_scale, targets, n_neighbors))
        self.first_gains = checked_sums(self.matrix, "X")[0]

    def on_device(self, gpu: bool) -> Any:
        if not gpu:
            return self
        from submodular.facility.gpu.facility_location import objective_on_gpu

        return objective_on_gpu(self)

    def start_rule(self) -> NearestRule:
        return NearestRule(np.zeros(self.columns))

    def cheaper_state(self, state: Any, items: NDArray[np.int64]) -> tuple[State, float] | None:
        is_dense = isinstance(state, DenseColumns)
        return pruned(state, self.matrix, state.rule.best, items) if is_dense else None

    def fast_swaps(
        self, members: NDArray[np.int64], constraints: Constraints, tolerance: float
    ) -> NDArray[np.int64]:
        return swap_pass(self, members, constraints, tolerance)
