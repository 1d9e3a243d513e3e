"""Bring the caller's matrix to the GPU, or check it where it already is."""

from typing import Any

import numpy as np

from dpp_greedy.determinants.gpu.sparse import GpuSparse
from dpp_greedy.determinants.inputs import (
    check_rank,
    check_shape,
    is_linear_operator,
    read_matrix,
    saying_indefinite,
    sparse_matrix,
)
from submodular.core.checks.arrays import is_on_gpu
from submodular.core.cluster import is_dask_array
from submodular.core.gpu.runtime import refuse_on_gpu, running_on
from submodular.core.kernels import Kernel
from submodular.core.kernels.gpu import GpuKernel, GpuMatrixKernel, on_gpu
from submodular.core.kernels.matrices import as_kernel

GpuSource = GpuKernel | GpuSparse


def read_on_gpu(data: Any, name: str) -> GpuSource:
    """Like `read_matrix`. Data on the host is checked there, and goes to the current device."""
    is_from_cupyx = type(data).__module__.startswith("cupyx")
    if is_linear_operator(data) or (is_from_cupyx and not hasattr(data, "tocsr")):
        refuse_on_gpu(f"a LinearOperator as {name}")
    if is_dask_array(data):
        refuse_on_gpu(f"a Dask array as {name}")
    if not is_on_gpu(data):
        source = read_matrix(data, name)
        assert isinstance(source, Kernel)
        matrix = sparse_matrix(source)
        return on_gpu(source) if matrix is None else GpuSparse(matrix, source.precision)
    check_shape(data.shape, name)
    if is_from_cupyx:
        return _read_sparse(data, name)
    with saying_indefinite():
        kernel = on_gpu(as_kernel(data, name))
        if isinstance(kernel, GpuMatrixKernel):
            kernel.check()
    check_rank(kernel, name)
    return kernel


def device_of(source: GpuSource) -> Any:
    return source.device if isinstance(source, GpuSparse) else source.rows.device


def _read_sparse(data: Any, name: str) -> GpuSparse:
    if data.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, got dtype {data.dtype}")
    precision = float(np.finfo(data.dtype if data.dtype.kind == "f" else np.float64).eps)
    with running_on(data.data.device):
        matrix = data.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        source = GpuSparse(matrix, precision)
        if not source.is_sound():
            read_matrix(matrix.get(), name)  # The host finds the fault again, and names it.
    return source
