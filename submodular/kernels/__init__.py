"""Similarity matrices that are read a block at a time."""

from submodular.kernels.base import Kernel
from submodular.kernels.features import CosineKernel, LinearKernel, MaternKernel, RBFKernel
from submodular.kernels.matrices import CallableKernel, MatrixKernel

__all__ = [
    "CallableKernel",
    "CosineKernel",
    "Kernel",
    "LinearKernel",
    "MaternKernel",
    "MatrixKernel",
    "RBFKernel",
]
