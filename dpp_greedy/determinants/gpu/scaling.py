"""Scale a matrix on the GPU to a unit diagonal, and find what is cheaply known about it."""

import math
from typing import Any

from dpp_greedy.determinants.estimate import singular
from dpp_greedy.determinants.gpu.inputs import GpuSource
from dpp_greedy.determinants.gpu.operators import GpuOperator, GpuSparseOperator
from dpp_greedy.determinants.gpu.sparse import GpuSparse
from dpp_greedy.determinants.operators import EPS, Operator
from dpp_greedy.determinants.preconditioning import can_precondition
from dpp_greedy.determinants.products import product_costs
from dpp_greedy.determinants.scaling import check_within, record_scaling, use_dominance
from submodular.core.gpu.runtime import cupy
from submodular.core.kernels.gpu import GpuFeatureKernel, GpuKernel


def scaled_on_gpu(source: GpuSource, name: str, bounds: tuple[float, float] | None) -> Operator:
    """Like `scaled_operator`."""
    cp = cupy()
    divisor = (
        source.gpu_diagonal if isinstance(source, GpuSparse) else cp.asarray(source.diagonal())
    )
    if bounds is not None:
        check_within(bounds, [float(divisor.min()), float(divisor.max())], name)
        divisor = cp.full(source.n, float(divisor.mean()))
    scale = 1 / cp.sqrt(divisor)
    if isinstance(source, GpuSparse):
        operator = _sparse_operator(source, name, scale, unit_diagonal=bounds is None)
    else:
        operator = _kernel_operator(source, name, scale)
    record_scaling(operator, divisor, source.precision, bounds)
    return operator


def _kernel_operator(kernel: GpuKernel, name: str, scale: Any) -> Operator:
    weights = (scale if kernel.quality is None else scale * cupy().asarray(kernel.quality))[:, None]

    def product(block: Any) -> Any:
        block = weights * block
        return weights * (kernel.gpu_product(block) + kernel.ridge * block)

    operator = GpuOperator(name, kernel.n, *product_costs(kernel))
    operator.product, operator.traces = product, (kernel.n,)
    operator.definite = isinstance(kernel, GpuFeatureKernel) and can_precondition(kernel)
    return operator


def _sparse_operator(matrix: GpuSparse, name: str, scale: Any, unit_diagonal: bool) -> Operator:
    """Weak dominance is used only where the matrix is plainly all one connected part."""
    operator, rounding = GpuSparseOperator(name, matrix, scale), 8 * matrix.precision
    spreads, square_trace, is_connected = matrix.survey(scale, 1000 * rounding)
    operator.traces = matrix.n, square_trace
    if use_dominance(operator, spreads, matrix.precision, unit_diagonal):
        trace = float(matrix.gpu_diagonal.sum())
        margin = float(((2 - spreads) * matrix.gpu_diagonal).sum()) / trace
        if is_connected and margin > 1000 * rounding:
            operator.low = 32 * EPS
        elif float(matrix.values.sum()) <= rounding / 8 * trace < math.inf:
            raise singular(name, "its rows sum to 0")
    return operator
