"""Take a kernel's large eigenvalues out with a pivoted Cholesky factor.

For L = K + ridge · I and K ≈ F Fᵀ, let P = F Fᵀ + D, where D is the rest of L's diagonal. Then
log det P is cheap, and what remains to estimate is a matrix close to I.
"""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dpp_greedy.api.pivoted_cholesky import pivoted_cholesky
from dpp_greedy.determinants.budget import Budget
from dpp_greedy.determinants.chebyshev import Block, Product
from dpp_greedy.determinants.inputs import Source, saying_indefinite, sparse_matrix
from dpp_greedy.determinants.operators import EPS, LANES, Operator
from dpp_greedy.determinants.products import product_costs, product_with
from submodular.core.kernels import Kernel
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.gpu import GpuFeatureKernel
from submodular.core.memory import fits_in_memory

_FIRST_RANK, _GROWTH = 128, 4
_MOST_ENTRIES, _BYTES_PER_ENTRY = 2**27, 12
_TYPICAL_PRODUCTS = 8
_COST_PER_RANK_SQUARED = 0.05


def can_precondition(source: Source) -> bool:
    """Say whether this is a dense kernel whose ridge stands clear of rounding."""
    return (
        isinstance(source, Kernel)
        and sparse_matrix(source) is None
        and source.ridge > 4 * source.precision * float(source.base_diagonal.sum())
    )


class Preconditioner:
    """The GPU's subclass replaces what comes before `operators`."""

    xp: Any = np
    operator_type = Operator

    def fits(self, size: float) -> bool:
        return fits_in_memory(size)

    def product_with(self, kernel: Any) -> Product:
        return product_with(kernel)

    def rows(self, kernel: Any, items: Any) -> Block:
        return kernel.block(items)

    def pivoted_cholesky(self, kernel: Any, rank: int) -> tuple[Block, Block, Any]:
        """Return F, diag(K − F Fᵀ) and the pivots, of which there may be fewer than `rank`."""
        with saying_indefinite():
            cholesky = pivoted_cholesky(kernel, rank, progress=False)
        return cholesky.factor, cholesky.variances, cholesky.indices

    def operators(
        self, kernels: dict[str, Any], tolerance: Callable[[float], float], budget: Budget
    ) -> list[Operator]:
        """Precondition each kernel. `tolerance(value)` is the error that a log det may have."""
        found = (self._greedy(kernel, name, tolerance, budget) for name, kernel in kernels.items())
        if len(kernels) == 1:
            return [next(found)[0]]
        # Close kernels stay close only if their pivots are the same.
        pivots = max((indices for _, indices in found), key=len)
        return [
            self._whitened(kernel, name, *self._at_pivots(kernel, pivots))
            for name, kernel in kernels.items()
        ]

    def _greedy(
        self, kernel: Kernel, name: str, tolerance: Callable[[float], float], budget: Budget
    ) -> tuple[Operator, Any]:
        """Raise the rank until P alone meets the tolerance, or costs as much as the products."""
        n, (block_cost, vector_cost) = kernel.n, product_costs(kernel)
        products_cost = _TYPICAL_PRODUCTS * (block_cost + LANES * vector_cost)
        affordable = int(math.sqrt(products_cost / (_COST_PER_RANK_SQUARED * n)))
        most = max(1, min(n, _MOST_ENTRIES // n, max(_FIRST_RANK, affordable)))
        while most > 1 and not self.fits(_BYTES_PER_ENTRY * n * most):
            most //= 2
        rank = min(_FIRST_RANK, most)
        while True:
            factor, variances, pivots = self.pivoted_cholesky(_bare(kernel), rank)
            budget.cost += _COST_PER_RANK_SQUARED * n * rank**2
            later = factor[:, rank // 2 :]
            falls_slowly = bool(self.xp.einsum("ij,ij", later, later) < variances.sum())
            operator = self._whitened(kernel, name, factor, variances)
            last = len(pivots) < rank or 2 * rank > most
            if last or operator.radius <= tolerance(operator.offset):
                return operator, pivots
            if falls_slowly or rank > _FIRST_RANK:  # The full cost is now likely.
                budget.weigh(2 * products_cost)
            rank = min(_GROWTH * rank, most)
            del operator, factor, later  # This factor must go before the next is made.

    def _at_pivots(self, kernel: Kernel, pivots: Any) -> tuple[Block, Block]:
        """Return F and diag(K − F Fᵀ). A little jitter keeps another kernel's pivots safe."""
        rows = self.rows(_bare(kernel), pivots)
        jitter = max(1e-6 * kernel.ridge, 4 * kernel.precision * kernel.base_diagonal.sum())
        squares, rotation = self.xp.linalg.eigh(rows[:, self.xp.asarray(pivots)])
        factor = rows.T @ (rotation / np.sqrt(np.abs(squares) + jitter))
        diagonal = self.xp.asarray(kernel.base_diagonal)
        return factor, np.maximum(diagonal - self.xp.einsum("ij,ij->i", factor, factor), 0)

    def _whitened(self, kernel: Kernel, name: str, factor: Block, variances: Block) -> Operator:
        """Return Wᵀ L W, where W = D^(−1/2) (I + G Gᵀ)^(−1/2).

        G = D^(−1/2) F overwrites `factor`.
        """
        bare, ridge, (n, rank) = _bare(kernel), kernel.ridge, factor.shape
        multiply = self.product_with(bare)
        rest = variances + ridge
        scale = rest[:, None] ** -0.5
        factor *= scale
        squares, rotation = self.xp.linalg.eigh(factor.T @ factor)
        roots = np.sqrt(1 + np.maximum(squares, 0))
        shrinking = 1 / (roots * (1 + roots))

        def whiten(block: Block) -> Block:
            return block - factor @ (
                rotation @ (shrinking[:, None] * (rotation.T @ (factor.T @ block)))
            )

        def product(block: Block) -> Block:
            block = scale * whiten(block)
            return whiten(scale * (multiply(block) + ridge * block))

        block_cost, vector_cost = product_costs(bare)
        operator = self.operator_type(
            name, n, block_cost + 2 * factor.size, vector_cost + 0.06 * factor.size
        )
        operator.product, operator.precision = product, bare.precision
        operator.offset = float(np.log(rest).sum() + 2 * np.log(roots).sum())
        if kernel.quality is not None:
            operator.offset += 2 * np.log(kernel.quality).sum()
        # Rounding in an entry of K, or in GᵀG, is magnified by 1 / D.
        magnified = float((self.xp.asarray(bare.base_diagonal) / rest + 1).sum())
        operator.offset_error = (8 + math.sqrt(rank)) * EPS * magnified
        operator.offset_error += 4 * EPS * abs(operator.offset)
        if isinstance(bare, FeatureKernel | GpuFeatureKernel):
            # Then R = K − F Fᵀ is semidefinite, so ridge / D ⪯ Wᵀ L W ⪯ 1 + tr D⁻¹R.
            operator.low = 0.5 * ridge / float(rest.max())
            operator.high = 2 + float((variances / rest).sum())
            # Both log det L and log det P lie within tr R / ridge above log det(F Fᵀ + ridge · I).
            operator.radius = float(variances.sum()) / ridge + operator.offset_error
        return operator


def _bare(kernel: Kernel) -> Kernel:
    bare = copy.copy(kernel)
    bare.quality, bare.ridge = None, 0.0
    return bare
