"""What a run knows about each item, and how that ranks the items."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.native.compiling import compiled_methods, inlined, jitable
from submodular.core.native.elementary import log

# Priorities are int64, which unlike floats can be compared in vector registers.
DROPPED = -(2**63) + 1
SUSPECT = 2**63 - 1
# The most picks that `catch_up_run` takes at once: its buffer has this many rows.
RUN_BLOCK = 8

# Gains are rounded to 1.5e-11, so that equal gains tie however they were computed.
_STEPS_PER_NAT = 2.0**36
_SMALLEST_NORMAL = 2.0**-1022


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
        bonus = self.bonus[item] if self.bonus.size else 0.0
        per_cost = self.per_cost[item] if self.per_cost.size else 1.0
        return priority_from(self, residual, variance, bonus, per_cost)

    def place_in_ties(self, item: int) -> int:
        return self.precedence[item] if self.precedence.size else item

    def outranks(self, priority: int, item: int, rival_priority: int, rival: int) -> bool:
        if priority != rival_priority:
            return priority > rival_priority
        return priority != DROPPED and self.place_in_ties(item) < self.place_in_ties(rival)


@inlined
def priority_from(
    scoring: Scoring, residual: float, variance: float, bonus: float, per_cost: float
) -> int:
    """This reads no array and takes no branch, so that a loop over it vectorises."""
    share = max(max(residual, scoring.ridge) * (1 / scoring.unit), _SMALLEST_NORMAL)
    has_baseline = scoring.stops_at_baseline | (scoring.per_cost.size > 0)
    gain = log(share, share - 1) + bonus - (scoring.baseline if has_baseline else 0.0)
    steps = np.rint(gain * _STEPS_PER_NAT)
    size: Any = np.float64(steps * per_cost if steps > 0 else abs(steps)).view(np.int64)
    priority = size if steps > 0 else -size
    is_spanned = (scoring.ridge == 0) & (residual <= scoring.rank_floor * variance)
    priority = DROPPED if is_spanned | (scoring.stops_at_baseline & (steps <= 0)) else priority
    return SUSPECT if residual < -scoring.negative_floor * variance else priority
