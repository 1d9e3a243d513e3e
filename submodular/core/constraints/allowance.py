"""What one run may still take.

Compiled code and Python can both call the methods, for one item. The functions take many items,
and an allowance whose arrays are NumPy's or CuPy's.
"""

from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import Floats, Indices
from submodular.core.native.compiling import compiled_as, compiled_methods, inlined, jitable

Items = int | Indices | slice
Counters = dict[str, NDArray[np.generic]]

_PER_ITEM = "free", "group", "costs"
_COUNTERS = "room", "spent", "owed", "spare", "prices"  # What a pick changes for the other items.


@compiled_methods
class Allowance(NamedTuple):
    """An empty array stands for a limit that is not in use."""

    free: NDArray[np.bool_]  # (n,), neither taken, given nor excluded
    group: Indices  # (n,)
    room: Indices  # (groups,), places left
    costs: Floats  # (n,)
    spent: Floats  # (1,), with the `prices` that are set aside
    budget: float
    owed: Indices  # (groups,), picks short of the minimum; negative beyond it
    spare: Indices  # (1,), places left that no group is owed
    prices: Floats  # for each group, the rising costs of its `owed` cheapest items
    first_price: Indices  # (groups,), where they begin

    def allows(self, item: int) -> bool:
        return bool(allowed(self, item))

    def take(self, item: int) -> None:
        self.free[item] = False
        cost = self.costs[item] if self.costs.size else 0.0
        if self.group.size:
            self.room[self.group[item]] -= 1
        if self.owed.size:
            group = self.group[item]
            self.owed[group] -= 1
            if self.owed[group] < 0:
                self.spare[0] -= 1
            elif self.prices.size:  # It uses its own price, or else the highest.
                first = self.first_price[group]
                freed = _pop_price(self.prices[first : first + self.owed[group] + 1], cost)
                cost = cost - freed if cost > freed else 0.0
        if self.costs.size:
            self.spent[0] += cost

    def can_spare(self, member: int) -> bool:
        """Say whether a finished set would meet its minimums without this member."""
        return not self.owed.size or self.owed[self.group[member]] < 0

    def allows_instead(self, item: int, member: int) -> bool:
        return bool(allowed_instead(self, item, member))

    def take_instead(self, item: int, member: int) -> None:
        self.free[member], self.free[item] = True, False
        if self.group.size:
            self.room[self.group[member]] += 1
            self.room[self.group[item]] -= 1
        if self.owed.size:
            self.owed[self.group[member]] += 1
            self.owed[self.group[item]] -= 1
        if self.costs.size:
            self.spent[0] += self.costs[item] - self.costs[member]

    def outlay(self, items: Indices) -> float:
        """Return what taking all these items would cost, or infinity if it breaks a cap."""
        total = 0.0
        if self.costs.size:
            for item in items:
                total += self.costs[item]
        if self.group.size:
            for item in items:
                self.room[self.group[item]] -= 1
            for item in items:
                total = np.inf if self.room[self.group[item]] < 0 else total
                self.room[self.group[item]] += 1
        return total

    def shortfall(self, items: Indices) -> int:
        """Return how many picks the groups would still be owed after these items."""
        total = 0
        if self.owed.size:
            for item in items:
                self.owed[self.group[item]] -= 1
            for owed in self.owed:
                total += owed if owed > 0 else 0
            for item in items:
                self.owed[self.group[item]] += 1
        return total


@inlined
def allowed(allowance: Allowance, items: Items = slice(None)) -> NDArray[np.bool_]:
    """Say which of these items may be taken next. The result may be a view of `free`."""
    mask = allowance.free[items]
    if allowance.group.size:
        mask = mask & (allowance.room[allowance.group[items]] > 0)
    if allowance.owed.size:
        group = allowance.group[items]
        owed = allowance.owed[group]
        mask = mask & ((owed > 0) | (allowance.spare[0] > 0))
    if allowance.costs.size:
        costs = allowance.costs[items]
        if allowance.prices.size:
            highest = (allowance.first_price[group] + owed - 1) * (owed > 0)
            costs = costs - allowance.prices[highest] * (owed > 0)
        mask = mask & (allowance.spent[0] + costs <= allowance.budget)
    return mask


def open_items(allowance: Allowance) -> Indices:
    """Return every item that the allowance allows, in order."""
    return allowed(allowance).nonzero()[0]


@inlined
def allowed_instead(allowance: Allowance, items: Items, members: Items) -> NDArray[np.bool_]:
    """Say which items may replace which members of a finished set. The two broadcast."""
    mask, group, costs = allowance.free[items], allowance.group, allowance.costs
    if group.size:
        may_move = allowance.room[group[items]] > 0
        if allowance.owed.size:
            may_move = may_move & (allowance.owed[group[members]] < 0)
        mask = mask & ((group[items] == group[members]) | may_move)
    if costs.size:
        mask = mask & (allowance.spent[0] + (costs[items] - costs[members]) <= allowance.budget)
    return mask


def restricted(allowance: Allowance, items: Indices | slice) -> Allowance:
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


def _pop_price_loop(prices: Floats, cost: float) -> float:
    freed = 0.0
    for place in range(len(prices) - 1, -1, -1):
        freed, prices[place] = prices[place], freed
        if freed <= cost:
            break
    return freed


@compiled_as(_pop_price_loop)
def _pop_price(prices: Floats, cost: float) -> float:
    """Take out the highest of the rising `prices` that is within `cost`, and put a 0 last."""
    place = max(0, int((prices <= cost).sum()) - 1)
    freed = float(prices[place])
    prices[place:-1] = prices[place + 1 :].copy()
    prices[-1] = 0.0
    return freed


@jitable
def unlimited(free: NDArray[np.bool_]) -> Allowance:
    """Return an allowance that takes any of the `free` items."""
    integers, floats = np.empty(0, np.int64), np.empty(0)
    return Allowance(
        free, integers, integers, floats, floats, np.inf, integers, integers, floats, integers
    )
