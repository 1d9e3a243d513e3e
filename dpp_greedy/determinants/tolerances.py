"""The caller's options, the error bar, and the error that is good enough."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpp_greedy.determinants.bounds import as_bounds
from dpp_greedy.determinants.operators import Floats
from dpp_greedy.determinants.quadrature import Samples
from submodular.core.checks.arguments import as_choice, as_count, as_number

METHODS = ("auto", "exact", "chebyshev", "lanczos")
_MOST_DEGREE = 20_000


@dataclass(frozen=True)
class Options:
    """The keywords of `logdet`, checked when they are put together."""

    method: str
    rtol: float
    atol: float | None
    n_probes: int | None
    degree: int | None
    bounds: tuple[float, float] | None
    max_matvecs: int | None

    def __post_init__(self) -> None:
        as_choice(self.method, "method", METHODS)
        as_number(self.rtol, "rtol", minimum=0)
        if self.atol is not None:
            as_number(self.atol, "atol", minimum=0)
        for name in "n_probes", "degree", "max_matvecs", "bounds":
            if (value := getattr(self, name)) is None:
                continue
            checked = as_bounds(value) if name == "bounds" else as_count(value, name, minimum=1)
            object.__setattr__(self, name, checked)
            if self.method == "exact":
                raise ValueError(f"{name} applies to estimates, not to method='exact'")
        if self.degree is not None and self.degree > _MOST_DEGREE:
            raise ValueError(f"degree must be at most {_MOST_DEGREE:,}, got {self.degree:,}")
        if self.fixes_work and self.max_matvecs is not None:
            raise ValueError("n_probes and degree fix the work, so max_matvecs cannot be given too")

    @property
    def fixes_work(self) -> bool:
        return self.n_probes is not None and self.degree is not None

    def tolerance(self, value: Floats | float, n: int, scale: Floats | float = 0.0) -> Floats:
        """Return the error to reach. The default atol is rtol times `scale`, or 1e-6 per row."""
        atol = self.rtol * np.maximum(scale, 1e-6 * n) if self.atol is None else self.atol
        return np.maximum(atol, self.rtol * np.abs(value))

    def negligible(self, n: int, of_a_difference: bool) -> float:
        """Return an error so small that it may come and go without upsetting an optimiser."""
        least = float(self.tolerance(0.0, n)) / 2
        return least if of_a_difference else max(least, 10 * self.rtol)


class Summary(NamedTuple):
    """What the probes so far say. Each array has one entry for each result."""

    value: Floats
    deviation: Floats  # Of one probe's sample.
    noise: Floats
    truncation: Floats
    rounding: Floats
    scale: Floats  # What stands in for a value that cancels to near 0.

    @property
    def error(self) -> Floats:
        return self.noise + self.truncation + self.rounding


def summarise(samples: Samples, signs: Floats) -> Summary:
    """Combine (matrices, probes) samples into the results `signs @ log det`."""
    values, count = signs @ samples.values, samples.values.shape[1]
    value = values.mean(axis=1)
    deviation = values.std(axis=1, ddof=min(1, count - 1))
    single = np.abs(signs).sum(axis=1) == 1
    cancelled = single * (signs @ samples.magnitude.mean(axis=1) - np.abs(value))
    return Summary(
        value,
        deviation,
        deviation * noise_factor(count) if count > 1 else np.full(len(value), np.inf),
        np.abs(signs) @ mean_truncation(samples),
        np.abs(signs) @ samples.rounding.mean(axis=1),
        np.maximum(cancelled, 10 * deviation),
    )


def mean_truncation(samples: Samples) -> Floats:
    """Bound the bias. The probes' own bounds are a sample too, and may have come out small."""
    count = samples.truncation.shape[1]
    doubt = samples.truncation.std(axis=1) * noise_factor(count) if count > 1 else 0.0
    return samples.truncation.mean(axis=1) + doubt


@functools.lru_cache(64)
def noise_factor(count: int) -> float:
    """Return what turns the standard deviation of `count` samples into a 95% half-width.

    When one eigenvalue dominates, samples are as skewed as χ² with one degree of freedom.
    Student's interval is then too short by a factor near 1 + 9 / count, and stopping when the
    samples happen to agree shortens it further. The factor here allows for both.
    """
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 0.98)) * (1 + 12 / count) / math.sqrt(count)


def probes_needed(deviation: Floats, room: Floats) -> float:
    """Return about how many probes bring every result's noise within its `room`."""
    if (room <= 0).any():
        return math.inf
    with np.errstate(over="ignore"):
        return float(np.square(2.054 * deviation / room).max()) + 24
