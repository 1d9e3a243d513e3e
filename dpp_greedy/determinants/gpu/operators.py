"""Probes and block products on the GPU. Nothing of size n, and no single step, visits the host."""

from pathlib import Path
from typing import Any

import numpy as np

from dpp_greedy.determinants.gpu.sparse import GpuSparse
from dpp_greedy.determinants.operators import LANES, Operator, sparse_costs
from dpp_greedy.determinants.probes import Probes
from submodular.core.gpu.launching import THREADS, Routine
from submodular.core.gpu.runtime import cupy

_SOURCE = Path(__file__).with_name("steps.cu")
_draw_signs = Routine(_SOURCE, "draw_signs")
_draw_gaussians = Routine(_SOURCE, "draw_gaussians")
_advance_block = Routine(_SOURCE, "advance_block", ("double", "float"))

_ROWS_PER_THREAD = 16


class GpuProbes(Probes):
    """Each block is drawn on the GPU from one number of the host's generator."""

    def __init__(self, rng: np.random.Generator, n: int) -> None:
        super().__init__(rng, n)
        self.xp = cupy()

    def signs(self, count: int) -> Any:
        return self._draw(_draw_signs, count, np.int8)

    def gaussians(self, count: int) -> Any:
        return self._draw(_draw_gaussians, count, np.float64)

    def _permutation(self) -> Any:
        return self.gaussians(1).ravel().argsort()

    def _draw(self, routine: Routine, count: int, dtype: Any) -> Any:
        block = self.xp.empty((self.n, count), dtype)
        routine.for_each(block.size, self.rng.integers(2**63), block.size, block)
        return block


class GpuOperator(Operator):
    """B = product, on arrays that are on the GPU. Its gain is always 1."""

    # An error or a Ctrl-C waits for the steps that are queued.
    steps_per_check = 32

    def __init__(self, name: str, n: int, block_cost: float, vector_cost: float) -> None:
        super().__init__(name, n, block_cost, vector_cost)
        self.xp = cupy()

    def probes(self, rng: np.random.Generator) -> Probes:
        return GpuProbes(rng, self.n)

    def load(self, probes: Any, narrow: bool) -> tuple[Any, Any]:
        dtype = np.float32 if narrow and self.is_sparse else np.float64
        return probes.astype(dtype, order="C"), self.xp.zeros(probes.shape, dtype)

    def advance(self, current: Any, target: Any, weights: Any) -> Any:
        return self.combine(self.product(current), current, target, weights)

    def combine(self, image: Any, current: Any, target: Any, weights: Any) -> Any:
        return _advance(
            (None, None, None, self.xp.ascontiguousarray(image)), current, target, weights
        )


class GpuSparseOperator(GpuOperator):
    """B = S A S for a diagonal S, with the product fused into the update."""

    is_sparse = True

    def __init__(self, name: str, matrix: GpuSparse, scale: Any) -> None:
        super().__init__(name, matrix.n, *sparse_costs(matrix.n, len(matrix.values)))
        self.width = LANES
        self._matrix, self._scale = matrix, scale
        self._values: dict[Any, Any] = {}

    def advance(self, current: Any, target: Any, weights: Any) -> Any:
        matrix, dtype = self._matrix, current.dtype
        if dtype not in self._values:
            self._values[dtype] = matrix.scaled_values(self._scale, dtype)
        entries = self._values[dtype], matrix.column_of, matrix.row_start, None
        return _advance(entries, current, target, weights)


def _advance(matrix_or_image: tuple[Any, ...], current: Any, target: Any, weights: Any) -> Any:
    n, width = current.shape
    slots = min(THREADS // width, -(-n // _ROWS_PER_THREAD))
    rows = slots * _ROWS_PER_THREAD
    blocks = -(-n // rows)
    sums = cupy().empty((2, width, blocks))
    arguments = current, target, weights, n, width, rows, sums
    _advance_block(blocks, slots * width, *matrix_or_image, *arguments)
    return sums.sum(axis=2)
