"""LEGACY: deleted once nothing imports it."""

from typing import Any

from submodular.core.kernels.features import _legacy

GpuKernel = _legacy(lambda kernel: kernel.is_cuda)
GpuFeatureKernel = _legacy(lambda kernel: kernel.is_cuda and kernel.X is not None)
GpuMatrixKernel = _legacy(lambda kernel: kernel.is_cuda and kernel.matrix is not None)


def on_gpu(kernel: Any) -> Any:
    return kernel.on_device("cuda")
