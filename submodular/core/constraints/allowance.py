"""The constraints, one item at a time. Compiled code and plain Python can both call these."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.native.compiling import compiled_as, compiled_methods, jitable


@compiled_methods
class Allowance(NamedTuple):
    """What one run may still take. An empty array stands for a limit that is not in use."""

    free: NDArray[np.bool_]  # (n,), neither taken, given nor excluded
    group: NDArray[np.int64]  # (n,)
    room: NDArray[np.int64]  # (groups,), places left
    costs: NDArray[np.float64]  # (n,)
    spent: NDArray[np.float64]  # (1,), with the `prices` that are set aside
    budget: float
    owed: NDArray[np.int64]  # (groups,), picks short of the minimum; negative beyond it
    spare: NDArray[np.int64]  # (1,), places left that no group is owed
    prices: NDArray[np.float64]  # for each group, the rising costs of its `owed` cheapest items
    first_price: NDArray[np.int64]  # (groups,), where they begin

    def allows(self, item: int) -> bool:
        if self.group.size and self.room[self.group[item]] <= 0:
            return False
        cost = self.costs[item] if self.costs.size else 0.0
        if self.owed.size:
            group = self.group[item]
            if self.owed[group] <= 0 and self.spare[0] <= 0:
                return False
            if self.owed[group] > 0 and self.prices.size:
                cost -= self.prices[self.first_price[group] + self.owed[group] - 1]
        if self.costs.size and self.spent[0] + cost > self.budget:
            return False
        return self.free[item]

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
        """Say whether `item` may replace a member of a finished set."""
        group, costs = self.group, self.costs
        changes_group = group.size > 0 and group[item] != group[member]
        if changes_group and self.room[group[item]] <= 0:
            return False
        if changes_group and self.owed.size and self.owed[group[member]] >= 0:
            return False
        if costs.size and self.spent[0] + (costs[item] - costs[member]) > self.budget:
            return False
        return self.free[item]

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

    def outlay(self, items: NDArray[np.int64]) -> float:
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

    def shortfall(self, items: NDArray[np.int64]) -> int:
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


def _pop_price_loop(prices: NDArray[np.float64], cost: float) -> float:
    freed = 0.0
    for place in range(len(prices) - 1, -1, -1):
        freed, prices[place] = prices[place], freed
        if freed <= cost:
            break
    return freed


@compiled_as(_pop_price_loop)
def _pop_price(prices: NDArray[np.float64], cost: float) -> float:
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
