"""From a block's Jacobi matrices to one sample of log det B for each probe."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.determinants.recurrences import Jacobi, Recurrence
from submodular.core.native.compiling import jit

# The trapezoid rule for log x = ∫ (t / (1 + t) − t / (x + t)) d log t is then exact in float64.
_SPACING, _TAIL = 0.5, 36.0
_SKETCH_NODES = 8
_DOUBT = 1e-4


class Samples(NamedTuple):
    """One entry for each probe, scaled so that the mean of `values` estimates log det A."""

    values: NDArray[np.float64]
    truncation: NDArray[np.float64]  # A proven bound on each value's error from stopping early.
    rounding: NDArray[np.float64]
    magnitude: NDArray[np.float64]  # Roughly Σ |log λ|.


def integrate(recurrence: Recurrence, random: bool) -> Samples:
    """Bracket vᵀ log(B) v for each probe, and take the middle.

    The derivatives of log alternate in sign, so Gauss's rule is too high, and Radau's with a
    node below the spectrum is too low.
    `random` says that the probes are independent, and may be corrected by known traces.
    """
    operator, jacobi = recurrence.operator, recurrence.jacobi()
    upper, gap, inverse = _rules(jacobi, operator.low, operator.high)
    if np.isnan(gap).any():
        raise operator.outside_interval()
    truncation = gap / 2
    if operator.bounds is not None:  # Eigenvalues below them may not have shown themselves yet.
        truncation = _rules(jacobi, _DOUBT * operator.low, operator.high)[1] - gap / 2
    weight = 1 + jacobi.padding
    values = weight * (upper - gap / 2) - jacobi.padding * jacobi.padding_log
    # Rounding moves B by about noise · ‖B‖, and log det B by tr B⁻¹ times that.
    norm = (jacobi.diagonal + 2 * np.sqrt(jacobi.couplings)).max()
    rounding = recurrence.noise * (2 * norm * inverse + 2 * recurrence.steps + 128)

    nodes, weights = _sketch(jacobi)
    if random and operator.traces:
        known = np.array(operator.traces) / operator.n
        values -= _known_part(nodes, weights, recurrence.powers()[: len(known)].T - known)
    magnitude = (weights * np.abs(np.log(nodes) + operator.offset / operator.n)).sum(axis=1)
    return Samples(
        operator.n * values + operator.offset,
        operator.n * weight * np.maximum(truncation, 0),
        operator.n * rounding + operator.offset_error,
        operator.n * magnitude,
    )


def _rules(jacobi: Jacobi, low: float, high: float) -> tuple[Any, Any, Any]:
    shifts = np.exp(np.arange(math.log(low) - _TAIL, math.log(high) + _TAIL, _SPACING))
    return _bracket(jacobi.diagonal, jacobi.couplings, (float(low), float(high)), shifts)


def _sketch(jacobi: Jacobi) -> tuple[Any, Any]:
    """Return the nodes and weights of a short Gauss rule for each probe."""
    count, size = jacobi.diagonal[:, :_SKETCH_NODES].shape
    matrices, at = np.zeros((count, size, size)), np.arange(size)
    matrices[:, at, at] = jacobi.diagonal[:, :size]
    matrices[:, at[1:], at[:-1]] = np.sqrt(jacobi.couplings[:, : size - 1])
    nodes, vectors = np.linalg.eigh(matrices)
    return np.maximum(nodes, 1e-300), vectors[:, 0] ** 2


def _known_part(nodes: Any, weights: Any, surprises: Any) -> NDArray[np.float64]:
    """Return the part of each probe's noise that its surprises in tr B and tr B² explain.

    A low-degree polynomial follows log closely over most of a spectrum, and its trace is known.
    Each probe's polynomial is fitted to the other probes, so the correction has mean 0.
    """
    terms = surprises.shape[1] + 1
    basis = (nodes[:, :, None] - 1) ** np.arange(terms)
    grams = np.einsum("pk,pki,pkj->pij", weights, basis, basis)
    targets = np.einsum("pk,pki,pk->pi", weights, basis, np.log(nodes))
    grams, targets = grams.sum(axis=0) - grams, targets.sum(axis=0) - targets
    grams = grams * (1 + 1e-10 * np.eye(terms)) + 1e-6 * np.eye(terms)
    slopes = np.linalg.solve(grams, targets[:, :, None])[:, 1:, 0]
    if terms == 3:
        slopes[:, 0] -= 2 * slopes[:, 1]  # (x − 1)² = x² − 2x + 1
    return (slopes * surprises).sum(axis=1)


@jit
def _bracket(diagonals: Any, couplings: Any, interval: Any, shifts: Any) -> tuple[Any, Any, Any]:
    """Return Gauss's rule for log, its excess over Radau's, and Gauss's rule for 1 / x.

    Each rule for 1 / (x + t) is a continued fraction, so no eigenvalues are needed. The excess
    is NaN where a Ritz value lies outside `interval`.
    """
    (count, steps), (low, high) = diagonals.shape, interval
    upper, gap, inverse = np.zeros(count), np.zeros(count), np.zeros(count)
    for probe in range(count):
        totals, carried = np.zeros(len(shifts)), np.zeros(len(shifts))
        residuals, carried_at_low, carried_at_high = np.ones(len(shifts)), 0.0, 0.0
        for step in range(steps):
            diagonal, coupling = diagonals[probe, step], couplings[probe, step]
            if not low + carried_at_low < diagonal < high - carried_at_high:
                gap[probe] = np.nan
            carried_at_low = coupling / (diagonal - low - carried_at_low)
            carried_at_high = coupling / (high - diagonal - carried_at_high)
            for i in range(len(shifts)):
                reciprocal = 1 / (diagonal + shifts[i] - carried[i])
                term = residuals[i] * reciprocal
                totals[i] += term
                carried[i] = coupling * reciprocal
                residuals[i] = term * carried[i] if term > 1e-200 else 0.0  # No slow subnormals.
            if coupling == 0:
                break
        for i in range(len(shifts)):
            shift = shifts[i]
            upper[probe] += _SPACING * (shift / (1 + shift) - shift * totals[i])
            pivot = low + shift + max(carried_at_low - carried[i], 0.0)
            gap[probe] += _SPACING * shift * residuals[i] / pivot
        inverse[probe] = totals[0]
    return upper, gap, inverse
