"""Read the caller's matrix, and refuse what plainly is not positive definite."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from dpp_greedy.determinants.bands import DaskKernel
from dpp_greedy.determinants.chebyshev import Block
from dpp_greedy.determinants.estimate import singular
from submodular.core.checks.arrays import as_real_array, is_sparse
from submodular.core.cluster import current_client, is_dask_array
from submodular.core.kernels import Kernel, MatrixKernel
from submodular.core.kernels.features import ProductKernel
from submodular.core.kernels.gpu import GpuFeatureKernel
from submodular.core.kernels.matrices import as_kernel


class BlackBox:
    """A SciPy `LinearOperator`, known only through its products.

    Attributes
    ----------
    may_be_remote : bool
        A Dask client is current, so each product may be a round trip to a matrix that it holds.
    """

    def __init__(self, operator: Any, name: str) -> None:
        from scipy.sparse.linalg import LinearOperator

        dtype = np.dtype(operator.dtype)
        if dtype.kind not in "fiub":
            raise ValueError(f"{name} must hold real numbers, got dtype {dtype}")
        self.name, self.n, self._operator = name, int(operator.shape[0]), operator
        self.precision = float(np.finfo(dtype if dtype.kind == "f" else np.float64).eps)
        self.may_be_remote = current_client() is not None
        # SciPy's fallback would pass (n, 1) columns, which `lambda v: d * v` makes n × n.
        self._takes_blocks = type(operator)._matmat is not LinearOperator._matmat and (
            getattr(operator, "_CustomLinearOperator__matmat_impl", True) is not None
        )

    def __matmul__(self, block: Block) -> Block:
        # It gets copies, since a solver may be set to overwrite its argument.
        with np.errstate(invalid="ignore"):  # Callers raise a clearer error for what is not finite.
            if self._takes_blocks:
                image = self._operator.matmat(block.copy())
            else:
                image = self._by_columns(block)
        image = as_real_array(image, f"a product with {self.name}")
        if image.shape != block.shape:
            raise ValueError(f"{self.name} maps shape {block.shape} to shape {image.shape}")
        return image.astype(np.float64, copy=False)

    def _by_columns(self, block: Block) -> Block:
        # The public method would compute each lazy Dask result in a round trip of its own.
        matvec = self._operator._matvec if self.may_be_remote else self._operator.matvec
        # Copied at once, since an operator may return the same buffer every time.
        images = [v if is_dask_array(v) else np.array(v) for v in map(matvec, block.T.copy())]
        if self.may_be_remote:
            import dask

            images = [np.ravel(image) for image in dask.compute(*images)]
        return np.array(images).T


Source = Kernel | BlackBox


def read_matrix(data: Any, name: str) -> Source:
    """Return a kernel with a positive diagonal, or a black box.

    A sparse kernel comes back with its ridge and qualities folded into its matrix.
    """
    is_operator = is_linear_operator(data)
    if is_dask_array(data) and np.isnan(data.size):
        data = data.copy().compute_chunk_sizes()
    on_dask = is_dask_array(data) and data.size > 0
    if not (is_operator or on_dask or is_sparse(data) or isinstance(data, Kernel)):
        data = as_real_array(data, name)
    check_shape(data.shape, name)
    if is_operator:
        return BlackBox(data, name)
    with saying_indefinite():
        kernel = DaskKernel(data, name) if on_dask else as_kernel(data, name)
        if isinstance(kernel, MatrixKernel) and not is_sparse(kernel.matrix):
            kernel.check()
        check_rank(kernel, name)
        if isinstance(kernel, DaskKernel):
            kernel.check()
    if sparse_matrix(kernel) is not None and (kernel.ridge or kernel.quality is not None):
        return _folded(kernel, name)
    return kernel


def is_linear_operator(data: Any) -> bool:
    linalg = sys.modules.get("scipy.sparse.linalg")
    return linalg is not None and isinstance(data, linalg.LinearOperator)


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"{name} must be a square matrix, got shape {tuple(shape)}")


def check_rank(kernel: Kernel, name: str) -> None:
    """Refuse a kernel whose diagonal, or whose lack of features, makes it singular."""
    if kernel.n and not (diagonal := kernel.diagonal()).all():
        raise singular(name, f"its diagonal is 0 in row {diagonal.argmin()}")
    if not kernel.ridge and (d := feature_count(kernel)) is not None and d < kernel.n:
        raise singular(name, f"it has {kernel.n} items but only {d} features")


def feature_count(source: Any) -> int | None:
    """Return the number of features of a linear or cosine kernel, and None for anything else."""
    if isinstance(source, GpuFeatureKernel) and source.nu is None:
        return source.rows.shape[1]
    return source.X.shape[1] if isinstance(source, ProductKernel) else None


def sparse_matrix(source: Source) -> Any:
    """Return the CSR array behind a source, or None."""
    return source.matrix if isinstance(source, MatrixKernel) and is_sparse(source.matrix) else None


def _folded(kernel: Kernel, name: str) -> MatrixKernel:
    from scipy.sparse import diags_array, eye_array

    matrix = sparse_matrix(kernel) + kernel.ridge * eye_array(kernel.n)
    if kernel.quality is not None:
        matrix = diags_array(kernel.quality) @ matrix @ diags_array(kernel.quality)
    folded = MatrixKernel(matrix, name=name)
    folded.precision = kernel.precision
    return folded


@contextlib.contextmanager
def saying_indefinite() -> Iterator[None]:
    """The kernels' checks speak of semidefinite matrices, which would not do here either."""
    try:
        yield
    except ValueError as error:
        said, meant = "not positive semidefinite", "indefinite or negative, not positive definite"
        if said not in str(error):
            raise
        raise ValueError(str(error).replace(said, meant)) from None
