"""LEGACY: deleted once nothing imports it."""

from submodular.core.kernels.features import _legacy

GpuKernel = _legacy(lambda kernel: kernel.is_cuda)
