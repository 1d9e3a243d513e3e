"""The constraints of one call, from which each run's allowance is made."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS, largest
from submodular.core.constraints.allowance import Allowance
from submodular.core.constraints.vectorised import open_items
from submodular.core.selection import StopReason


class Constraints(NamedTuple):
    """The checked constraints of one call. `parse_constraints` builds them."""

    n: int
    k: int | None
    given: NDArray[np.int64] = NO_INTEGERS
    exclude: NDArray[np.int64] = NO_INTEGERS
    group: NDArray[np.int64] = NO_INTEGERS
    room: NDArray[np.int64] = NO_INTEGERS  # each group's cap, less its given items
    costs: NDArray[np.float64] = NO_FLOATS
    budget: float | None = None

    @property
    def most_picks(self) -> int:
        """An upper bound on the number of picks."""
        most = self.n - len(self.given)
        if self.group.size:
            most = min(most, int(self.room.sum()))
        most = most if self.k is None else min(self.k, most)
        # Sorting is needless if enough items cost no more than an even share.
        if (
            most
            and self.budget is not None
            and np.count_nonzero(self.costs <= self.budget / most) < most
        ):
            # The margin covers sums that round differently in another order.
            cheapest = np.sort(self.costs).cumsum()
            most = min(most, int(np.searchsorted(cheapest, self.budget * (1 + 1e-9), "right")))
        return most

    @property
    def has_limits(self) -> bool:
        """Whether a pick can bar other items, through its group or its cost."""
        return bool(self.group.size or self.costs.size)

    @property
    def identity(self) -> tuple[object, ...]:
        """What a checkpoint hashes. Stored checkpoints depend on this staying as it is."""
        return self.k, self.budget, self.given, self.exclude, self.group, self.room, self.costs

    def relative_costs(self) -> NDArray[np.float64]:
        """Return what divides a gain, in (0, 1]. Free items then come first, by their gains."""
        return np.maximum(self.costs / (largest(self.costs) or 1), 1e-60)

    def start(self) -> Allowance:
        """Return the allowance of a run that has picked nothing yet."""
        free = np.empty(self.n, np.bool_)
        free.fill(True)
        free[self.given] = free[self.exclude] = False
        budget = np.inf if self.budget is None else self.budget
        return Allowance(free, self.group, self.room.copy(), self.costs, np.zeros(1), budget)

    def without(self, items: NDArray[np.int64]) -> "Constraints":
        """Return these constraints with more items excluded."""
        return self._replace(exclude=np.concatenate([self.exclude, items]))

    def within(self, items: NDArray[np.int64]) -> "Constraints":
        """Return these constraints with all other items excluded."""
        others = np.ones(self.n, np.bool_)
        others[items] = False
        return self.without(np.flatnonzero(others))

    def renumbered(self, items: NDArray[np.int64]) -> "Constraints":
        """Return these constraints on some eligible items alone, which are numbered from 0."""
        group, costs = (each[items] if each.size else each for each in (self.group, self.costs))
        return self._replace(
            n=len(items), given=NO_INTEGERS, exclude=NO_INTEGERS, group=group, costs=costs
        )

    def outsiders(self, members: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the items that some allowed set holds, apart from `members`."""
        allowance = self.start()
        allowance.free[members] = False
        return open_items(allowance)

    def after(self, indices: NDArray[np.int64]) -> Allowance:
        """Return the allowance of a run that has picked `indices`."""
        allowance = self.start()
        allowance.free[indices] = False
        if self.group.size:
            np.subtract.at(allowance.room, self.group[indices], 1)
        if self.costs.size and len(indices):
            allowance.spent[0] = self.costs[indices].cumsum()[-1]  # in the order of `take`
        return allowance

    def admits(self, indices: NDArray[np.int64]) -> bool:
        """Say whether eligible items are together within the size, the caps and the budget."""
        allowance = self.after(indices)
        if self.k is not None and len(indices) > self.k:
            return False
        return bool((allowance.room >= 0).all() and allowance.spent[0] <= allowance.budget)

    def continued(self, indices: NDArray[np.int64]) -> "Constraints":
        """Return the constraints on further picks, with `indices` among the given items."""
        allowance = self.after(indices)
        return self._replace(
            k=None if self.k is None else self.k - len(indices),
            given=np.concatenate([self.given, indices]),
            room=allowance.room,
            budget=None if self.budget is None else max(0.0, self.budget - allowance.spent[0]),
        )

    def stop_reason(self, indices: NDArray[np.int64], otherwise: StopReason) -> StopReason:
        """Say which constraint ends a run at `indices`, or `otherwise` if more could be added."""
        if len(indices) == self.k:
            return StopReason.SIZE
        allowance = self.after(indices)
        left = allowance.free
        if self.group.size:
            left &= allowance.room[self.group] > 0
        if not left.any():
            return StopReason.EXHAUSTED
        if self.budget is not None and allowance.spent[0] + self.costs[left].min() > self.budget:
            return StopReason.BUDGET
        return otherwise
