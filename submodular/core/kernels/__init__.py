"""Similarity matrices that are read a block at a time."""

from submodular.core.kernels.base import Kernel
from submodular.core.kernels.features import CosineKernel, LinearKernel, MaternKernel, RBFKernel
from submodular.core.kernels.matrices import CallableKernel, MatrixKernel
from submodular.core.kernels.tanimoto import TanimotoKernel

__all__ = [
    "CallableKernel",
    "CosineKernel",
    "Kernel",
    "LinearKernel",
    "MaternKernel",
    "MatrixKernel",
    "RBFKernel",
    "TanimotoKernel",
]
