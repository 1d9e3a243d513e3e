"""The functions of distance behind the radial kernels, by name."""

from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from submodular.core.native.compiling import compiled_methods
from submodular.core.native.elementary import decay

T = TypeVar("T")


class Profile(Protocol):
    """A `NamedTuple` under `compiled_methods`, whose function falls from 1 at distance 0.

    Numba needs it to have at least one field.
    """

    def of_square(self, square: T) -> T:
        """Return the similarity at a squared distance, which is in length scales.

        One body serves a number in compiled code, and an array of NumPy or CuPy.
        """


@compiled_methods
class Exponential(NamedTuple):
    """The Gaussian and Matérn functions. They share a class so that they share compiled code."""

    is_gaussian: bool
    rate: float
    linear: float = 0.0
    quadratic: float = 0.0

    def of_square(self, square):  # type: ignore[no-untyped-def]
        if self.is_gaussian:
            return decay(self.rate * square)
        r = np.minimum(np.sqrt(self.rate * square), 1e3)
        return (1 + r * (self.linear + r * self.quadratic)) * decay(r)


PROFILES: dict[str, Profile] = {
    "rbf": Exponential(True, 0.5),
    "matern12": Exponential(False, 1.0),
    "matern32": Exponential(False, 3.0, 1.0),
    "matern52": Exponential(False, 5.0, 1.0, 1 / 3),
}
