"""Similarity matrices that are read a block at a time."""

from typing import TYPE_CHECKING

from submodular.core.exports import lazy_exports
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.features import CosineKernel, LinearKernel, MaternKernel, RBFKernel

if TYPE_CHECKING:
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
__getattr__, __dir__ = lazy_exports()
