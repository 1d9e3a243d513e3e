"""Where `cover` gets its rows: from memory, from one mapped file, or from mapped shards."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.files.sources import RowSource, as_source, default_length_scale, mapped_copy
from submodular.core.checks.arrays import as_matrix
from submodular.core.kernels.entries import Entries
from submodular.core.kernels.features import DistanceKernel, FeatureKernel, kernel_by_name
from submodular.core.native.simd import READS_FLOAT16

Indices = NDArray[np.int64]


class Data:
    """Rows that one kernel holds.

    Attributes
    ----------
    kernel : FeatureKernel
        It gives the similarity's kind and parameters. Its rows are read through `holding`.
    diagonal : (n,) array
        Each row's similarity to itself.
    longest : float
        The largest length of a row.
    """

    def __init__(self, kernel: FeatureKernel) -> None:
        self.kernel, self.shape, self.diagonal = kernel, kernel.X.shape, kernel.base_diagonal
        self.longest = float(kernel.squared_norms.max(initial=0)) ** 0.5

    def holding(self, rows: Indices) -> tuple[FeatureKernel, Indices]:
        """Return a kernel that holds these rows, and their places in it."""
        return self.kernel, rows

    def entries_with(self, items: Indices) -> Callable[[Indices], tuple[Entries, Indices, Indices]]:
        """Return a function of rows that gives entries, and the rows' and items' places there."""
        entries = self.kernel.entries()
        return lambda rows: (entries, rows, items)


class GatheredData(Data):
    """Rows that are gathered from mapped files whenever they are needed."""

    def __init__(self, source: RowSource, like: FeatureKernel, build: Callable[[Any], Any]) -> None:
        self.kernel, self.shape, self._source, self._build = like, source.shape, source, build
        self.diagonal, self.longest = np.empty(source.shape[0]), 0.0
        with closing(source.blocks()) as blocks:
            for first, block in blocks:
                part = Data(build(block))
                self.diagonal[first : first + len(block)] = part.diagonal
                self.longest = max(self.longest, part.longest)

    def holding(self, rows: Indices) -> tuple[FeatureKernel, Indices]:
        return self._build(self._source.take(rows)), np.arange(len(rows))

    def entries_with(self, items: Indices) -> Callable[[Indices], tuple[Entries, Indices, Indices]]:
        held, places = self._source.take(items), np.arange(len(items))

        def entries_for(rows: Indices) -> tuple[Entries, Indices, Indices]:
            kernel = self._build(np.concatenate([held, self._source.take(rows)]))
            return kernel.entries(), np.arange(len(items), kernel.n), places

        return entries_for


def open_data(X: Any, kernel: str, length_scale: float | None, show: bool | None = None) -> Data:
    """Check the rows and the kernel's options."""
    source = as_source(X)
    if source is None:
        return Data(kernel_by_name(as_matrix(X, "X"), kernel, length_scale))
    like = kernel_by_name(np.empty((0, 1)), kernel, length_scale)
    # The search draws some twenty samples, and each would decode nearly every chunk again.
    mapped = source if source.is_mapped else mapped_copy(source, show)
    try:
        if mapped.is_one_array and _is_read_in_place(mapped.dtype):
            return Data(kernel_by_name(mapped.load(), kernel, length_scale))
        if isinstance(like, DistanceKernel) and length_scale is None:
            length_scale = default_length_scale(mapped)
        build = partial(kernel_by_name, kernel=kernel, length_scale=length_scale)
        return GatheredData(mapped, build(np.empty((0, 1))), build)
    except ValueError:
        source.require_finite()  # It knows the row's number and its shard.
        raise


def _is_read_in_place(dtype: np.dtype[Any]) -> bool:
    """Compiled code takes 16 unsigned bits for float16, so a kernel would widen these whole."""
    return dtype != np.uint16 and (dtype != np.float16 or READS_FLOAT16)
