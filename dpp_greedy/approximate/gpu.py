"""The bounds' passes over all items, on the GPU. Only one number for each item comes back."""

from typing import Any

from submodular.core.gpu.runtime import cupy, running_on
from submodular.core.kernels.gpu import GpuKernel


def weighted_sums(kernel: GpuKernel, picks: Any, items: Any, weights: Any, part: Any) -> Any:
    """Return Σ_j weights[j, part[i]] · K[picks[j], items[i]] for each i."""
    cp = cupy()
    with running_on(kernel.rows.device):
        weights, part, sums = cp.asarray(weights), cp.asarray(part), cp.empty(len(items))
        for span, tile in kernel.gpu_tiles(cp.asarray(picks), cp.asarray(items)):
            sums[span] = (tile * weights[:, part[span]]).sum(axis=0)
        return sums.get()


def largest_squares(kernel: GpuKernel, picks: Any, items: Any, scales: Any) -> Any:
    """Return max_j (scales[j] · K[picks[j], items[i]])² for each i."""
    cp = cupy()
    with running_on(kernel.rows.device):
        scales, largest = cp.asarray(scales)[:, None], cp.empty(len(items))
        for span, tile in kernel.gpu_tiles(cp.asarray(picks), cp.asarray(items)):
            largest[span] = cp.square(scales * tile).max(axis=0)
        return largest.get()
