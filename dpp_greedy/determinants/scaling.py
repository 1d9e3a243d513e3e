"""Turn the caller's matrix into a well-scaled operator, with what is cheaply known about it."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.determinants.bands import DaskKernel
from dpp_greedy.determinants.budget import Budget
from dpp_greedy.determinants.estimate import indefinite, outside_bounds, singular
from dpp_greedy.determinants.inputs import BlackBox, Source, sparse_matrix
from dpp_greedy.determinants.operators import EPS, LANES, Operator, SparseOperator
from dpp_greedy.determinants.preconditioning import can_precondition
from dpp_greedy.determinants.probes import sign_probes
from dpp_greedy.determinants.products import product_costs, product_with
from submodular.core.checks.arrays import require_finite
from submodular.core.kernels import CallableKernel, Kernel
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.rows import READ_COST, SparseRows, sparse_rows
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.threads import map_ranges

# A diagonal found by probing is noisy, so it is used only if it varies by more than this factor.
_WORTH_SCALING = 100
_MOST_ASYMMETRY = 1e-5


def scaled_operator(
    source: Source,
    name: str,
    bounds: tuple[float, float] | None,
    probed: bool,
    seed: int,
    budget: Budget,
) -> Operator:
    """Scale the diagonal to 1. With `bounds`, which must stay valid, scale by one number.

    `probed` finds the diagonal from products: for a black box, and what shares probes with one.
    """
    if probed:
        diagonal = _probed_diagonal(source, name, seed, budget)
        uniform = bounds is not None or bool(diagonal.max() < _WORTH_SCALING * diagonal.min())
    else:
        assert isinstance(source, Kernel)
        diagonal, uniform = source.diagonal(), bounds is not None
        check_within(bounds, diagonal, name)
    divisor = np.full(source.n, diagonal.mean()) if uniform else diagonal
    scale = 1 / np.sqrt(divisor)

    if sparse_matrix(source) is not None:
        operator = _sparse_operator(source, name, scale, unit_diagonal=not (probed or uniform))
    else:
        operator, product = Operator(name, source.n, *product_costs(source)), product_with(source)
        if uniform:
            operator.product, operator.gain = product, 1 / divisor[0]
        else:
            operator.product = lambda block: scale[:, None] * product(scale[:, None] * block)
        if isinstance(source, BlackBox | CallableKernel):
            _check_symmetry(operator, seed, budget)
        operator.traces = (source.n,)
        operator.definite = isinstance(source, FeatureKernel) and can_precondition(source)
        if isinstance(source, DaskKernel):
            use_dominance(operator, source.spreads, source.precision, not (probed or uniform))
            operator.traces += () if uniform else (source.squares.sum(),)
    if probed:
        operator.traces = ()
    record_scaling(operator, divisor, source.precision, bounds)
    return operator


def record_scaling(
    operator: Operator, divisor: Any, precision: float, bounds: tuple[float, float] | None
) -> None:
    """Note that A was divided by this diagonal, which is constant if there are `bounds`."""
    logs = np.log(divisor)
    operator.offset = float(logs.sum())
    operator.offset_error = 4 * EPS * float(np.abs(logs, out=logs).sum())
    operator.precision, operator.bounds = precision, bounds
    if bounds is not None:  # Widened, since callers round the eigenvalues that they know.
        unit = float(divisor[0])
        operator.low, operator.high = 0.99 * bounds[0] / unit, 1.001 * bounds[1] / unit


def _check_symmetry(operator: Operator, seed: int, budget: Budget) -> None:
    """Compare uᵀBv with vᵀBu. What little they differ by measures the product's rounding."""
    probes = np.random.default_rng([seed, 1]).standard_normal((operator.n, 4))
    image = operator.gain * operator.product(probes)
    budget.matvecs += probes.shape[1]
    require_finite(image, f"a product with {operator.name}")
    forms = np.einsum("ij,ik->jk", probes, image)
    asymmetry = np.abs(forms - forms.T).max() / math.sqrt(np.square(image).sum())
    if asymmetry > _MOST_ASYMMETRY:
        raise ValueError(
            f"{operator.name} is not symmetric: u·Av and v·Au differ by {asymmetry:.1g} of its size"
        )
    if asymmetry > 1e-12:  # The sums above add rounding of their own.
        operator.noise = asymmetry


def check_within(bounds: tuple[float, float] | None, values: Any, name: str) -> None:
    """Refuse `bounds` unless they hold these values, each a mean of the eigenvalues."""
    if bounds and not 0.995 * bounds[0] <= np.min(values) <= np.max(values) <= 1.0005 * bounds[1]:
        raise outside_bounds(name, bounds)


def _probed_diagonal(source: Source, name: str, seed: int, budget: Budget) -> NDArray[np.float64]:
    """Return a positive guess at the diagonal. Any guess leaves the result valid."""
    probes = sign_probes(np.random.default_rng([seed, 0]), source.n, LANES).astype(np.float64)
    probes[:, 0] = 1  # It finds a graph Laplacian out at once.
    image = source @ probes
    budget.matvecs += LANES
    require_finite(image, f"a product with {name}")
    sizes = np.einsum("ij->i", np.abs(image)) / LANES
    if (np.abs(image[:, 0]) <= 4 * source.precision * sizes).all():
        raise singular(name, "its rows sum to 0")
    guess = np.einsum("ij,ij->i", probes, image) / LANES
    if guess.sum() < 0:
        raise indefinite(name)
    return np.where(sizes > 0, np.maximum(guess, sizes / 2), sizes.mean())


def _sparse_operator(source: Any, name: str, scale: Any, unit_diagonal: bool) -> Operator:
    rows, n = sparse_rows(source.matrix), source.n
    operator = SparseOperator(name, rows, scale)
    spreads, squares = np.empty(n), np.empty(n)
    task = partial(_measure_rows, rows, scale, spreads, squares)
    map_ranges(task, n, READ_COST * len(rows.nonzeros))
    operator.traces = n, squares.sum()
    if not unit_diagonal:
        spreads /= scale**2 * source.base_diagonal
    if use_dominance(operator, spreads, source.precision, unit_diagonal):
        slack, rounding = 2 - spreads, 8 * source.precision
        _use_weak_dominance(operator, source.matrix, source.base_diagonal, slack, rounding)
    return operator


def use_dominance(operator: Operator, spreads: Any, precision: float, unit_diagonal: bool) -> bool:
    """Apply Gershgorin's interval for D⁻¹A, given each row's Σ |A_ij| / A_ii.

    Return whether weak dominance might yet give the interval a lower end.
    """
    widest, rounding = float(spreads.max()), 8 * precision
    operator.definite = widest < 2 - 1000 * rounding
    if not unit_diagonal:
        return False
    operator.high = 1.001 * widest
    if operator.definite:
        operator.low = 0.99 * (2 - widest)
    return not operator.definite and widest <= 2 + rounding


def _use_weak_dominance(
    operator: Operator, matrix: Any, diagonal: Any, slack: Any, rounding: float
) -> None:
    """A weakly dominant matrix is definite if each connected part has a strictly dominant row."""
    from scipy.sparse.csgraph import connected_components

    # Links too weak to survive rounding connect nothing.
    links = abs(matrix)
    links.data[links.data <= 1000 * rounding * diagonal[links.indices]] = 0
    links.eliminate_zeros()
    part_of = connected_components(links, connection="strong")[1]
    margins = np.bincount(part_of, slack * diagonal) / np.bincount(part_of, diagonal)
    if margins.min() > 1000 * rounding:
        operator.low = 32 * EPS
        return
    weakest = (part_of == margins.argmin()).astype(np.float64)
    if weakest @ (matrix @ weakest) <= rounding / 8 * (weakest @ diagonal):
        raise singular(operator.name, "the rows of a connected part of it sum to 0")


@jit_in_place
def _measure_rows(
    rows: SparseRows, scale: Any, spreads: Any, squares: Any, start: int, stop: int
) -> None:
    """Sum |A_ij| s_i² and B_ij² over each row."""
    nonzeros, column_of, row_start = rows
    for row in range(start, stop):
        spread = square = 0.0
        for entry in range(np.uint64(row_start[row]), np.uint64(row_start[row + 1])):
            value = nonzeros[entry] * scale[row]
            spread += abs(value)
            square += (value * scale[np.uint64(column_of[entry])]) ** 2
        spreads[row], squares[row] = spread * scale[row], square
