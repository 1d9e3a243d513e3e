"""What `logdet` returns and raises."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A log-determinant with its error bar. `float(estimate)` gives the value.

    Attributes
    ----------
    value : float
        In nats.
    error : float
        The half-width of a 95% interval: sampling noise plus bounds on truncation and rounding.
    method : str
        What ran: "exact", "chebyshev" or "lanczos".
    matvecs : int
        How many matrix-vector products the whole call made.
    """

    value: float
    error: float
    method: str
    matvecs: int

    def __float__(self) -> float:
        return self.value


class NotConvergedError(RuntimeError):
    """The tolerance is out of reach. `estimate` is the best result, with a true error bar."""

    def __init__(self, message: str, estimate: Estimate) -> None:
        super().__init__(message)
        self.estimate = estimate

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.estimate)


def singular(name: str, evidence: str | None = None) -> ValueError:
    if evidence is None:
        return ValueError(
            f"{name} is singular to within rounding: an eigenvalue cannot be told from 0; "
            "add a ridge or a larger one, or use float64 if its dtype is narrower"
        )
    return ValueError(f"{name} is singular: {evidence}, so its log det is -inf; add a ridge")


def indefinite(name: str) -> ValueError:
    return ValueError(
        f"{name} is indefinite or negative: it has an eigenvalue below 0, "
        "and logdet needs a positive definite matrix"
    )


def outside_bounds(name: str, bounds: tuple[float, float]) -> ValueError:
    return ValueError(
        f"the spectrum of {name} leaves the interval bounds={bounds}; "
        "widen it, or omit bounds to have it found"
    )


@contextlib.contextmanager
def saying_indefinite() -> Iterator[None]:
    """The kernels' checks speak of semidefinite matrices, which would not do here either."""
    try:
        yield
    except ValueError as error:
        said, meant = "not positive semidefinite", "indefinite or negative, not positive definite"
        if said not in str(error):
            raise
        raise ValueError(str(error).replace(said, meant)) from None
