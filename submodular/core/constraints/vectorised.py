"""The constraints, for many items at once. An allowance's arrays may be NumPy's or CuPy's."""

from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from submodular.core.constraints.allowance import Allowance

Items = NDArray[np.int64] | slice
Counters = dict[str, NDArray[np.generic]]

_PER_ITEM = "free", "group", "costs"
_COUNTERS = "room", "spent", "owed", "spare", "prices"  # What a pick changes for the other items.


def allowed(allowance: Allowance, items: Items = slice(None)) -> NDArray[np.bool_]:
    """Return `allowance.allows` for each item. The result may be a view of `free`."""
    mask = allowance.free[items]
    if allowance.group.size:
        mask = mask & (allowance.room[allowance.group[items]] > 0)
    if allowance.owed.size:
        group = allowance.group[items]
        owed = allowance.owed[group]
        mask = mask & ((owed > 0) | (allowance.spare > 0))
    if allowance.costs.size:
        costs = allowance.costs[items]
        if allowance.prices.size:
            highest = (allowance.first_price[group] + owed - 1) * (owed > 0)
            costs = costs - allowance.prices[highest] * (owed > 0)
        mask = mask & (allowance.spent + costs <= allowance.budget)
    return mask


def open_items(allowance: Allowance) -> NDArray[np.int64]:
    """Return every item that the allowance allows, in order."""
    return allowed(allowance).nonzero()[0]


def allowed_instead(
    allowance: Allowance, items: NDArray[np.int64], members: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Return `allowance.allows_instead` for two arrays that broadcast; so does the result."""
    mask, group, costs = allowance.free[items], allowance.group, allowance.costs
    if group.size:
        may_move = allowance.room[group[items]] > 0
        if allowance.owed.size:
            may_move = may_move & (allowance.owed[group[members]] < 0)
        mask = mask & ((group[items] == group[members]) | may_move)
    if costs.size:
        mask = mask & (allowance.spent + (costs[items] - costs[members]) <= allowance.budget)
    return mask


def restricted(allowance: Allowance, items: Items) -> Allowance:
    """Return the allowance of these items, numbered from 0. Its picks count in the original too.

    For an array of items `free` is a copy, so the caller marks the picks in the original's.
    """
    arrays = {name: getattr(allowance, name) for name in _PER_ITEM}
    return allowance._replace(**{name: each[items] for name, each in arrays.items() if each.size})


def counters(allowance: Allowance) -> Counters:
    """Return a copy of what the picks have used up, for allowances that are held elsewhere."""
    return {name: getattr(allowance, name).copy() for name in _COUNTERS}


def with_counters(allowance: Allowance, used: Counters) -> Allowance:
    """Return the allowance of the same items, after the picks that `counters` describes."""
    return allowance._replace(**used)  # type: ignore[arg-type]


def moved_to(allowance: Allowance, xp: ModuleType) -> Allowance:
    """Return the allowance in the arrays of another module."""
    return Allowance._make(
        xp.asarray(each) if isinstance(each, np.ndarray) else each for each in allowance
    )


def gpu_arguments(allowance: Allowance) -> list[object]:
    """Return allowance.cu's ALLOWANCE_PARAMETERS, for an allowance that is on the GPU."""
    return [each if getattr(each, "size", 1) else None for each in allowance]
