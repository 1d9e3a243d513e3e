"""From a block's Jacobi matrices to one sample of log det B for each probe and shift."""

import math
from typing import NamedTuple

import numpy as np

from dpp_greedy.determinants.operators import Floats
from dpp_greedy.determinants.recurrences import Jacobi, Recurrence
from submodular.core.native.compiling import jit_in_place

# The trapezoid rule for log x = ∫ (t / (1 + t) − t / (x + t)) d log t is then exact in float64.
_SPACING, _TAIL = 0.5, 36.0
_SKETCH_NODES = 8
_DOUBT = 1e-4


class Samples(NamedTuple):
    """A row for each log det and a column for each probe. A row of `values` has it as its mean."""

    values: Floats
    truncation: Floats  # A proven bound on each value's error from stopping early.
    rounding: Floats
    magnitude: Floats  # Roughly Σ |log λ|.


def integrate(recurrence: Recurrence, random: bool) -> Samples:
    """Bracket vᵀ log(B) v for each probe, and take the likeliest value within the bracket.

    The derivatives of log alternate in sign, so Gauss's rule is too high, and Radau's with a
    node below the spectrum is too low.
    `random` says that the probes are independent, and may be corrected by known traces.
    """
    operator, jacobi = recurrence.operator, recurrence.jacobi()
    low, high, shifts = operator.low, operator.high, operator.shifts[:, None]
    upper, gap, excess, inverse = _rules(jacobi, low, high, operator.shifts)
    if np.isnan(gap).any():
        raise operator.outside_interval()
    if operator.bounds is not None:  # Eigenvalues below them may not have shown themselves yet.
        gap = _rules(jacobi, _DOUBT * low, high, operator.shifts)[1]
    weight = 1 + jacobi.padding
    padding_log = 2 * np.log((np.sqrt(low + shifts) + np.sqrt(high + shifts)) / 2)
    values = weight * (upper - excess) - jacobi.padding * padding_log
    # Rounding moves B by about noise · ‖B‖, and log det B by tr B⁻¹ times that.
    norm = (jacobi.diagonal + 2 * np.sqrt(jacobi.couplings)).max()
    rounding = recurrence.noise * (2 * norm * inverse + 2 * recurrence.steps + 128)

    nodes, weights = _sketch(jacobi)
    logs = np.log(nodes + shifts[:, None])
    if random and operator.traces:
        known = np.array(operator.traces) / operator.n
        values -= _known_part(nodes, weights, logs, recurrence.powers()[: len(known)].T - known)
    return Samples(
        operator.n * values + operator.offset,
        operator.n * weight * np.maximum(excess, gap - excess),
        operator.n * rounding + operator.offset_error,
        operator.n * (weights * np.abs(logs + operator.offset / operator.n)).sum(axis=2),
    )


def _rules(jacobi: Jacobi, low: float, high: float, shifts: Floats) -> Floats:
    rules = np.zeros((len(shifts), 4, len(jacobi.diagonal)))
    for shift, out in zip(shifts.tolist(), rules, strict=True):
        ends = float(low + shift), float(high + shift)
        logs = np.arange(math.log(ends[0]) - _TAIL, math.log(ends[1] + 1) + _TAIL, _SPACING)
        scratch = np.empty((3, len(logs)))
        _bracket(jacobi.diagonal + shift, jacobi.couplings, ends, np.exp(logs), scratch, out)
    return rules.swapaxes(0, 1)


def _sketch(jacobi: Jacobi) -> tuple[Floats, Floats]:
    """Return the nodes and weights of a short Gauss rule for each probe."""
    count, size = jacobi.diagonal[:, :_SKETCH_NODES].shape
    matrices, at = np.zeros((count, size, size)), np.arange(size)
    matrices[:, at, at] = jacobi.diagonal[:, :size]
    matrices[:, at[1:], at[:-1]] = np.sqrt(jacobi.couplings[:, : size - 1])
    nodes, vectors = np.linalg.eigh(matrices)
    return np.maximum(nodes, 1e-300), vectors[:, 0] ** 2


def _known_part(nodes: Floats, weights: Floats, logs: Floats, surprises: Floats) -> Floats:
    """Return the part of each probe's noise that its surprises in tr B and tr B² explain.

    A low-degree polynomial follows log closely over most of a spectrum, and its trace is known.
    Each probe's polynomial is fitted to the other probes, so the correction has mean 0.
    """
    terms = surprises.shape[1] + 1
    basis = (nodes[:, :, None] - 1) ** np.arange(terms)
    grams = np.einsum("pk,pki,pkj->pij", weights, basis, basis)
    targets = np.einsum("pk,pki,spk->pis", weights, basis, logs)
    grams, targets = grams.sum(axis=0) - grams, targets.sum(axis=0) - targets
    grams = grams * (1 + 1e-10 * np.eye(terms)) + 1e-6 * np.eye(terms)
    slopes = np.linalg.solve(grams, targets)[:, 1:]
    if terms == 3:
        slopes[:, 0] -= 2 * slopes[:, 1]  # (x − 1)² = x² − 2x + 1
    return np.einsum("pis,pi->sp", slopes, surprises)


@jit_in_place
def _bracket(
    diagonals: Floats,
    couplings: Floats,
    interval: tuple[float, float],
    poles: Floats,
    scratch: Floats,
    out: Floats,
) -> None:
    """Add to `out` Gauss's rule for log, its excess over Radau's and over the likeliest value,
    and Gauss's rule for 1 / x. The first excess is NaN if a Ritz value leaves `interval`.

    Each rule for 1 / (x + t) is a continued fraction, so no eigenvalues are needed. The rules
    differ in its next pivot. The likeliest goes on for ever with the fraction's last terms.
    """
    (low, high), totals, carried, residuals = interval, scratch[0], scratch[1], scratch[2]
    for probe in range(len(diagonals)):
        for i in range(len(poles)):
            totals[i], carried[i], residuals[i] = 0.0, 0.0, 1.0
        carried_at_low = carried_at_high = last = 0.0
        for step in range(diagonals.shape[1]):
            diagonal, coupling = diagonals[probe, step], couplings[probe, step]
            if not low + carried_at_low < diagonal < high - carried_at_high:
                out[1, probe] = np.nan
            carried_at_low = coupling / (diagonal - low - carried_at_low)
            carried_at_high = coupling / (high - diagonal - carried_at_high)
            last = diagonal - carried[0]
            for i in range(len(poles)):
                reciprocal = 1 / (diagonal + poles[i] - carried[i])
                term = residuals[i] * reciprocal
                totals[i] += term
                carried[i] = coupling * reciprocal
                residuals[i] = term * carried[i] if term > 1e-200 else 0.0  # No slow subnormals.
            if coupling == 0:
                break
        last = max(last, carried[0])  # Otherwise the tail would put weight at 0.
        for i in range(len(poles)):
            pole = poles[i]
            centre = last + carried[0] + pole
            likeliest = (centre + math.sqrt(abs(centre * centre - 4 * last * carried[0]))) / 2
            pivot = low + pole + max(carried_at_low - carried[i], 0.0)
            out[0, probe] += _SPACING * (pole / (1 + pole) - pole * totals[i])
            out[1, probe] += _SPACING * pole * residuals[i] / pivot
            out[2, probe] += _SPACING * pole * residuals[i] / max(likeliest - carried[i], pivot)
        out[3, probe] = totals[0]
