"""The dense Cholesky factorisation on the GPU, which a sparse matrix takes too."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dpp_greedy.determinants.exact import DensePlan, Exact, dense_cost, from_gram, gram_cost
from dpp_greedy.determinants.factorisations import Factored, judge
from dpp_greedy.determinants.gpu.inputs import GpuSource
from dpp_greedy.determinants.gpu.preconditioning import gpu_block
from dpp_greedy.determinants.gpu.sparse import GpuSparse
from dpp_greedy.determinants.inputs import feature_count
from submodular.core.gpu.rows import GpuRows
from submodular.core.gpu.runtime import cupy, free_gpu_memory, require_gpu_memory
from submodular.core.kernels.gpu import GpuFeatureKernel, GpuMatrixKernel

_PANEL = 1024


class GpuExact(Exact):
    plan: DensePlan

    def __init__(self, source: Any, name: str) -> None:
        self.source, self.name, self.matvecs = source, name, 0
        n, d = source.n, feature_count(source)
        if d is not None and d < n:
            run = functools.partial(_through_features, source, name)
            self.plan = DensePlan(gram_cost(n, d), 16.0 * d * d + _dense_memory(d), run)
        else:
            cost = dense_cost(n) + 0.015 * getattr(source, "entry_cost", 0) * n * n
            self.plan = DensePlan(cost, _dense_memory(n), functools.partial(_dense, source, name))

    def run(self) -> tuple[float, float]:
        remedy = "use method='auto' or 'lanczos' to estimate"
        if isinstance(self.source, GpuSparse):
            remedy += ", or pass device='cpu', which alone has a sparse factorisation"
        require_gpu_memory(self.plan.memory, f"factorising {self.name}", remedy)
        return self.plan.run()

    def _fits(self) -> bool:
        return self.plan.memory <= free_gpu_memory()


def _dense_memory(n: int) -> float:
    """One triangle, and a few panels of working space."""
    return 4.0 * n * n + 40.0 * n * min(n, _PANEL)


def _dense(source: GpuSource, name: str) -> tuple[float, float]:
    cp, n = cupy(), source.n
    scale = 1 / cp.sqrt(source.gpu_diagonal + getattr(source, "ridge", 0.0))

    def columns(start: int, stop: int) -> Any:
        some, rest = cp.arange(start, stop), cp.arange(start, n)
        if isinstance(source, GpuSparse):
            block = source.dense_rows(start, stop).T
        else:
            block = gpu_block(source, some, rest).T
        if isinstance(source, GpuMatrixKernel):  # The mean of both triangles, as on the CPU.
            block *= 0.5
            for first in range(0, len(rest), _PANEL):
                span = slice(first, first + _PANEL)
                block[span] += 0.5 * source.gpu_block(rest[span], some)
        return block * scale[start:, None] * scale[start:stop]

    factorise = functools.partial(_cholesky, columns)
    return judge(factorise, source.diagonal(), name, source.precision, n)


def _cholesky(columns: Callable[[int, int], Any], probes: Any, shift: float) -> Factored:
    """Like `dense_cholesky`, but the diagonal is taken to be 1 whatever `columns` gives."""
    cp, (n, count) = cupy(), probes.shape
    import cupyx
    from cupyx.scipy.linalg import solve_triangular

    probes, roots = cp.asarray(probes), []
    panels: list[Any] = []
    for start in range(0, n, _PANEL):
        stop, width = min(start + _PANEL, n), min(_PANEL, n - start)
        # Columns of the lower factor. The probes ride along as extra rows, and come out solved.
        panel = cp.concatenate([columns(start, stop), probes[start:stop].T])
        panel[cp.arange(width), cp.arange(width)] = 1 + shift
        for earlier in panels:
            tail = earlier[len(earlier) - len(panel) :]
            panel -= tail @ tail[:width].T
        try:
            with cupyx.errstate(linalg="raise"):
                head = cp.linalg.cholesky(panel[:width])
        except np.linalg.LinAlgError:
            return None
        roots.append(head.diagonal().get())
        if not (roots[-1] > 0).all():
            return None
        panel[width:] = solve_triangular(head, panel[width:].T, lower=True).T
        panels.append(panel)
    solved = cp.concatenate([panel[-count:] for panel in panels], axis=1)
    return np.concatenate(roots) ** 2, (solved @ solved.T).get()


def _through_features(kernel: GpuFeatureKernel, name: str) -> tuple[float, float]:
    cp, d = cupy(), kernel.rows.shape[1]
    gram = cp.zeros((d, d))
    for start, rows in kernel.rows.blocks(16 * d):
        points = kernel.points(rows, slice(start, start + len(rows)))
        gram += points.T @ points
    return from_gram(kernel, d, *_dense(GpuMatrixKernel(GpuRows(gram, name), kernel.ridge), name))
