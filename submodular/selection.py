"""The result of every selection."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray


class StopReason(StrEnum):
    """Why a selection ended. Each member equals its lower-case name."""

    SIZE = "size"
    """It holds the k items that were asked for."""
    RANK = "rank"
    """Every remaining item lies in the span of the picks, to within rounding."""
    NO_GAIN = "no_gain"
    """No remaining item would raise the value."""
    EXHAUSTED = "exhausted"
    """No eligible item is left."""
    BUDGET = "budget"
    """No remaining item fits the budget."""


@dataclass(frozen=True, eq=False)
class Selection:
    """Chosen items, in pick order.

    Attributes
    ----------
    indices : (k,) int64 array
        Positions in the caller's data.
    gains : (k,) float64 array
        Each pick's marginal gain, on a log scale for a DPP.
    value : float
        The objective's value; with `given`, its increase.
    stop_reason : StopReason
        Why no more items were chosen.
    upper_bound : float or None
        With `certify=True`, a proven bound on the best possible value.
    """

    indices: NDArray[np.int64]
    gains: NDArray[np.float64]
    value: float
    stop_reason: StopReason
    upper_bound: float | None = None

    def __len__(self) -> int:
        return len(self.indices)
