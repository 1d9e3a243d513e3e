"""Turn a matrix into a well-scaled operator, with what is cheaply known about it."""

import math

import numpy as np

from dpp_greedy.determinants.budget import Budget
from dpp_greedy.determinants.estimate import indefinite, outside_bounds, singular
from dpp_greedy.determinants.matrices.base import Matrix
from dpp_greedy.determinants.operators import EPS, LANES, Floats, Operator
from dpp_greedy.determinants.probes import sign_probes
from submodular.core.checks.arrays import require_finite
from submodular.core.kernels.blocks import Array

# A diagonal found by probing is noisy, so it is used only as far as its spread exceeds this factor.
_WORTH_SCALING = 30
_MOST_ASYMMETRY = 1e-5


def scaled_operator(
    matrix: Matrix, bounds: tuple[float, float] | None, probed: bool, seed: int, budget: Budget
) -> Operator:
    """Scale the diagonal to 1. Where `bounds` or shifts must stay valid, scale by one number.

    `probed` finds the diagonal from products: for a black box, and what shares probes with one.
    """
    divisor = diagonal = _probed_diagonal(matrix, seed, budget) if probed else matrix.diagonal
    if not probed:
        check_within(bounds, diagonal, matrix.name)
    if bounds is not None or matrix.shifts.any():
        divisor = matrix.xp.full(matrix.n, float(diagonal.mean()))
    scale, unit = 1 / np.sqrt(divisor), float(divisor[0])
    operator = matrix.new_operator(scale)
    operator.traces, operator.shifts = (matrix.n,), matrix.shifts / unit
    operator.precision, operator.bounds = matrix.precision, bounds
    is_unit = divisor is matrix.diagonal or matrix.diagonal is None
    matrix.survey(operator, scale, None if is_unit else matrix.diagonal / divisor)
    if probed:
        operator.traces = ()
    if matrix.is_opaque:
        _check_symmetry(operator, seed, budget)
    logs = np.log(divisor)
    operator.offset = float(logs.sum())
    operator.offset_error = 4 * EPS * float(np.abs(logs, out=logs).sum())
    if bounds is not None:  # Widened, since callers round the eigenvalues that they know.
        operator.low, operator.high = 0.99 * bounds[0] / unit, 1.001 * bounds[1] / unit
    return operator


def check_within(bounds: tuple[float, float] | None, values: Array, name: str) -> None:
    """Refuse `bounds` unless they hold these values, each a mean of the eigenvalues."""
    if bounds and not 0.995 * bounds[0] <= values.min() <= values.max() <= 1.0005 * bounds[1]:
        raise outside_bounds(name, bounds)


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


def _probed_diagonal(matrix: Matrix, seed: int, budget: Budget) -> Floats:
    """Return a positive guess at the diagonal. Any guess leaves the result valid."""
    probes = sign_probes(np.random.default_rng([seed, 0]), matrix.n, LANES).astype(np.float64)
    probes[:, 0] = 1  # It finds a graph Laplacian out at once.
    image = matrix.product(probes)
    budget.matvecs += LANES
    require_finite(image, f"a product with {matrix.name}")
    sizes = np.einsum("ij->i", np.abs(image)) / LANES
    if (np.abs(image[:, 0]) <= 4 * matrix.precision * sizes).all():
        raise singular(matrix.name, "its rows sum to 0")
    guess = np.einsum("ij,ij->i", probes, image) / LANES
    if guess.sum() < 0:
        raise indefinite(matrix.name)
    guess = np.where(sizes > 0, np.maximum(guess, sizes / 2), sizes.mean())
    # By degrees, or the result would jump where the spread passes that factor.
    power = np.clip(math.log10(guess.max() / guess.min() / _WORTH_SCALING), 0, 1)
    return guess.mean() * (guess / guess.mean()) ** power
