"""What `FacilityLocation` returns for similarities that are on a GPU."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.core.checks.arrays import NO_INTEGERS, require_finite
from submodular.core.gpu.rows import row_lengths, widened
from submodular.core.gpu.runtime import BFLOAT16, refuse_on_gpu, running_on
from submodular.facility.gpu.cursor import GpuCursor
from submodular.facility.gpu.similarities import gpu_similarity_matrix
from submodular.facility.gpu.steps import queued_greedy
from submodular.facility.objective import FacilityLocation
from submodular.objectives.base import Objective
from submodular.objectives.columns import refuse_overflow


class GpuFacilityLocation(Objective):
    """It has a cursor but no state, so only optimisers that ask it for a cursor can use it."""

    monotone = submodular = submodular_information = is_cuda = True
    compiled = False

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.matrix = gpu_similarity_matrix(*arguments, **options)
        self.device, (self.n, self.columns) = self.matrix.device, self.matrix.shape
        with running_on(self.device):
            for row in np.flatnonzero(~np.isfinite(row_lengths(self.matrix).get())).tolist():
                require_finite(widened(self.matrix[row : row + 1]).get(), "X", row)
            self.first_gains = sums = self.cursor(0).gains(np.arange(self.n))
        refuse_overflow(sums, "X")

    def cursor(self, capacity: int, given: NDArray[np.int64] = NO_INTEGERS) -> GpuCursor:
        return GpuCursor(self, given)

    def on_device(self, gpu: bool) -> Objective:
        return self if gpu else self.get()

    def on_its_device(self) -> Any:
        return running_on(self.device)

    def greedy_steps(self, is_lazy: bool) -> Any:
        return lambda run, progress: queued_greedy(run, progress, is_lazy)

    def start(self, capacity: int) -> NoReturn:
        raise RuntimeError(
            "this use of facility location has no GPU path; pass device='cpu' to FacilityLocation"
        )

    def get(self) -> FacilityLocation:
        """Return a copy on the host, as `to_host` expects."""
        matrix = self.matrix.get()
        if matrix.dtype == BFLOAT16:
            matrix = (matrix.astype(np.uint32) << 16).view(np.float32)
        return FacilityLocation(matrix, "precomputed")

    def __call__(self, indices: ArrayLike) -> float:
        with running_on(self.device):
            return super().__call__(indices)


def objective_on_gpu(f: Objective) -> GpuFacilityLocation:
    """Return the same objective on the GPU."""
    if isinstance(f, GpuFacilityLocation):
        return f
    if type(f) is not FacilityLocation:
        refuse_on_gpu(f"the objective {f!r}")
    return GpuFacilityLocation(f.matrix, "precomputed")
