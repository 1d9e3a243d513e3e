"""The eigenvalues and eigenvectors of a kernel on its eligible items, conditioned on the given."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from dpp_greedy.greedy.conditioning import Conditioned, Floats, Indices, substitute
from dpp_greedy.sampling.projection import Projection
from submodular.core.checks.arrays import largest
from submodular.core.kernels.blocks import Array, dense, widened
from submodular.core.kernels.checks import entry_slack
from submodular.core.memory import require_memory

_EPS = float(np.finfo(np.float64).eps)
_ENTRIES_PER_BLOCK = 2**19
_WIDEST_RANGE = 1e8  # Eigenvalues of a Gram matrix that are so far apart keep half their digits.
_ALTERNATIVE = (
    "use a linear or cosine kernel on fewer features, such as "
    "LinearKernel(pivoted_cholesky(L, 500, pivots='random').factor)"
)


class Spectrum(Protocol):
    """Of B Bᵀ, where B has a row for each item. Items are numbered by their place in `items`."""

    values: Floats  # falling, without those that are rounding

    def rows(self, places: Indices) -> Floats:
        """Return these rows of B."""

    def leverages(self, weights: Floats) -> Floats:
        """Return, for each item, the weighted sum of its squared entries in the eigenvectors."""

    def projections(self, is_used: Floats) -> Callable[[Indices], Projection]:
        """Prepare for the projection DPPs of any sets of the eigenvectors that are marked 1."""


class MatrixSpectrum:
    """From the whole matrix, with its ridge. `scale` multiplies its rows and columns."""

    def __init__(self, given: Conditioned, items: Indices, scale: Floats) -> None:
        kernel, n = given.kernel, len(items)
        require_memory(40.0 * n * n, f"decomposing a {n:,} × {n:,} kernel", _ALTERNATIVE)
        kernel.check()
        matrix, (known, _) = kernel.block(items, items), given.project(items)
        slack = entry_slack(kernel)
        if kernel.reads_by_row and not np.allclose(
            matrix, matrix.T, 0, slack * matrix.max(initial=0)
        ):
            raise ValueError(f"{kernel.name} is not symmetric")
        if known.size:
            matrix -= known.T @ known
        # Where the diagonal varies widely, small eigenvalues would drown unless it is divided out.
        roots = np.sqrt(given.variance[items])
        if not (is_graded := largest(roots * scale) > 1e2 * (roots * scale).min(initial=np.inf)):
            roots = largest(roots * scale) / scale
        matrix /= roots
        matrix /= roots[:, None]
        values, vectors = np.linalg.eigh(matrix)
        # Rounding reaches an item through its weights on the given ones too.
        weights = substitute(given.lower, known, transposed=True) / roots
        most = values.max(initial=1) + (given.variance[given.chosen] @ np.square(weights)).sum()
        least = values.min(initial=0)
        if kernel.is_supplied and least < -slack * most:
            raise ValueError(
                f"{kernel.name} is not positive semidefinite: an eigenvalue is {least / most:.2g} "
                "times the largest"
            )
        kept = np.flatnonzero(values > max((kernel.precision + 8 * _EPS) * most, -3 * least))[::-1]
        self.values, self._vectors = values[kept] * largest(roots * scale) ** 2, vectors[:, kept]
        if is_graded:
            factor = (roots * scale)[:, None] * self._vectors * np.sqrt(values[kept])
            self._vectors, sizes, _ = np.linalg.svd(factor, full_matrices=False)
            self.values = sizes[sizes > 8 * _EPS * largest(sizes)] ** 2
            self._vectors = self._vectors[:, : len(self.values)]

    def rows(self, places: Indices) -> Floats:
        return self._vectors[places] * np.sqrt(self.values)

    def leverages(self, weights: Floats) -> Floats:
        return np.square(self._vectors) @ weights

    def projections(self, is_used: Floats) -> Callable[[Indices], Projection]:
        def projection(chosen: Indices) -> Projection:
            vectors = self._vectors.take(chosen, axis=1)
            envelope = np.vecdot(vectors, vectors)
            basis, cumulative = np.eye(len(chosen)), envelope.cumsum()
            return Projection(lambda places, by: vectors[places] @ by, basis, envelope, cumulative)

        return projection


class FeatureSpectrum:
    """From the features of a linear or cosine kernel, times `scale`, without its ridge.

    `needed` is how many of the eigenvalues must be accurate.
    """

    def __init__(self, given: Conditioned, items: Indices, scale: Floats, needed: int) -> None:
        self._kernel, self._items, self._scale = (
            given.kernel,
            items,
            scale * given.kernel.row_scale[items],
        )
        width, self._unexplained = given.kernel.feature_count or 0, None
        require_memory(40.0 * width**2, f"decomposing {width:,} features", _ALTERNATIVE)
        if given.chosen.size:
            _, sizes, directions = np.linalg.svd(dense(self._kernel.anchors(given.chosen)))
            ridge = self._kernel.ridge
            directions[: len(sizes)] *= np.sqrt(ridge / (sizes[:, None] ** 2 + ridge))
            self._unexplained = directions.T
        values, vectors = np.linalg.eigh(
            sum(block.T @ block for block in map(self.rows, self._blocks()))
        )
        values, vectors = values[::-1], vectors[:, ::-1]
        most = max(values[0], largest(self._kernel.base_diagonal[items] * scale**2))
        floor = 1e3 * _EPS * most
        if values[min(needed, width) - 1] * _WIDEST_RANGE < most:
            root: Array = np.empty((0, width))
            for block in map(self.rows, self._blocks()):
                root = np.linalg.qr(np.vstack([root, block]), mode="r")
            _, sizes, directions = np.linalg.svd(root, full_matrices=False)
            values, vectors, floor = sizes**2, directions.T, 1e3 * _EPS * floor
        self.values = values[values > floor]
        self._basis = vectors[:, : len(self.values)] / np.sqrt(self.values)
        if self._unexplained is not None:
            self._basis = self._unexplained @ self._basis

    def rows(self, places: Indices) -> Floats:
        rows = dense(widened(self._kernel.data.take(self._items[places])))
        rows *= self._scale[places, None]
        return rows if self._unexplained is None else rows @ self._unexplained

    def leverages(self, weights: Floats) -> Floats:
        basis = self._basis[:, weights > 0] * np.sqrt(weights[weights > 0])
        entries = (self._points(places, basis) for places in self._blocks())
        return np.concatenate([np.vecdot(each, each) for each in entries])

    def projections(self, is_used: Floats) -> Callable[[Indices], Projection]:
        envelope = self.leverages(is_used)
        cumulative = envelope.cumsum()
        return lambda chosen: Projection(self._points, self._basis[:, chosen], envelope, cumulative)

    def _points(self, places: Indices, basis: Floats) -> Floats:
        points = widened(self._kernel.data.take(self._items[places])) @ basis
        return np.multiply(points, self._scale[places, None], out=points)

    def _blocks(self) -> Iterator[Indices]:
        width, count = self._kernel.feature_count or 1, len(self._items)
        step = max(4 * width, _ENTRIES_PER_BLOCK // width)
        for start in range(0, count, step):
            yield np.arange(start, min(start + step, count))
