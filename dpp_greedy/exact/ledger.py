"""What a run knows about each item, and how that ranks the items."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.compiling import compiled_methods, jitable

# Priorities are int64, which unlike floats can be compared in vector registers.
DROPPED = -(2**63) + 1
SUSPECT = 2**63 - 1

# Gains are rounded to 1.5e-11, so that equal gains tie however they were computed.
_STEPS_PER_NAT = 2.0**36


class Ledger(NamedTuple):
    """An item's residual is its variance given the picks that it has seen.

    Residuals only fall, so an item that is behind keeps a priority that is an upper bound.
    """

    variance: NDArray[np.float64]  # (n,), the diagonal of K + ridge · I
    residual: NDArray[np.float64]  # (n,)
    priority: NDArray[np.int64]  # (n,)
    seen: NDArray[np.int64]  # (n,)
    picks: NDArray[np.int64]  # given items first
    pivots: NDArray[np.float64]  # each pick's residual when it was chosen
    made: NDArray[np.int64]  # (1,), the number of picks so far


@jitable
def new_ledger(variance: NDArray[np.float64], most_picks: int) -> Ledger:
    n = len(variance)
    return Ledger(
        variance,
        np.empty(n),
        np.empty(n, np.int64),
        np.empty(n, np.int64),
        np.empty(most_picks, np.int64),
        np.empty(most_picks),
        np.zeros(1, np.int64),
    )


@compiled_methods
class Scoring(NamedTuple):
    """An item's gain is `bonus + log(residual / unit)`.

    Both terms are normalised to be at most 0, so that rounding does not depend on units.
    """

    bonus: NDArray[np.float64]  # (n,), or empty for 0
    unit: float
    ridge: float  # no true residual is smaller
    rank_floor: float  # without a ridge, a residual below this share of the variance is 0
    negative_floor: float  # one below minus this share suggests an indefinite kernel
    baseline: float  # costs are weighed against the gain above this
    stops_at_baseline: bool
    per_cost: NDArray[np.float64]  # (n,), or empty to ignore costs
    precedence: NDArray[np.int64]  # (n,), the lowest wins a tie; or empty for the index

    def priority_of(self, item: int, residual: float, variance: float) -> int:
        if residual < -self.negative_floor * variance:
            return SUSPECT
        if self.ridge == 0 and residual <= self.rank_floor * variance:
            return DROPPED
        gain = math.log(max(residual, self.ridge) / self.unit)
        if self.bonus.size:
            gain += self.bonus[item]
        steps = np.rint(gain * _STEPS_PER_NAT)
        if self.stops_at_baseline or self.per_cost.size:
            steps = np.rint((gain - self.baseline) * _STEPS_PER_NAT)
            if steps <= 0 and self.stops_at_baseline:
                return DROPPED
            if steps > 0 and self.per_cost.size:
                steps *= self.per_cost[item]
        size: Any = np.float64(abs(steps)).view(np.int64)
        return size if steps > 0 else -size

    def place_in_ties(self, item: int) -> int:
        return self.precedence[item] if self.precedence.size else item

    def outranks(self, priority: int, item: int, rival_priority: int, rival: int) -> bool:
        if priority != rival_priority:
            return priority > rival_priority
        return priority != DROPPED and self.place_in_ties(item) < self.place_in_ties(rival)
