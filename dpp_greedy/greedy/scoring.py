"""From an item's residual to its priority: an integer that ranks it, and that only ever falls."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS
from submodular.core.native.compiling import compiled_methods, inlined
from submodular.core.native.elementary import log

# Priorities are int64, which unlike floats can be compared in vector registers.
DROPPED = -(2**63) + 1
SUSPECT = 2**63 - 1  # The residual is so far below 0 that the kernel may be indefinite.
# A residual below this share of the variance is rounding, even if the data came from float32.
RANK_FLOOR = 1e-13

# Gains are rounded to steps of 1.5e-11, so that equal gains tie however they were computed.
STEPS_PER_NAT = 2.0**36
# An item is untouched while it keeps this share of its variance, which rounds to all of it.
UNTOUCHED = 1 - 0.5 / STEPS_PER_NAT
_SMALLEST_NORMAL = 2.0**-1022


@compiled_methods
class Scoring(NamedTuple):
    """An item's gain is `bonus + log(residual / unit)`, or `bonus + residual / unit` if linear.

    The largest bonus is 0, so that rounding does not depend on their offset.
    """

    bonus: NDArray[np.float64] = NO_FLOATS  # (n,), or empty for 0
    unit: float = 1.0
    ridge: float = 0.0  # no true residual is smaller
    rank_floor: float = -1.0  # without a ridge, an item is dropped at this share of its variance
    negative_floor: float = np.inf  # one below minus this share is a suspect
    baseline: float = 0.0  # costs are weighed against the gain above this
    stops_at_baseline: bool = False
    per_cost: NDArray[np.float64] = NO_FLOATS  # (n,), or empty to ignore costs
    precedence: NDArray[np.int64] = NO_INTEGERS  # (n,), the lowest wins a tie; or empty for index
    is_linear: bool = False
    tie_scale: float = 0.0  # 1 / length scale², if ties of untouched items go to the farthest

    def priority_of(self, item: int, residual: float, variance: float) -> int:
        """An untouched item counts as infinitely far from the picks, which gives a bound."""
        bonus = self.bonus[item] if self.bonus.size else 0.0
        per_cost = self.per_cost[item] if self.per_cost.size else 1.0
        is_lifted = self.tie_scale > 0 and residual >= UNTOUCHED * variance
        lift = tie_lift(np.inf) if is_lifted else 0.0
        return priority_from(self, residual, variance, bonus, per_cost, lift)

    def place_in_ties(self, item: int) -> int:
        return self.precedence[item] if self.precedence.size else item

    def outranks(self, priority: int, item: int, other_priority: int, other: int) -> bool:
        if priority != other_priority:
            return priority > other_priority
        return priority != DROPPED and self.place_in_ties(item) < self.place_in_ties(other)


@inlined
def priority_from(
    scoring: Scoring, residual: float, variance: float, bonus: float, per_cost: float, lift: float
) -> int:
    """This reads no array and takes no branch, so that a loop over it vectorises."""
    share = max(max(residual, scoring.ridge) * (1 / scoring.unit), _SMALLEST_NORMAL)
    has_baseline = scoring.stops_at_baseline | (scoring.per_cost.size > 0)
    worth = share if scoring.is_linear else log(share, share - 1)
    steps = np.rint((worth + bonus - (scoring.baseline if has_baseline else 0.0)) * STEPS_PER_NAT)
    lifted = steps + lift
    size = np.float64(lifted * per_cost if lifted > 0 else abs(lifted)).view(np.int64)
    priority = size if lifted > 0 else -size
    is_spanned = (scoring.ridge == 0) & (residual <= scoring.rank_floor * variance)
    is_dropped = is_spanned | (scoring.stops_at_baseline & (steps <= 0))
    is_suspect = residual < -scoring.negative_floor * variance
    return SUSPECT if is_suspect else DROPPED if is_dropped else priority  # type: ignore[return-value]


@inlined
def tie_lift(squared_lengths: float) -> float:
    """Return the steps that an untouched item gains for being so far from its nearest pick.

    That is at most 87 steps, or 1.3e-9, and is rounded so that equal distances still tie.
    """
    spread = 1 + min(squared_lengths, 1e300)
    return np.rint(log(spread, spread - 1) * (STEPS_PER_NAT / 8)) / STEPS_PER_NAT


def lowered(priority: int, nats: float) -> int:
    """Return the priority of a gain so much lower. A priority holds the bits of a gain's size."""
    if priority in (DROPPED, SUSPECT):
        return priority
    steps = math.copysign(np.int64(abs(priority)).view(np.float64), priority) - nats * STEPS_PER_NAT
    size = int(np.float64(min(abs(steps), 1e300)).view(np.int64))
    return size if steps > 0 else -size
