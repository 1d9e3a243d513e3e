"""Proven bounds on the bias and variance of the Chebyshev estimator (Han et al., 2017).

Each takes `bounds`, an interval (low, high) around the spectrum. The paper's δ is
low / (low + high), and its matrices are ours divided by low + high.
"""

import math

from submodular.core.checks.arguments import as_count, as_number, as_positive


def as_bounds(bounds: tuple[float, float], shift: float = 0.0) -> tuple[float, float]:
    """Return the interval moved by `shift`, which must leave 0 < low ≤ high."""
    try:
        low, high = bounds
    except (TypeError, ValueError):
        raise TypeError(f"bounds must be a pair (low, high), got {bounds!r}") from None
    moved = f" + {shift:g}" if shift else ""
    low = as_positive(as_number(low, "bounds[0]") + shift, f"bounds[0]{moved}")
    high = as_positive(as_number(high, "bounds[1]") + shift, f"bounds[1]{moved}")
    if low > high:
        raise ValueError(f"bounds must be (low, high) with low <= high, got {bounds!r}")
    return low, high


def chebyshev_error_bound(bounds: tuple[float, float], degree: int) -> float:
    """Bound |p(λ) − log λ| on `bounds`, where p is the Chebyshev interpolant of that degree.

    The estimator's bias is at most n times this: 4 / ((degree + 1) ρ^degree (ρ − 1)), with
    ρ = (√high + √low) / (√high − √low).

    Examples
    --------
    >>> f"{chebyshev_error_bound((0.1, 0.9), 15):.1e}"
    '7.6e-06'
    """
    low, high = as_bounds(bounds)
    degree = as_count(degree, "degree")
    root = math.sqrt(low) / math.sqrt(high)
    return 2 * (1 - root) / root * ((1 - root) / (1 + root)) ** degree / (degree + 1)


def difference_variance_bound(distance: float, bounds: tuple[float, float], n_probes: int) -> float:
    """Bound the variance of an estimate of log det A − log det B made with shared sign probes.

    `distance` is ‖A − B‖_F, and both spectra lie within `bounds`. The bound is
    2 · distance² / (n_probes · low²) at every degree, and is always below `han_variance_bound`.

    Examples
    --------
    >>> difference_variance_bound(0.5, (0.25, 0.75), 20)
    0.4
    """
    low, _ = as_bounds(bounds)
    distance = as_number(distance, "distance", minimum=0)
    return 2 * (distance / low) ** 2 / as_count(n_probes, "n_probes", minimum=1)


def han_variance_bound(distance: float, bounds: tuple[float, float], n_probes: int) -> float:
    """Bound the same variance as `difference_variance_bound`, by Han et al.'s Theorem 2.

    That is 32 M² ρ² (ρ + 1)² ‖A − B‖_F² / (n_probes (ρ − 1)⁶ (1 − 2δ)²), with M = 5 log(2/δ)
    and ρ = 1 + 2 / (√(2/δ − 1) − 1).

    Examples
    --------
    >>> round(han_variance_bound(0.5, (0.25, 0.75), 20))
    2724
    """
    low, high = as_bounds(bounds)
    distance = as_number(distance, "distance", minimum=0)
    n_probes = as_count(n_probes, "n_probes", minimum=1)
    if low == high:
        return math.inf
    return 8 * (coefficient_sum_bound(bounds) * distance / (high - low)) ** 2 / n_probes


def coefficient_sum_bound(bounds: tuple[float, float]) -> float:
    """Bound Σ k² |c_k| over the interpolant's coefficients by 2 M ρ (ρ + 1) / (ρ − 1)³: Lemma 4."""
    delta = bounds[0] / (bounds[0] + bounds[1])
    excess = 2 / (math.sqrt(2 / delta - 1) - 1)
    return 10 * math.log(2 / delta) * (1 + excess) * (2 + excess) / excess**3
