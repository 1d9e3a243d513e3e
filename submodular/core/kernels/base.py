"""What every kernel offers."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.core.checks.arguments import as_number
from submodular.core.checks.arrays import as_real_array, as_weights, is_on_gpu, largest, smallest
from submodular.core.kernels.entries import Entries
from submodular.core.kernels.pairs import pair_buffer
from submodular.core.memory import require_memory
from submodular.core.native.compiling import jit
from submodular.core.native.threads import map_ranges

_BLOCK_ROWS, _BLOCK_COLUMNS = 32, 256
_ENTRIES_PER_PRODUCT = 2**22


class Kernel(ABC):
    """A positive semidefinite matrix L_ij = q_i q_j (K_ij + ridge · [i = j]), never formed whole.

    A kernel reads the caller's data in place, so that data must not change while it is in use.

    Attributes
    ----------
    n : int
        The number of items.
    quality : (n,) array or None
        The weights q. None means 1.
    ridge : float
        What is added to K's diagonal.
    base_diagonal : (n,) array
        The diagonal of K.
    is_cuda : bool
        Whether the entries are worked out on a GPU.
    entry_cost : float
        Roughly how many multiply-adds one entry takes.
    precision : float
        The relative rounding error in K's entries.
    """

    is_cuda = False
    entry_cost = 16.0
    precision = float(np.finfo(np.float64).eps)

    def __init__(
        self, base_diagonal: NDArray[np.float64], quality: ArrayLike | None, ridge: float
    ) -> None:
        self.n = len(base_diagonal)
        self.base_diagonal = base_diagonal
        self.quality = None if quality is None else as_weights(quality, "quality", self.n)
        self.ridge = as_number(ridge, "ridge", minimum=0)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, self.n

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n} items>"

    @abstractmethod
    def entries(self) -> Entries:
        """Return K in the form that compiled code reads."""

    def check_for(self, picks: NDArray[np.int64]) -> None:  # noqa: B027
        """Check the supplied entries that a selection of `picks` rests on, if there are any."""

    def unweighted(self) -> Self:
        """Return K + ridge · I: this kernel without its qualities."""
        plain = object.__new__(type(self))
        vars(plain).update(vars(self), quality=None)
        return plain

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
        block = self._base_block(rows, columns)
        _finish_block(block, rows, columns, self.base_diagonal, self.ridge)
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
        columns = weights * columns
        return (weights * (self._base_product(columns) + self.ridge * columns)).reshape(
            vectors.shape
        )

    def _base_block(self, rows: NDArray[np.int64], columns: NDArray[np.int64]) -> NDArray[Any]:
        entries = self.entries()
        block = np.empty((len(rows), len(columns)))
        map_ranges(
            lambda start, stop: _fill(entries, rows, columns, start, stop, block),
            len(columns),
            block.size * self.entry_cost,
        )
        return block

    def _base_product(self, vectors: NDArray[np.float64]) -> NDArray[np.float64]:
        everything = np.arange(self.n)
        product = np.empty(vectors.shape)
        step = max(1, _ENTRIES_PER_PRODUCT // max(1, self.n))
        for start in range(0, self.n, step):
            rows = everything[start : start + step]
            product[rows] = self._base_block(rows, everything) @ vectors
        return product

    def _positions(self, indices: ArrayLike | None, name: str) -> NDArray[np.int64]:
        if indices is None:
            return np.arange(self.n)
        positions = np.asarray(indices)
        if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
            raise TypeError(f"{name} must be a 1-D list of integer indices")
        if positions.size and not (smallest(positions) >= 0 and largest(positions) < self.n):
            raise ValueError(f"{name} holds an index that is out of range for {self.n} items")
        return positions.astype(np.int64)


class DataKernel(Kernel):
    """A kernel on an array. Given one that is on a GPU, the class returns its counterpart there."""

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        data = arguments[0] if arguments else options.pop("X", options.pop("matrix", None))
        if type(data) is np.ndarray or not is_on_gpu(data):
            return object.__new__(cls)
        from submodular.core.kernels.gpu import gpu_kernel

        return gpu_kernel(cls, data, *arguments[1:], **options)


@jit
def _fill(entries: Entries, rows: Any, columns: Any, start: int, stop: int, block: Any) -> None:
    buffer = pair_buffer(_BLOCK_ROWS, _BLOCK_COLUMNS)
    for left in range(start, stop, _BLOCK_COLUMNS):
        items = columns[left : min(left + _BLOCK_COLUMNS, stop)]
        for top in range(0, len(rows), _BLOCK_ROWS):
            others = rows[top : top + _BLOCK_ROWS]
            entries.fill_block(items, others, buffer)
            for j in range(len(others)):
                target = block[top + j, left:]
                for i in range(len(items)):
                    target[i] = buffer[j, i]


@jit
def _finish_block(block: Any, rows: Any, columns: Any, diagonal: Any, ridge: float) -> None:
    for j in range(len(rows)):
        row, target = rows[j], block[j]
        value = diagonal[row] + ridge  # Read outside the loop, which can then vectorise.
        for i in range(len(columns)):
            if columns[i] == row:
                target[i] = value
