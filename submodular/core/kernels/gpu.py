"""Kernels whose entries are worked out on the GPU.

The host's kernel classes return one of these when they are given data that is there.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import as_weights
from submodular.core.gpu.rows import GpuRows, distance_entries, row_lengths, widened
from submodular.core.gpu.runtime import cupy, refuse_on_gpu, running_on
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.checks import check_diagonal, entry_roots, entry_slack, refuse_entry
from submodular.core.kernels.features import (
    LARGEST_SQUARE,
    SMALLEST_SQUARE,
    CosineKernel,
    DistanceKernel,
    FeatureKernel,
    is_moderate,
    median_distance,
    median_sample,
)
from submodular.core.kernels.matrices import CHECKED_WHOLE, MatrixKernel, require_square

# Products with a shorter row would be subnormal.
_SHORTEST_ROW = 1e-290
_ENTRIES_PER_CHECK = _ENTRIES_PER_TILE = 2**24


class GpuKernel(Kernel):
    """Methods that begin with `gpu_`, and `anchors`, take and return arrays on the GPU.

    They give K, without qualities or a ridge, and must be called within `running_on(rows.device)`.

    Attributes
    ----------
    rows : GpuRows
    gpu_diagonal : (n,) array on the GPU
        The diagonal of K.
    """

    is_cuda = True
    rows: GpuRows
    gpu_diagonal: Any

    def entries(self) -> NoReturn:
        refuse_on_gpu("what was asked of this kernel")

    def get(self) -> NoReturn:
        """What `to_host` calls."""
        raise ValueError("this kernel lives on a GPU; for device='cpu', build it from host data")

    @abstractmethod
    def anchors(self, items: Any) -> Any:
        """Return what `gpu_entries` needs to know of these items, a row or number for each."""

    @abstractmethod
    def gpu_entries(self, rows: Any, items: Any, anchors: Any) -> Any:
        """Return K[items, anchors] in float64, given the stored rows of a slice or of indices."""

    def gpu_block(self, items: Any, others: Any) -> Any:
        return self.gpu_entries(self.rows.take(items), items, self.anchors(others))

    def gpu_tiles(self, items: Any, others: Any) -> Iterator[tuple[slice, Any]]:
        """Yield (span, K[items, others[span]]), in pieces of bounded size."""
        step = max(1, _ENTRIES_PER_TILE // (len(items) + int(self.entry_cost)))
        for first in range(0, len(others), step):
            span = slice(first, first + step)
            yield span, self.gpu_block(items, others[span])

    def gpu_product(self, vectors: Any) -> Any:
        """Return K times an (n, m) float64 array."""
        cp = cupy()
        anchors, product = self.anchors(cp.arange(self.n)), cp.empty(vectors.shape)
        for start, rows in self.rows.blocks(16 * self.n):
            span = slice(start, start + len(rows))
            product[span] = self.gpu_entries(rows, span, anchors) @ vectors
        return product

    def _base_block(self, rows: NDArray[np.int64], columns: NDArray[np.int64]) -> NDArray[Any]:
        cp = cupy()
        with running_on(self.rows.device):
            return self.gpu_block(cp.asarray(rows), cp.asarray(columns)).get()

    def _base_product(self, vectors: NDArray[np.float64]) -> NDArray[np.float64]:
        with running_on(self.rows.device):
            return self.gpu_product(cupy().asarray(np.ascontiguousarray(vectors))).get()

    def _set_up(self, diagonal: Any, ridge: float) -> None:
        """The host needs the diagonal too, but a constant one need not travel."""
        self.gpu_diagonal, n = diagonal, len(diagonal)
        is_unit = bool((diagonal == 1).all())
        super().__init__(np.broadcast_to(1.0, n) if is_unit else diagonal.get(), None, ridge)


class GpuFeatureKernel(GpuKernel):
    """A kernel on feature vectors, like the host's kernel `model`.

    Attributes
    ----------
    lengths : (n,) array on the GPU
    divisors : (n,) array on the GPU, or None
        For the cosine kernel, what each row is divided by.
    nu : float or None
        For RBF and Matérn kernels.
    fits_float32 : bool
        Whether float32 holds the values, and their products.
    """

    def __init__(self, rows: GpuRows, model: FeatureKernel, length_scale: float | None) -> None:
        cp, (n, d), name = cupy(), rows.shape, rows.name
        if n and not d:
            raise ValueError(f"{name} must have at least one column, got shape {rows.shape}")
        self.rows, self.nu, self.divisors = rows, getattr(model, "nu", None), None
        self.entry_cost = model.entry_cost + d
        self.lengths = lengths = cp.empty(n)
        for start, block in rows.blocks():
            lengths[start : start + len(block)] = row_lengths(block)
        is_cosine = isinstance(model, CosineKernel)
        least, most = self._checked_range(is_cosine)
        self.fits_float32 = rows.dtype != np.float64 and bool(
            is_moderate(least * least) and is_moderate(most * most)
        )
        if is_cosine:
            self.divisors = cp.where(lengths > 0, lengths, 1.0)
            self._set_up(cp.sign(lengths), model.ridge)
        else:
            self._set_up(lengths * lengths if self.nu is None else cp.ones(n), model.ridge)
        if self.nu is not None:
            self.length_scale = length_scale or self._median_distance()

    def anchors(self, items: Any) -> Any:
        return self.points(self.rows.take(items), items)

    def points(self, rows: Any, items: Any) -> Any:
        """Return stored rows in float64, of unit length for the cosine kernel."""
        return (
            widened(rows)
            if self.divisors is None
            else widened(rows) / self.divisors[items][:, None]
        )

    def gpu_entries(self, rows: Any, items: Any, anchors: Any) -> Any:
        if self.nu is None:
            return self.points(rows, items) @ anchors.T
        return distance_entries(rows, anchors, self.length_scale, self.nu)

    def gpu_product(self, vectors: Any) -> Any:
        if self.nu is not None:
            return super().gpu_product(vectors)
        cp, d = cupy(), self.rows.shape[1]
        inner, product = cp.zeros((d, vectors.shape[1])), cp.empty(vectors.shape)
        for start, rows in self.rows.blocks(16 * d):
            span = slice(start, start + len(rows))
            inner += self.points(rows, span).T @ vectors[span]
        for start, rows in self.rows.blocks(16 * d):
            span = slice(start, start + len(rows))
            product[span] = self.points(rows, span) @ inner
        return product

    def _checked_range(self, is_cosine: bool) -> tuple[float, float]:
        """Return the least and the greatest length, zero rows apart."""
        cp, lengths, name = cupy(), self.lengths, self.rows.name
        if not bool((is_finite := cp.isfinite(lengths)).all()):
            row = int(is_finite.argmin())
            values = widened(self.rows.take(cp.asarray([row]))).get()
            fault = (
                "a length above 1e308" if np.isfinite(values).all() else "a NaN or infinite value"
            )
            raise ValueError(f"{name} has {fault} in row {row}")
        most = float(lengths.max()) if len(lengths) else 0.0
        if not most:
            return 1.0, 1.0
        positive = cp.where(lengths > 0, lengths, most)
        least = float(positive.min())
        if is_cosine and least < _SHORTEST_ROW:
            row = int(positive.argmin())
            raise ValueError(f"{name} has a length below 1e-290 in row {row}; rescale it")
        if not is_cosine and most * most >= LARGEST_SQUARE:
            row = int(lengths.argmax())
            raise ValueError(f"{name} has a length above 1e140 in row {row}; rescale it")
        if not is_cosine and most * most <= SMALLEST_SQUARE:
            raise ValueError(f"every row of {name} has a length below 1e-140; rescale it")
        return least, most

    def _median_distance(self) -> float:
        sample = self.rows.take(cupy().asarray(median_sample(self.n)))
        squares = distance_entries(sample, widened(sample), 1.0, 0.0).get()
        if self.n and not squares.any():
            first = widened(sample[:1])
            parts = [
                distance_entries(rows, first, 1.0, 0.0).get() for _, rows in self.rows.blocks()
            ]
            squares = np.concatenate(parts)
        return median_distance(squares)


class GpuMatrixKernel(GpuKernel):
    """A dense matrix. As on the host, only the diagonal is checked at once."""

    def __init__(self, rows: GpuRows, ridge: float) -> None:
        cp = cupy()
        require_square(rows.shape, rows.name)
        self.rows, self.name, self.precision = rows, rows.name, rows.precision
        diagonal = cp.empty(rows.shape[0])
        for start, block in rows.blocks():
            diagonal[start : start + len(block)] = widened(block.diagonal(start))
        self._set_up(cp.asarray(check_diagonal(diagonal.get(), self.name, self.precision)), ridge)

    def anchors(self, items: Any) -> Any:
        return items

    def gpu_entries(self, rows: Any, items: Any, anchors: Any) -> Any:
        return widened(rows[:, anchors])

    def gpu_block(self, items: Any, others: Any) -> Any:
        if self.rows.held is None:
            return super().gpu_block(items, others)
        return widened(self.rows.held[items[:, None], others[None, :]])

    def gpu_product(self, vectors: Any) -> Any:
        product = cupy().empty(vectors.shape)
        for start, rows in self.rows.blocks(0 if self.rows.dtype == np.float64 else 8 * self.n):
            product[start : start + len(rows)] = widened(rows) @ vectors
        return product

    def check_for(self, picks: NDArray[np.int64]) -> None:
        self.check(None if self.n <= CHECKED_WHOLE else picks)

    def check(self, items: NDArray[np.int64] | None = None) -> None:
        """Raise `ValueError` unless these rows fit the diagonal, and mirror their columns."""
        cp, slack = cupy(), entry_slack(self)
        with running_on(self.rows.device):
            roots = cp.asarray(entry_roots(self))
            everyone = cp.arange(self.n) if items is None else cp.asarray(np.sort(items))
            step = max(1, _ENTRIES_PER_CHECK // max(1, self.n))
            for first in range(0, len(everyone), step):
                some = everyone[first : first + step]
                values, mirrors = widened(self.rows.take(some)), cp.empty((len(some), self.n))
                for start, rows in self.rows.blocks():
                    mirrors[:, start : start + len(rows)] = widened(rows[:, some]).T
                size = roots[some][:, None] * roots
                is_good = (abs(values) <= (1 + slack) * size) & (
                    abs(values - mirrors) <= slack * size
                )
                if not bool(is_good.all()):
                    place = divmod(int(is_good.argmin()), self.n)
                    entry = int(some[place[0]]), float(values[place])
                    mirror = place[1], float(mirrors[place])
                    if math.isfinite(entry[1]) and not math.isfinite(mirror[1]):
                        entry, mirror = mirror, entry
                    refuse_entry(self, entry[0], mirror[0], entry[1], mirror[1])


def gpu_kernel(kind: Any, data: Any, *arguments: Any, quality: Any = None, **options: Any) -> Any:
    """Return the GPU's counterpart of `kind(data, ...)`. A model on the host checks the options."""
    name = options.get("name", "L" if issubclass(kind, MatrixKernel) else "X")
    model = kind(np.ones((1, 1)), *arguments, **options)
    length_scale = arguments[0] if arguments else options.get("length_scale")
    return _like(model, data, name, length_scale and float(length_scale), quality)


def on_gpu(kernel: Kernel) -> GpuKernel:
    """Return the same kernel on the GPU."""
    if isinstance(kernel, GpuKernel):
        return kernel
    if isinstance(kernel, MatrixKernel):
        return _like(kernel, kernel.matrix, kernel.name, None, kernel.quality)
    if not isinstance(kernel, FeatureKernel):
        refuse_on_gpu(f"a {type(kernel).__name__}")
    length_scale = kernel.length_scale if isinstance(kernel, DistanceKernel) else None
    return _like(kernel, kernel.X, "X", length_scale, kernel.quality)


def _like(model: Any, data: Any, name: str, length_scale: float | None, quality: Any) -> GpuKernel:
    rows = data if isinstance(data, GpuRows) else GpuRows(data, name)
    with running_on(rows.device):
        kernel = (
            GpuMatrixKernel(rows, model.ridge)
            if isinstance(model, MatrixKernel)
            else GpuFeatureKernel(rows, model, length_scale)
        )
    kernel.quality = None if quality is None else as_weights(quality, "quality", kernel.n)
    return kernel
