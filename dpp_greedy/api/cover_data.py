"""The rows of `cover` and its relatives: in memory, on a GPU, in files or on a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpp_greedy.files import read_table
from submodular.core.checks.arrays import as_matrix, to_host
from submodular.core.checks.cluster import current_client, is_dask_array
from submodular.core.gpu.rows import GpuRows
from submodular.core.gpu.runtime import running_on, uses_gpu
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.blocks import Indices, Matrix, dense
from submodular.core.kernels.choosing import build_kernel, choose_similarity
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.precomputed import StoredDistances
from submodular.core.kernels.scales import Readable, as_readable, default_length
from submodular.core.kernels.similarities import Similarity
from submodular.facility.solver import is_searchable
from submodular.facility.space import Space
from submodular.objectives.similarities import require_same_columns

_MOST_COPIES = 2**24


class Named(TypedDict):
    """The arguments that ask for a kernel. A default length scale suits k picks."""

    kernel: str
    length_scale: ArrayLike | None
    metric: str
    k: int | None


class Data:
    """A caller's `X`, of which nothing has been read yet.

    Attributes
    ----------
    rows : matrix, Kernel, GpuRows, RowSource or ClusterRows
    is_stored : bool
        Whether the rows are in files or on a cluster.
    """

    def __init__(
        self, X: Any, device: object, show: bool | None, metric: str = "euclidean"
    ) -> None:
        self._show, self.is_kernel = show, isinstance(X, Kernel)
        self._source: Any = None
        X = X if self.is_kernel else read_table(X, metric)
        self.on_gpu = uses_gpu(device, X)
        if self.is_kernel:
            X = X.on_device(device)
        elif is_dask_array(X) and X.ndim == 2 and not self.on_gpu and (client := current_client()):
            from submodular.facility.cluster import ClusterRows

            X = self._source = ClusterRows(X, client)
        else:
            if type(X) is not np.ndarray:
                from dpp_greedy.files.sources import as_source

                self._source = as_source(X)
            X = self._source or (X if self.on_gpu else as_matrix(to_host(X), "X"))
            X = self._for_gpu(X) if self.on_gpu else X
        self.rows, self.shape = X, X.given_shape if self.is_kernel else X.shape
        self.n, self.is_stored = self.shape[0], X is self._source

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Work on the rows' device, and make sure that their files stay as they are."""
        rows = self.rows.data if self.on_gpu and self.is_kernel else self.rows
        with running_on(rows.device) if self.on_gpu else nullcontext():
            yield
        if self._source is not None:
            self._source.require_unchanged()

    def loaded(self) -> Any:
        return self.rows.load() if self.is_stored else self.rows

    def readable(self) -> Readable:
        """Return the rows in a form that samples can be drawn from."""
        return self._mapped() if self.is_stored else as_readable(self.rows)

    def kernel(self, named: Named) -> Kernel:
        """Return the kernel. Stored rows are loaded."""
        with self._naming_bad_rows():
            return build_kernel(self.loaded(), **named, purpose="cover")

    def weighted(self, named: Named, weights: NDArray[np.float64]) -> Named:
        """Fill in a default length scale as for rows that are each repeated by their weight."""
        is_settled = self.is_kernel or named["length_scale"] is not None
        if is_settled or (weights == weights[:1]).all() or str(named["kernel"]) == "precomputed":
            return named
        if not self.has_rows(named["kernel"], named["metric"]):
            with self._naming_bad_rows():
                distances, copies = StoredDistances(self.loaded()), _Copies(weights)

            def squares(items: Indices, others: Indices) -> NDArray[np.float64]:
                rows, columns = copies.rows(items), copies.rows(others)
                return distances.block(rows, columns) ** 2 * (rows[:, None] != columns)

            return {**named, "length_scale": default_length(squares, copies.n, named["k"], "cover")}
        rows = self.readable()
        for each in (
            rows,
            _Repeated(rows, _Copies(weights)),
        ):  # Embeddings stay so under any weights.
            similarity = choose_similarity(each, **named, purpose="cover")
            if similarity.length_scale is None:
                return named
        return {**named, "kernel": similarity.name, "length_scale": similarity.length_scale}

    def has_rows(self, kernel: object, metric: object) -> bool:
        """Say whether the similarities depend only on rows of features, as a `Space` needs."""
        if self.is_kernel:
            return is_searchable(self.rows)
        return "precomputed" not in (str(kernel), str(metric))

    def space(self, named: Named) -> tuple[Space, Similarity]:
        """Return the rows' space, and the similarity for rows in the caller's form.

        Stored rows are checked in one pass, and stay where they are.
        """
        if not self.is_stored:
            kernel = self.kernel(named)
            assert kernel.similarity is not None
            return Space.of(kernel), kernel.similarity
        from dpp_greedy.files.sources.mapped import MOST_COPIED_BYTES

        # A larger file stays behind `take`, which checks that it has not changed.
        rows = self._mapped()
        rows = rows.load() if rows.is_one_array and rows.nbytes <= MOST_COPIED_BYTES else rows
        with self._naming_bad_rows():
            similarity = choose_similarity(rows, **named, purpose="cover")
            space = rows.space(similarity) if hasattr(rows, "client") else Space(rows, similarity)
            space.measure()
        return space, similarity

    def space_of(self, rows: Any, similarity: Similarity, name: str = "targets") -> Space:
        """Return the space of other rows like these, which `as_targets` has taken in."""
        require_same_columns(self.shape, rows.shape, name)
        kernel = FeatureKernel(rows, similarity, name=name)  # It checks them.
        if not (self.is_stored and similarity.prepares):
            return Space.of(kernel)
        # One comparer serves both sides, and prepares stored rows as it reads them.
        space = Space(dense(rows), similarity)
        space.measure()
        return space

    def _mapped(self) -> Any:
        """A search reads scattered rows, and would decode nearly every chunk again and again."""
        from dpp_greedy.files.sources import mapped_copy

        if not self.rows.is_mapped:
            self.rows = mapped_copy(self.rows, self._show)
        return self.rows

    def _for_gpu(self, X: Any) -> GpuRows:
        self.rows, rows = X, GpuRows(X, "X")
        return GpuRows(self._mapped(), "X") if rows.held is None and X is self._source else rows

    @contextmanager
    def _naming_bad_rows(self) -> Iterator[None]:
        try:
            yield
        except ValueError:
            if self._source is not None:
                self._source.require_finite()  # It knows the row's number and its shard.
            raise


class _Copies:
    """`n` copies of the rows: of each, as many as its weight is a multiple of the least."""

    def __init__(self, weights: NDArray[np.float64]) -> None:
        shares = weights / weights.max()
        counts = shares / max(shares[shares > 0].min(), 1 / _MOST_COPIES)
        counts = counts if np.allclose(counts, counts.round()) else shares * _MOST_COPIES
        self._ends = counts.round().astype(np.int64).cumsum()
        self.n = int(self._ends[-1])

    def rows(self, copies: Indices) -> Indices:
        return self._ends.searchsorted(copies, "right")


class _Repeated:
    """Those copies, as rows to draw samples from."""

    def __init__(self, rows: Readable, copies: _Copies) -> None:
        self._rows, self._copies, self.dtype, self.blocks = rows, copies, rows.dtype, rows.blocks
        self.shape = copies.n, rows.shape[1]

    def take(self, items: Indices) -> Matrix:
        rows, places = np.unique(self._copies.rows(items), return_inverse=True)
        return self._rows.take(rows)[places]
