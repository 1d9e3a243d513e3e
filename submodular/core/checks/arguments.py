"""Checks on scalar arguments. Each error names the argument and what arrived."""

import math
import numbers
from collections.abc import Collection
from typing import TypeAlias

import numpy as np

Seed: TypeAlias = "int | np.random.Generator | None"  # Quoted, since np.random is slow to import.


def as_count(value: object, name: str, *, minimum: int = 0) -> int:
    """Return a whole number of at least `minimum`. Floats and booleans are refused."""
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} must be an integer, got {value!r}")
        value = int(value)
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")
    return value


def as_size(k: object, n: int) -> int | None:
    """Return `k` as a count. A float between 0 and 1 is a share of `n` rows, and at least one."""
    if k is None:
        return None
    if isinstance(k, numbers.Real) and not isinstance(k, numbers.Integral):
        if not 0 < float(k) < 1:
            raise TypeError(
                f"k must be an integer, or a share of the rows between 0 and 1, got {k!r}"
            )
        return max(1, math.floor(float(k) * n + 0.5))
    return as_count(k, "k")


def as_number(
    value: object, name: str, *, minimum: float = -math.inf, maximum: float = math.inf
) -> float:
    """Return a finite float within the closed interval."""
    if type(value) is not float:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a real number, got {value!r}")
        value = float(value)
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}")
    if not minimum <= value <= maximum:
        allowed = (
            f"at least {minimum:g}" if maximum == math.inf else f"in [{minimum:g}, {maximum:g}]"
        )
        raise ValueError(f"{name} must be {allowed}, got {value}")
    return value


def as_positive(value: object, name: str) -> float:
    """Return a finite float above 0."""
    number = as_number(value, name)
    if number <= 0:
        raise ValueError(f"{name} must be positive, got {number}")
    return number


def as_flag(value: object, name: str) -> bool:
    """Return a boolean. Other values are refused, since `"no"` would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def as_choice(value: object, name: str, choices: Collection[str]) -> str:
    """Return one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def as_generator(rng: Seed) -> "np.random.Generator":
    """Return the generator for a seed, for None, or for a generator."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"rng must be None, a non-negative integer or a numpy.random.Generator, got {rng!r}"
        ) from None
