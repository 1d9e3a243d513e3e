"""Probes and block products on the GPU. Nothing of size n, and no single step, visits the host."""

from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from dpp_greedy.determinants.operators import Operator
from dpp_greedy.determinants.probes import Probes
from submodular.core.gpu.launching import THREADS, Routine
from submodular.core.gpu.runtime import cupy
from submodular.core.kernels.blocks import Array

_SOURCE = Path(__file__).with_suffix(".cu")
_draw_signs = Routine(_SOURCE, "draw_signs")
_draw_gaussians = Routine(_SOURCE, "draw_gaussians")
_advance_block = Routine(_SOURCE, "advance_block", ("double", "float"))

_ROWS_PER_THREAD = 16


class GpuProbes(Probes):
    """Each block is drawn on the GPU from one number of the host's generator."""

    def __init__(self, rng: np.random.Generator, n: int) -> None:
        super().__init__(rng, n)
        self.xp = cupy()

    def signs(self, count: int) -> Array:
        return self._draw(_draw_signs, count, np.int8)

    def gaussians(self, count: int) -> Array:
        return self._draw(_draw_gaussians, count, np.float64)

    def _permutation(self) -> Array:
        return self.gaussians(1).ravel().argsort()

    def _draw(self, routine: Routine, count: int, dtype: DTypeLike) -> Array:
        block = self.xp.empty((self.n, count), dtype)
        routine.for_each(block.size, self.rng.integers(2**63), block.size, block)
        return block


class GpuOperator(Operator):
    """B, on arrays that are on the GPU."""

    # An error or a Ctrl-C waits for the steps that are queued.
    steps_per_check = 32

    def __init__(self, name: str, n: int, block_cost: float, vector_cost: float) -> None:
        super().__init__(name, n, block_cost, vector_cost)
        self.xp = cupy()

    def probes(self, rng: np.random.Generator) -> Probes:
        return GpuProbes(rng, self.n)

    def load(self, probes: Array, narrow: bool) -> tuple[Array, Array]:
        dtype = np.float32 if narrow and self.is_sparse else np.float64
        return probes.astype(dtype, order="C"), self.xp.zeros(probes.shape, dtype)

    def combine(self, image: Array, current: Array, target: Array, weights: Array) -> Array:
        source = None, None, None, self.xp.ascontiguousarray(image)
        return advance_block(source, current, target, weights)


def advance_block(
    matrix_or_image: tuple[Array, ...], current: Array, target: Array, weights: Array
) -> Array:
    """Like `Operator.advance`, given a CSR matrix's three arrays, or else the image."""
    n, width = current.shape
    slots = min(THREADS // width, -(-n // _ROWS_PER_THREAD))
    rows = slots * _ROWS_PER_THREAD
    blocks = -(-n // rows)
    sums = cupy().empty((2, width, blocks))
    arguments = current, target, weights, n, width, rows, sums
    _advance_block(blocks, slots * width, *matrix_or_image, *arguments)
    return sums.sum(axis=2)
