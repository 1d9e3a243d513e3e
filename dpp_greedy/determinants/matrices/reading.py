"""Turn the caller's data into a `Matrix`, and refuse what plainly is not positive definite."""

import numpy as np

from dpp_greedy.determinants.estimate import saying_indefinite
from dpp_greedy.determinants.matrices.base import Matrix, precision_of
from dpp_greedy.determinants.matrices.black_box import BlackBox
from dpp_greedy.determinants.matrices.dask_array import DaskMatrix
from dpp_greedy.determinants.matrices.dense import DenseMatrix
from dpp_greedy.determinants.matrices.gpu_sparse import GpuSparseMatrix
from dpp_greedy.determinants.matrices.sparse import SparseMatrix
from submodular.core.checks.arrays import as_real_array, is_on_gpu, is_sparse, to_host
from submodular.core.checks.cluster import is_dask_array
from submodular.core.checks.loaded import if_loaded
from submodular.core.gpu.runtime import refuse_on_gpu, running_on
from submodular.core.kernels import Kernel, MatrixKernel
from submodular.core.kernels.blocks import Array


def read_matrix(data: Array, name: str, on_gpu: bool, shift: float = 0.0) -> Matrix:
    """Return `data` + shift · I. With `on_gpu`, data on the host goes to the current GPU."""
    is_cupyx = type(data).__module__.startswith("cupyx")
    if on_gpu and (is_linear_operator(data) or (is_cupyx and not hasattr(data, "tocsr"))):
        refuse_on_gpu(f"a LinearOperator as {name}")
    if on_gpu and is_dask_array(data):
        refuse_on_gpu(f"a Dask array as {name}")
    is_kernel = isinstance(data, Kernel)
    if is_kernel and is_on_gpu(data) and not on_gpu:
        raise ValueError(f"{name} was built on a GPU; for device='cpu', build it from host data")
    if not on_gpu or (shift and not is_kernel):
        data = to_host(data)
    if is_dask_array(data) and np.isnan(data.size):
        data = data.copy().compute_chunk_sizes()
    on_dask = is_dask_array(data) and data.size > 0
    if not (is_kernel or is_sparse(data) or is_on_gpu(data) or on_dask or is_linear_operator(data)):
        data = as_real_array(data, name)
    if len(data.shape) != 2 or data.shape[0] != data.shape[1]:
        raise ValueError(f"{name} must be a square matrix, got shape {tuple(data.shape)}")

    if is_linear_operator(data):
        return BlackBox(data, name, shift)
    if is_cupyx and is_on_gpu(data):
        return _from_cupyx(data, name)
    with saying_indefinite():
        if on_dask:
            return DaskMatrix(data, name, shift)
        kernel = data if is_kernel else _as_kernel(data, name, shift)
    if shift and is_kernel:
        kernel = kernel.reweighted(ridge=kernel.ridge + shift)
    if kernel.matrix is None or not kernel.is_sparse:
        return DenseMatrix(kernel.on_device("cuda") if on_gpu else kernel, name)
    matrix = SparseMatrix(kernel, name)
    return GpuSparseMatrix(matrix.csr, name, matrix.precision) if on_gpu else matrix


def as_shiftable(data: Array, least: float) -> Array:
    """Return what `read_matrix` can shift: a kernel's ridge is under its qualities, and not < 0."""
    if not isinstance(data, Kernel) or (data.quality is None and data.ridge + least >= 0):
        return data
    from scipy.sparse.linalg import LinearOperator

    data.check()
    return LinearOperator(data.shape, data.__matmul__, matmat=data.__matmul__, dtype=float)


def is_linear_operator(data: object) -> bool:
    return isinstance(data, if_loaded("scipy.sparse.linalg", "LinearOperator"))


def _as_kernel(array: Array, name: str, shift: float) -> Kernel:
    if not shift:
        return MatrixKernel(array, name=name)
    precision = precision_of(array.dtype, name)
    if is_sparse(array):
        from scipy.sparse import eye_array

        array = array + shift * eye_array(array.shape[0])
    else:
        array = array.astype(np.float64, order="C")
        array.flat[:: len(array) + 1] += shift
    kernel = MatrixKernel(array, name=name)
    kernel.precision = precision
    return kernel


def _from_cupyx(data: Array, name: str) -> Matrix:
    precision = precision_of(data.dtype, name)
    with running_on(data.data.device):
        csr = data.tocsr()
        if not csr.has_canonical_format:
            csr = csr.copy()
            csr.sum_duplicates()
        matrix = GpuSparseMatrix(csr, name, precision)
        if not matrix.is_sound(csr):
            read_matrix(csr, name, on_gpu=False)  # The host finds the fault again, and names it.
    return matrix
