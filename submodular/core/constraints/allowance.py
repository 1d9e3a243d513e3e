"""The constraints, one item at a time. Compiled code and plain Python can both call these."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.native.compiling import compiled_methods, jitable


@compiled_methods
class Allowance(NamedTuple):
    """What one run may still take. An empty array stands for a limit that is not in use."""

    free: NDArray[np.bool_]  # (n,), neither taken, given nor excluded
    group: NDArray[np.int64]  # (n,)
    room: NDArray[np.int64]  # (groups,), places left
    costs: NDArray[np.float64]  # (n,)
    spent: NDArray[np.float64]  # (1,)
    budget: float

    def allows(self, item: int) -> bool:
        if self.group.size and self.room[self.group[item]] <= 0:
            return False
        if self.costs.size and self.spent[0] + self.costs[item] > self.budget:
            return False
        return self.free[item]

    def take(self, item: int) -> None:
        self.free[item] = False
        if self.group.size:
            self.room[self.group[item]] -= 1
        if self.costs.size:
            self.spent[0] += self.costs[item]

    def allows_instead(self, item: int, member: int) -> bool:
        """Say whether `item` may replace a member of a finished set."""
        group, costs = self.group, self.costs
        if group.size and group[item] != group[member] and self.room[group[item]] <= 0:
            return False
        if costs.size and self.spent[0] + (costs[item] - costs[member]) > self.budget:
            return False
        return self.free[item]

    def take_instead(self, item: int, member: int) -> None:
        self.free[member], self.free[item] = True, False
        if self.group.size:
            self.room[self.group[member]] += 1
            self.room[self.group[item]] -= 1
        if self.costs.size:
            self.spent[0] += self.costs[item] - self.costs[member]

    def outlay(self, items: NDArray[np.int64]) -> float:
        """Return what taking all these items would cost, or infinity if their groups forbid it."""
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


@jitable
def unlimited(free: NDArray[np.bool_]) -> Allowance:
    """Return an allowance that takes any of the `free` items."""
    integers, floats = np.empty(0, np.int64), np.empty(0)
    return Allowance(free, integers, integers, floats, floats, np.inf)
