"""What every kernel offers. Solvers read these attributes, and never test a kernel's class."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from submodular.core.checks.arguments import as_number
from submodular.core.checks.arrays import as_real_array, as_weights, largest, smallest, to_host
from submodular.core.gpu.runtime import cupy, refuse_on_gpu, running_on, uses_gpu
from submodular.core.kernels.blocks import Array, Indices, Matrix, StoredRows
from submodular.core.kernels.entries import Entries, fill_entries
from submodular.core.kernels.profiles import Profile
from submodular.core.kernels.rows import Rows
from submodular.core.kernels.similarities import Settings, Similarity
from submodular.core.memory import require_memory
from submodular.core.native.engine import either

_ENTRIES_PER_TILE = 2**22


class Kernel(ABC):
    """A positive semidefinite matrix L_ij = q_i q_j (K_ij + ridge · [i = j]), never formed whole.

    A kernel reads the caller's data in place, so that data must not change while it is in use.
    `block`, `diagonal` and `@` give L, on the host. The other methods serve solvers: they give K,
    take and return arrays of `xp`, and must be called within `on_its_device`.

    Attributes
    ----------
    n : int
        The number of items.
    quality : (n,) array or None
        The weights q. None means 1.
    ridge : float
        What is added to K's diagonal.
    base_diagonal, device_diagonal : (n,) arrays
        The diagonal of K, on the host and in `xp`.
    name : str
        What errors call the data.
    entry_cost : float
        Roughly how many multiply-adds one entry takes.
    precision : float
        The relative rounding error in K's entries.
    is_cuda : bool
        Whether the entries are worked out on a GPU.
    is_supplied : bool
        Whether the caller supplied the entries, which may then be indefinite: see `check`.
    is_normalised : bool
        Whether K's diagonal is 1, zero rows apart, whatever the data's units.
    reads_by_row : bool
        Whether entries come only from `row`, whole rows at a time. There are then no `entries`
        and no `data`.
    data : HostRows or GpuRows
        `X` or `matrix`, to be read in blocks.
    is_sparse : bool
        Whether that data is a CSR array.
    matrix : array or None
        K itself, if it is stored.
    X : array or None
        The items' features, if K is computed from them. Equal rows are then repeats.
    similarity : Similarity or None
        How K is computed from `X`.
    feature_count : int or None
        The width of F, if K = F Fᵀ for the rows F that `points` gives.
    profile : Profile or None
        The function of the distance between rows, if K is one.
    rows : Rows
        `X` as compiled code reads it.
    squared_norms, row_scale : (n,) arrays of `xp`
        The squared length of each row of `X`, and what the similarity derives from that.
    fits_float32 : bool
        Whether all those lengths are well inside float32's range, or 0.
    """

    name = "L"
    entry_cost = 16.0
    precision = float(np.finfo(np.float64).eps)
    is_cuda = is_normalised = reads_by_row = is_sparse = fits_float32 = False
    is_supplied = True
    data: StoredRows
    matrix: Matrix = None
    X: Matrix = None
    similarity: Similarity | None = None
    feature_count: int | None = None
    profile: Profile | None = None
    squared_norms: Array
    row_scale: Array

    def __init__(self, diagonal: Array, quality: ArrayLike | None, ridge: float) -> None:
        self.n, self.device_diagonal = len(diagonal), diagonal
        is_unit = self.is_cuda and bool((diagonal == 1).all())  # Then it need not travel.
        self.base_diagonal: NDArray[np.float64] = (
            np.broadcast_to(1.0, self.n) if is_unit else to_host(diagonal)
        )
        self._weigh(quality, ridge)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n} items>"

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, self.n

    @property
    def given_shape(self) -> tuple[int, ...]:
        """The shape of the caller's data. Once prepared, as `X`, rows may have another width."""
        return self.shape

    def diagonal(self) -> NDArray[np.float64]:
        """Return the diagonal of L."""
        diagonal = self.base_diagonal + self.ridge
        return diagonal if self.quality is None else diagonal * self.quality**2

    def block(
        self, rows: ArrayLike | None = None, columns: ArrayLike | None = None
    ) -> NDArray[np.float64]:
        """Return `L[np.ix_(rows, columns)]` as a new array. None means every item."""
        rows, columns = self._positions(rows, "rows"), self._positions(columns, "columns")
        size = len(rows) * len(columns)
        require_memory(8 * size, f"a {len(rows):,} × {len(columns):,} block", "ask for fewer rows")
        with self.on_its_device():
            block = to_host(self.base_block(self.xp.asarray(rows), self.xp.asarray(columns)))
        if smallest(rows) <= largest(columns) and smallest(columns) <= largest(rows):
            own = np.flatnonzero(rows[:, None] == columns)
            block.flat[own] = self.base_diagonal[rows[own // max(1, len(columns))]] + self.ridge
        if self.quality is not None:
            block *= self.quality[rows, None]
            block *= self.quality[columns]
        return block

    def __matmul__(self, vectors: ArrayLike) -> NDArray[np.float64]:
        """Return L times an (n,) or (n, m) array, in O(n · m) memory."""
        vectors = as_real_array(vectors, "vectors").astype(np.float64, copy=False)
        if vectors.ndim not in (1, 2) or len(vectors) != self.n:
            raise ValueError(f"vectors must have {self.n} rows, got shape {vectors.shape}")
        columns = vectors[:, None] if vectors.ndim == 1 else vectors
        weights = 1.0 if self.quality is None else self.quality[:, None]
        columns = np.multiply(weights, columns, order="C")
        with self.on_its_device():
            product = to_host(self.base_product(self.xp.asarray(columns)))
        return (weights * (product + self.ridge * columns)).reshape(vectors.shape)

    @property
    def rank_floor(self) -> float:
        """The relative rounding that the entries leave in a residual."""
        if self.precision > 1e-4:  # Float16 is a storage format: each entry was rounded just once.
            return self.precision
        return 32 * self.precision  # A Gram matrix sums many products.

    @property
    def settings(self) -> Settings:
        """The arguments of `select` and `cover` that name this kernel."""
        return Settings(kernel="precomputed", length_scale=None, metric="euclidean")

    @property
    def distances(self) -> "tuple[Kernel, float] | None":
        """If K falls with a distance, the kernel to read that from, and the length scale.

        Rows give squared distances, so for them the length scale is squared too.
        """
        return None

    def reweighted(self, quality: ArrayLike | None = None, ridge: float = 0.0) -> Self:
        """Return the same K with these qualities and this ridge."""
        twin = copy.copy(self)
        twin._weigh(quality, ridge)
        return twin

    def unweighted(self) -> Self:
        """Return K + ridge · I: this kernel without its qualities."""
        return self.reweighted(ridge=self.ridge)

    def check(self, items: Indices | None = None) -> None:  # noqa: B027
        """Raise `ValueError` unless these items' supplied rows, or all, could be a kernel's."""

    def check_for(self, picks: Indices) -> None:  # noqa: B027
        """Check the stored entries that a selection of `picks` rests on, if there are any."""

    # Where it lives.

    @property
    def xp(self) -> ModuleType:
        """NumPy or CuPy."""
        return cupy() if self.is_cuda else np

    def on_its_device(self) -> AbstractContextManager[None]:
        return running_on(self.data.device) if self.is_cuda else nullcontext()

    def on_device(self, device: object) -> "Kernel":
        """Return this kernel where a call with this `device` argument runs."""
        if uses_gpu(device, self) == self.is_cuda:
            return self
        return self.get() if self.is_cuda else self._on_gpu()

    def get(self) -> NoReturn:
        """What `to_host` calls."""
        raise ValueError("this kernel lives on a GPU; for device='cpu', build it from host data")

    def _on_gpu(self) -> "Kernel":
        refuse_on_gpu(f"a {type(self).__name__}")

    # Its entries, for compiled code.

    @abstractmethod
    def entries(self) -> Entries:
        """Return K in the form that compiled code reads."""

    @property
    def rows(self) -> Rows:
        return self.data.compiled

    # Its entries, on arrays. These methods compile nothing.

    def anchors(self, items: Array, dtype: DTypeLike = np.float64) -> Array:
        """Return what `against` needs to know of these items. Products are taken in `dtype`."""
        raise NotImplementedError

    def against(self, rows: Matrix, items: Array | slice, anchors: Array) -> Array:
        """Return K[items, anchors], given those items' `rows` of `data`."""
        raise NotImplementedError

    def points(self, rows: Matrix, items: Array | slice, dtype: DTypeLike = np.float64) -> Matrix:
        """Return these items' `rows` of `X`, as points. It may be no copy."""
        raise NotImplementedError

    def feature_blocks(self) -> Iterator[tuple[slice, Matrix]]:
        """Yield (span, its `points`) for all the items."""
        for start, rows in self.data.blocks(16 * (0 if self.is_sparse else self.data.shape[1])):
            span = slice(start, start + rows.shape[0])
            yield span, self.points(rows, span)

    def _array_block(self, items: Array, others: Array) -> Array:
        return self.against(self.data.take(items), items, self.anchors(others))

    # Its entries, from whichever of those two is at hand.

    def row(self, item: int) -> NDArray[np.float64]:
        """Return one row of K, for a kernel on the host."""
        return self.base_block(np.array([item]), np.arange(self.n))[0]

    def base_block(self, items: Array, others: Array) -> Array:
        """Return K[items, others] as a new float64 array."""
        if self.is_cuda:
            return self._array_block(items, others)
        return either(
            lambda: fill_entries(self.entries(), items, others, self.entry_cost),
            lambda: self._array_block(items, others),
            len(items) * len(others) * (100 + self.entry_cost) / 2e10,
        )

    def base_tiles(self, items: Array, others: Array) -> Iterator[tuple[slice, Array]]:
        """Yield (span, K[items, others[span]]), in pieces of bounded size."""
        entries = _ENTRIES_PER_TILE * (4 if self.is_cuda else 1)
        step = max(1, entries // (len(items) + int(self.entry_cost)))
        for first in range(0, len(others), step):
            span = slice(first, first + step)
            yield span, self.base_block(items, others[span])

    def base_product(self, vectors: Array) -> Array:
        """Return K times an (n, m) float64 array."""
        everyone, product = self.xp.arange(self.n), self.xp.empty(vectors.shape)
        if self.is_cuda:  # The rows may stream, so they are read once.
            anchors = self.anchors(everyone)
            for start, rows in self.data.blocks(32 * self.n):
                span = slice(start, start + len(rows))
                product[span] = self.against(rows, span, anchors) @ vectors
            return product
        step = max(1, _ENTRIES_PER_TILE // max(1, self.n))
        for start in range(0, self.n, step):
            items = everyone[start : start + step]
            product[items] = self.base_block(items, everyone) @ vectors
        return product

    def _weigh(self, quality: ArrayLike | None, ridge: float) -> None:
        self.quality = None if quality is None else as_weights(quality, "quality", self.n)
        self.ridge = as_number(ridge, "ridge", minimum=0)

    def _positions(self, indices: ArrayLike | None, name: str) -> Indices:
        if indices is None:
            return np.arange(self.n)
        positions = np.asarray(indices)
        if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
            raise TypeError(f"{name} must be a 1-D list of integer indices")
        if positions.size and not (smallest(positions) >= 0 and largest(positions) < self.n):
            raise ValueError(f"{name} holds an index that is out of range for {self.n} items")
        return positions.astype(np.int64)
