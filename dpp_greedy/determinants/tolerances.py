"""The caller's options, the error bar, and the error that is good enough."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.determinants.bounds import as_bounds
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

    def tolerance(self, value: Any, n: int, scale: Any = 0.0) -> Any:
        """Return the error to reach. The default atol is rtol times `scale`, or 1e-6 per row."""
        atol = self.rtol * np.maximum(scale, 1e-6 * n) if self.atol is None else self.atol
        return np.maximum(atol, self.rtol * np.abs(value))


class Summary(NamedTuple):
    """What the probes so far say. Each array has one entry for each result."""

    value: NDArray[np.float64]
    deviation: NDArray[np.float64]  # Of one probe's sample.
    noise: NDArray[np.float64]
    truncation: NDArray[np.float64]
    rounding: NDArray[np.float64]
    scale: NDArray[np.float64]  # What stands in for a value that cancels to near 0.

    @property
    def error(self) -> NDArray[np.float64]:
        return self.noise + self.truncation + self.rounding


def summarise(samples: Samples, signs: NDArray[np.float64]) -> Summary:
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
        np.abs(signs) @ samples.truncation.mean(axis=1),
        np.abs(signs) @ samples.rounding.mean(axis=1),
        np.maximum(cancelled, 10 * deviation),
    )


def noise_factor(count: int) -> float:
    """Return what turns the standard deviation of `count` samples into a 95% half-width.

    When one eigenvalue dominates, samples are as skewed as χ² with one degree of freedom.
    Student's interval is then too short by a factor near 1 + 9 / count, and stopping when the
    samples happen to agree shortens it further. The factor here allows for both.
    """
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 0.98)) * (1 + 12 / count) / math.sqrt(count)


def probes_needed(deviation: Any, room: Any) -> float:
    """Return about how many probes bring every result's noise within its `room`."""
    if (room <= 0).any():
        return math.inf
    with np.errstate(over="ignore"):
        return float(np.square(2.054 * deviation / room).max()) + 24
