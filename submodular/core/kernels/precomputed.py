"""A matrix of distances that the caller supplies, and radial kernels on it."""

import numpy as np
from numpy.typing import ArrayLike

from submodular.core.checks.arrays import is_sparse, to_host
from submodular.core.gpu.rows import GpuRows
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.blocks import Indices, Matrix, widened
from submodular.core.kernels.checks import entry_slack
from submodular.core.kernels.matrices import MatrixKernel
from submodular.core.kernels.profiles import PROFILES
from submodular.core.kernels.scales import Purpose, as_length_scale, default_length
from submodular.core.kernels.similarities import Settings
from submodular.core.memory import require_memory

_TILE = 256


class StoredDistances(MatrixKernel):
    """The distances as they are. All of them are checked at once."""

    is_supplied = False

    def __init__(self, matrix: Matrix) -> None:
        if is_sparse(matrix) or getattr(matrix, "ndim", 2) == 1:
            raise ValueError(
                "metric='precomputed' needs a dense square matrix, with every distance in it; "
                "for what pdist returns, pass squareform(X)"
            )
        diagonal = self._store(matrix, "X")
        with self.on_its_device():
            Kernel.__init__(self, self.xp.zeros(len(diagonal)), None, 0.0)
            if self.n and (is_large := abs(diagonal) > 1e-3 * abs(self.block([0])).max()).any():
                row = is_large.argmax()
                raise ValueError(
                    f"X must hold distances, but row {row} is {diagonal[row]:g} from itself; "
                    "for similarities, `select` and `cover` take kernel='precomputed'"
                )
            self._require_symmetry(entry_slack(self) * self._largest())

    def check(self, items: Indices | None = None) -> None:
        pass

    def _on_gpu(self) -> Kernel:
        return StoredDistances(GpuRows(self.matrix, self.name))

    def _largest(self) -> float:
        top = 0.0
        for start, rows in self.data.blocks(8 * self.n):
            values = widened(rows)
            peak = float(values.max())
            if not (peak < np.inf and float(values.min()) >= -entry_slack(self) * abs(peak)):
                values = to_host(values)
                is_finite = np.isfinite(values).all(axis=1)
                fault = "negative distance" if is_finite.all() else "NaN or infinite value"
                row = values.min(axis=1).argmin() if is_finite.all() else is_finite.argmin()
                raise ValueError(f"X has a {fault} in row {start + row}")
            top = max(top, peak)
        return top

    def _require_symmetry(self, slack: float) -> None:
        held: Matrix = self.data.held
        side = 16 * _TILE if self.is_cuda else _TILE
        for top in range(0, 0 if held is None else self.n, side):
            for left in range(top, self.n, side):
                rows, columns = slice(top, top + side), slice(left, left + side)
                gaps = abs(widened(held[rows, columns]) - widened(held[columns, rows]).T)
                if float(gaps.max()) > slack:
                    i, j = divmod(int(gaps.argmax()), gaps.shape[1])
                    raise ValueError(
                        f"X is not symmetric: row {top + i}, column {left + j} and its mirror "
                        f"image differ by {float(gaps.max()):g}"
                    )


class RadialMatrixKernel(MatrixKernel):
    """The profile called `name`, of a matrix of distances. It is worked out whole."""

    is_normalised = True

    def __init__(
        self,
        matrix: Matrix,
        name: str,
        length_scale: ArrayLike | None,
        k: int | None,
        purpose: Purpose,
        quality: ArrayLike | None,
    ) -> None:
        distances = StoredDistances(matrix)
        n = distances.n
        if length_scale is None:
            found = default_length(lambda *items: distances.block(*items) ** 2, n, k, purpose)
            length_scale = found or 1.0
        length = float(as_length_scale(length_scale, n, "precomputed"))
        self._settings = Settings(kernel=name, length_scale=length, metric="precomputed")
        if not distances.is_cuda:
            require_memory(8.0 * n * n, f"the {n:,} × {n:,} kernel", "use spread, which needs none")
        with distances.on_its_device(), np.errstate(over="ignore", under="ignore"):
            entries = distances.xp.empty((n, n))
            for start, rows in distances.data.blocks(64 * n):
                squares = (widened(rows) / length) ** 2
                entries[start : start + len(rows)] = PROFILES[name].of_square(squares)
            entries.ravel()[:: n + 1] = 1.0
        super().__init__(entries, quality=quality, name=f"the {name} kernel of the distances in X")
        self.precision, self._distances = distances.precision, (distances, length)

    @property
    def distances(self) -> tuple[Kernel, float]:
        return self._distances

    @property
    def settings(self) -> Settings:
        return self._settings
