"""Every item's bound, and the few items whose residuals are kept exact.

A routine that finds the kernel to be unsound returns the item that shows it, and otherwise
`SOUND`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.approximate.factor import Factor
from dpp_greedy.greedy.scoring import DROPPED, Scoring
from submodular.core.constraints import Allowance
from submodular.core.native.compiling import jit_in_place, jitable_in_place

SOUND = -1


class Standings(NamedTuple):
    variance: NDArray[np.float64]  # (n,), the diagonal of K + ridge · I
    residual: NDArray[np.float64]  # (n,), exact in the reserve and an upper bound elsewhere
    priority: NDArray[np.int64]  # (n,), DROPPED while an item is in the reserve


class Reserve(NamedTuple):
    members: NDArray[np.int64]  # (slots,)
    priority: NDArray[np.int64]  # (slots,), DROPPED in a vacant slot
    coordinates: NDArray[np.float64]  # (slots, capacity), the members' rows of the Cholesky factor


@jit_in_place
def tighten(standings: Standings, scoring: Scoring, items: Any, bounds: Any) -> None:
    """Give each item its new bound, if that is lower."""
    for place, item in enumerate(items):
        if bounds[place] < standings.residual[item]:
            standings.residual[item] = bounds[place]
            standings.priority[item] = _priority(standings, scoring, item)


@jit_in_place
def admit(
    standings: Standings,
    reserve: Reserve,
    scoring: Scoring,
    factor: Factor,
    items: Any,
    coordinates: Any,
    residuals: Any,
) -> int:
    """Record true residuals, and let each item displace a weaker member of the reserve."""
    slot = _extreme_slot(reserve, scoring, False)
    for place, item in enumerate(items):
        standings.residual[item] = residuals[place]
        if not math.isfinite(residuals[place]):
            return item
        priority = _priority(standings, scoring, item)
        weakest, to_beat = reserve.members[slot], reserve.priority[slot]
        if scoring.outranks(priority, item, to_beat, weakest):
            # Otherwise mere rounding could fill the reserve, and keep the search from ending.
            if math.isnan(_confirm(standings, scoring, factor, item, coordinates[place])):
                return item
            priority = _priority(standings, scoring, item)
        standings.priority[item] = priority
        if scoring.outranks(priority, item, to_beat, weakest):
            if to_beat != DROPPED:
                standings.priority[weakest] = to_beat
            reserve.members[slot], reserve.priority[slot] = item, priority
            standings.priority[item] = DROPPED
            for column in range(coordinates.shape[1]):
                reserve.coordinates[slot, column] = coordinates[place, column]
            slot = _extreme_slot(reserve, scoring, False)
    return SOUND


@jit_in_place
def strongest(reserve: Reserve, scoring: Scoring) -> int:
    """Return the slot of the best member, which is vacant only if all are."""
    return _extreme_slot(reserve, scoring, True)


@jit_in_place
def confirm_member(
    standings: Standings, reserve: Reserve, scoring: Scoring, factor: Factor, slot: int
) -> int:
    """Stage a member in the factor. If its residual is only rounding, it loses its rank."""
    item = reserve.members[slot]
    if math.isnan(_confirm(standings, scoring, factor, item, reserve.coordinates[slot])):
        return item
    reserve.priority[slot] = _priority(standings, scoring, item)
    return SOUND


@jit_in_place
def spend(reserve: Reserve, allowance: Allowance, item: int) -> None:
    """Charge for a pick, and drop the members that are no longer allowed."""
    allowance.take(item)
    for slot, member in enumerate(reserve.members):
        if not allowance.allows(member):
            reserve.priority[slot] = DROPPED


@jit_in_place
def condition_members(
    standings: Standings, reserve: Reserve, scoring: Scoring, factor: Factor, entries: Any
) -> int:
    """Make the staged item a pick, given its kernel entries against the members."""
    size = factor.state.made[0]
    factor.keep_staged()
    pick = factor.triangle.lower[size]
    for slot, item in enumerate(reserve.members):
        if reserve.priority[slot] == DROPPED:
            continue
        coordinates, explained = reserve.coordinates[slot], 0.0
        for column in range(size):
            explained += coordinates[column] * pick[column]
        coordinates[size] = (entries[slot] - explained) / pick[size]
        standings.residual[item] -= coordinates[size] ** 2
        if not math.isfinite(standings.residual[item]):
            return item
        reserve.priority[slot] = _priority(standings, scoring, item)
    return SOUND


@jitable_in_place
def _priority(standings: Standings, scoring: Scoring, item: int) -> int:
    return scoring.priority_of(item, standings.residual[item], standings.variance[item])


@jitable_in_place
def _confirm(
    standings: Standings, scoring: Scoring, factor: Factor, item: int, coordinates: Any
) -> float:
    residual = standings.residual[item]
    residual = factor.stage(scoring, coordinates, residual, standings.variance[item])
    standings.residual[item] = residual
    return residual


@jitable_in_place
def _extreme_slot(reserve: Reserve, scoring: Scoring, is_best: bool) -> int:
    members, priority, found = reserve.members, reserve.priority, 0
    for slot in range(1, len(members)):
        is_ahead = scoring.outranks(priority[slot], members[slot], priority[found], members[found])
        if is_ahead == is_best:
            found = slot
    return found
