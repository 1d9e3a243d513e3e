"""Run one call on the GPU.

Methods are chosen by the CPU's rough costs, of which only the ratios matter much.
"""

from typing import Any

import numpy as np

from dpp_greedy.determinants.dispatch import Job
from dpp_greedy.determinants.estimate import Estimate
from dpp_greedy.determinants.gpu.exact import GpuExact
from dpp_greedy.determinants.gpu.inputs import device_of, read_on_gpu
from dpp_greedy.determinants.gpu.preconditioning import GpuPreconditioner
from dpp_greedy.determinants.gpu.scaling import scaled_on_gpu
from dpp_greedy.determinants.gpu.sparse import GpuSparse
from dpp_greedy.determinants.operators import LANES, Operator
from dpp_greedy.determinants.tolerances import Options
from submodular.core.gpu.runtime import require_gpu_memory, running_on


def run_on_gpu(
    matrices: dict[str, Any], signs: Any, options: Options, rng: np.random.Generator
) -> list[Estimate]:
    with running_on(None):
        sources: dict[str, Any] = {name: read_on_gpu(data, name) for name, data in matrices.items()}
    device, *others = map(device_of, sources.values())
    if any(other.id != device.id for other in others):
        raise ValueError(
            "shared probes need every matrix on one GPU; data on the host goes to the current one"
        )
    with running_on(device):
        return GpuJob(sources, signs, options, rng).run()


class GpuJob(Job):
    exact_type, preconditioner_type = GpuExact, GpuPreconditioner

    def _is_sparse(self, source: Any) -> bool:
        return isinstance(source, GpuSparse)

    def _require_room(self, what: str) -> None:
        size = sum(map(_least_memory, self.sources.values()))
        require_gpu_memory(size, what, "free some of it, or pass device='cpu'")

    def _scaled(self, source: Any, name: str, seed: int) -> Operator:
        return scaled_on_gpu(source, name, self.options.bounds)


def _least_memory(source: Any) -> float:
    """A sparse matrix needs two blocks and its entries in float32; others make new blocks."""
    if isinstance(source, GpuSparse):
        return 10.0 * LANES * source.n + 4 * len(source.values)
    return 40.0 * LANES * source.n
