"""Take a kernel's large eigenvalues out with a low-rank factor F, for which K ≈ F Fᵀ.

If what is left is negligible, F gives the log det. Its pivots are then drawn in proportion to the
variance left, which needs a low rank. Otherwise F only preconditions an estimate, and its pivots
are a fixed sample: ones that moved with the kernel's parameters would draw the noise afresh.
"""

import math
from typing import NamedTuple

import numpy as np

from dpp_greedy.determinants.matrices.base import Matrix
from dpp_greedy.determinants.matrices.dense import quality_term
from dpp_greedy.determinants.matrices.products import base_product
from dpp_greedy.determinants.operators import EPS, LANES, Floats, Operator
from submodular.core.checks.arrays import to_host
from submodular.core.kernels.blocks import Array

_BLOCK, _LEAST_RANK = 64, 128
_MOST_ENTRIES, _BYTES_PER_ENTRY = 2**27, 12
_COST_PER_RANK_SQUARED = 0.05
# The factor may cost as much as so many products, and gives way to them over its last ranks.
_PRODUCTS_WORTH, _FADING_SHARE = 8, 0.3


class LowRankResult(NamedTuple):
    values: Floats  # One for each shift.
    errors: Floats  # Proven bounds.
    weight: float  # From 1, if they came easily, to 0 if they are not negligible.


def preconditioner_cost(matrix: Matrix) -> float:
    return _PRODUCTS_WORTH * (matrix.costs[0] + LANES * matrix.costs[1])


class LowRank:
    """A partial Cholesky factor of a matrix's kernel, grown a block of pivots at a time.

    `variances` is the diagonal of R = K − F Fᵀ.
    """

    def __init__(self, matrix: Matrix, negligible: float) -> None:
        assert matrix.ridged is not None
        self.matrix, self.kernel, self.xp, n = matrix, matrix.ridged, matrix.xp, matrix.n
        affordable = int(math.sqrt(preconditioner_cost(matrix) / (_COST_PER_RANK_SQUARED * n)))
        self.most = max(1, min(n, _MOST_ENTRIES // n, max(_LEAST_RANK, affordable)))
        while self.most > 1 and not matrix.fits(_BYTES_PER_ENTRY * n * self.most):
            self.most //= 2
        self._rows, self.rank = self.xp.empty((self.most, n)), 0
        self.variances = self.kernel.device_diagonal
        # It outweighs rounding, so that R stays semidefinite whatever the pivots.
        self._jitter = 16 * _BLOCK * matrix.precision * float(self.variances.max())
        self._goal = max(negligible * self.kernel.ridge, 2 * n * self._jitter)
        self._rng = np.random.default_rng(0)

    def log_dets(self, gives_up: bool) -> LowRankResult | None:
        """Grow F until R is negligible, or until it plainly will not be if it `gives_up`."""
        trace, needed = float(self.variances.sum()), 0.0
        while trace > self._goal and self.rank < self.most:
            draws = self._rng.random(min(_BLOCK, self.most - self.rank)) * trace * (1 - 1e-9)
            pivots = np.unique(np.searchsorted(self.variances.cumsum(), self.xp.asarray(draws)))
            self._extend(pivots)
            before, trace = trace, max(float(self.variances.sum()), EPS * self._goal)
            rate = max(math.log(before / trace), EPS) / len(pivots)
            needed = self.rank + math.log(trace / self._goal) / rate
            if gives_up and 4 * self.rank >= self.most and needed > 3 * self.most:
                return None
        factor, ridges = self._rows[: self.rank], self.kernel.ridge + self.matrix.shifts
        squares = np.maximum(np.linalg.eigvalsh(to_host(factor @ factor.T)), 0)
        lowest = np.log1p(squares / ridges[:, None]).sum(axis=1) + self.matrix.n * np.log(ridges)
        # The log det lies at most tr R / ridge above that of F Fᵀ + ridge · I.
        values = lowest + trace / ridges / 2 + quality_term(self.kernel)
        errors = trace / ridges / 2 + self._rounding(
            float(self.kernel.base_diagonal.sum()) / ridges
        )
        weight = min(1.0, max(0.0, (1 - needed / self.most) / _FADING_SHARE))
        return LowRankResult(values, errors + 4 * EPS * abs(values), weight)

    def whitened(self) -> Operator:
        """Return Wᵀ L W for L = K + ridge · I, where W Wᵀ is the inverse of P = F Fᵀ + D.

        D is the rest of L's diagonal. With G = D^(−1/2) F, W is D^(−1/2) (I + G Gᵀ)^(−1/2).
        """
        matrix, kernel, xp = self.matrix, self.kernel, self.xp
        sample = xp.asarray(self._rng.permutation(matrix.n)[: self.most])
        while self.rank < self.most and float(self.variances.sum()) > self._goal:
            self._extend(sample[self.rank : self.rank + _BLOCK])
        rest, factor = self.variances + kernel.ridge, self._rows[: self.rank].T
        scale = rest[:, None] ** -0.5
        factor *= scale
        squares, rotation = xp.linalg.eigh(factor.T @ factor)
        roots = np.sqrt(1 + np.maximum(squares, 0))
        shrinking = 1 / (roots * (1 + roots))

        def whiten(block: Array) -> Array:
            inner = rotation @ (shrinking[:, None] * (rotation.T @ (factor.T @ block)))
            return block - factor @ inner

        def product(block: Array) -> Array:
            block = scale * whiten(block)
            return whiten(scale * (base_product(kernel, block) + kernel.ridge * block))

        costs = matrix.costs[0] + 2 * factor.size, matrix.costs[1] + 0.06 * factor.size
        operator = matrix.operator_type(matrix.name, matrix.n, *costs)
        operator.product, operator.precision = product, kernel.precision
        operator.offset = float(np.log(rest).sum() + 2 * np.log(roots).sum()) + quality_term(kernel)
        operator.offset_error = float(self._rounding(float((kernel.device_diagonal / rest).sum())))
        operator.offset_error += 4 * EPS * abs(operator.offset)
        if not kernel.is_supplied:  # Then R is semidefinite, so ridge / D ⪯ Wᵀ L W ⪯ 1 + tr D⁻¹R.
            operator.low = 0.5 * kernel.ridge / float(rest.max())
            operator.high = 2 + float((self.variances / rest).sum())
        return operator

    def _rounding(self, magnified: Floats | float) -> Floats | float:
        """Rounding in an entry of K, or in FᵀF, is magnified by the ridge's smallness."""
        return (8 + math.sqrt(self.rank)) * EPS * (magnified + self.matrix.n)

    def _extend(self, pivots: Array) -> None:
        xp, known = self.xp, self._rows[: self.rank]
        rows = self.kernel.base_block(pivots, xp.arange(self.matrix.n))
        if self.rank:
            rows -= known[:, pivots].T @ known
        squares, rotation = xp.linalg.eigh(rows[:, pivots])
        new = self._rows[self.rank : self.rank + len(pivots)]
        xp.matmul((rotation / np.sqrt(abs(squares) + self._jitter)).T, rows, out=new)
        self.variances = np.maximum(self.variances - xp.einsum("ij,ij->j", new, new), 0)
        self.rank += len(pivots)
