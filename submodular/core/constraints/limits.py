"""The constraints of one call, from which each run's allowance is made."""

from typing import NamedTuple

import numpy as np

from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS, Floats, Indices, largest
from submodular.core.constraints.allowance import Allowance, allowed, open_items
from submodular.core.constraints.minimums import Minimums, refuse_minimum
from submodular.core.selection import StopReason

_NO_MINIMUMS = Minimums()


class Constraints(NamedTuple):
    """The checked constraints of one call. `parse_constraints` builds them."""

    n: int
    k: int | None
    given: Indices = NO_INTEGERS
    exclude: Indices = NO_INTEGERS
    group: Indices = NO_INTEGERS
    room: Indices = NO_INTEGERS  # each group's cap, less its given items
    costs: Floats = NO_FLOATS
    budget: float | None = None  # with room for rounding
    stated_budget: float | None = None
    minimums: Minimums = _NO_MINIMUMS

    @property
    def most_picks(self) -> int:
        """An upper bound on the number of picks."""
        most = self.n - len(self.given)
        most = most if self.k is None else min(self.k, most)
        if self.group.size and np.count_nonzero(self.room) < most:
            most = min(most, int(self.room.sum()))
        # Sorting is needless if enough items cost no more than an even share.
        if (
            most
            and self.budget is not None
            and np.count_nonzero(self.costs <= self.budget / most) < most
        ):
            # The margin covers sums that round differently in another order.
            cheapest = np.sort(self.costs).cumsum()
            most = min(most, int(cheapest.searchsorted(self.budget * (1 + 1e-9), "right")))
        return most

    @property
    def has_limits(self) -> bool:
        """Whether a pick can bar other items, through its group or its cost."""
        return bool(self.group.size or self.costs.size)

    @property
    def identity(self) -> tuple[object, ...]:
        """What a checkpoint hashes. Stored checkpoints depend on this staying as it is."""
        arrays = self.given, self.exclude, self.group, self.room, self.costs
        owed = self.minimums.owed
        return self.k, self.stated_budget, *arrays, *([owed] if owed.size else [])

    def relative_costs(self) -> Floats:
        """Return what divides a gain, in (0, 1]. Free items then come first, by their gains."""
        return np.maximum(self.costs / (largest(self.costs) or 1), 1e-60)

    def start(self) -> Allowance:
        """Return the allowance of a run that has picked nothing yet."""
        free = np.empty(self.n, np.bool_)
        free.fill(True)
        if self.given.size or self.exclude.size:
            free[self.given] = free[self.exclude] = False
        room, spent = self.room.copy(), np.zeros(1)
        owed, spare, prices, first_price, _ = self.minimums
        if owed.size:
            owed, spare, prices, spent[0] = owed.copy(), spare.copy(), prices.copy(), prices.sum()
        budget = np.inf if self.budget is None else self.budget
        return Allowance(
            free, self.group, room, self.costs, spent, budget, owed, spare, prices, first_price
        )

    def without(self, items: Indices) -> "Constraints":
        """Return these constraints with more items excluded. The rest must meet the minimums."""
        if not len(items):
            return self
        return self._replace(exclude=np.concatenate([self.exclude, items])).with_minimums_checked()

    def within(self, items: Indices) -> "Constraints":
        """Return the constraints of a run that sees only these items, and so may stay short."""
        others = np.ones(self.n, np.bool_)
        others[items] = False
        return self._replace(exclude=np.concatenate([self.exclude, np.flatnonzero(others)]))

    def with_minimums_checked(self) -> "Constraints":
        """Raise `ValueError` naming a group, unless the eligible items can meet the minimums."""
        if not self.minimums.owed.size:
            return self
        eligible = self
        if self.given.size or self.exclude.size:
            eligible = self.renumbered(self.start().free.nonzero()[0])
        minimums = self.minimums.among(eligible.group, eligible.costs, self.budget)
        return self if minimums is self.minimums else self._replace(minimums=minimums)

    def renumbered(self, items: Indices) -> "Constraints":
        """Return these constraints on some eligible items alone, which are numbered from 0."""
        group = self.group[items] if self.group.size else self.group
        costs = self.costs[items] if self.costs.size else self.costs
        return self._replace(
            n=len(items), given=NO_INTEGERS, exclude=NO_INTEGERS, group=group, costs=costs
        )

    def outsiders(self, members: Indices) -> Indices:
        """Return the items that some allowed set holds, apart from `members`."""
        allowance = self.start()
        allowance.free[members] = False
        return open_items(allowance)

    def after(self, indices: Indices) -> Allowance:
        """Return the allowance of a run that has picked `indices`."""
        allowance = self.start()
        allowance.free[indices] = False
        if self.group.size:
            np.subtract.at(allowance.room, self.group[indices], 1)
        if allowance.owed.size:
            np.subtract.at(allowance.owed, self.group[indices], 1)
            repaid = self.minimums.owed.clip(0).sum() - allowance.owed.clip(0).sum()
            allowance.spare[0] -= len(indices) - repaid
        if self.costs.size and len(indices):
            allowance.spent[0] = self.costs[indices].cumsum()[-1]  # in the order of `take`
        if allowance.prices.size and len(indices):
            allowance.prices[:] = self.minimums.prices_left(
                self.group[indices], self.costs[indices]
            )
            allowance.spent[0] += allowance.prices.sum()
        return allowance

    def admits(self, indices: Indices) -> bool:
        """Say whether eligible items are an allowed set, or can grow into one."""
        if self.k is not None and len(indices) > self.k:
            return False
        left = self.after(indices)
        return bool(
            (left.room >= 0).all() and (left.spare >= 0).all() and left.spent[0] <= left.budget
        )

    def continued(self, indices: Indices) -> "Constraints":
        """Return the constraints on further picks, with `indices` among the given items."""
        left = self.after(indices)
        budget = float(max(0.0, left.budget - left.spent[0]) + left.prices.sum())
        return self._replace(
            k=None if self.k is None else self.k - len(indices),
            given=np.concatenate([self.given, indices]),
            room=left.room,
            budget=None if self.budget is None else budget,
            minimums=self.minimums._replace(owed=left.owed, spare=left.spare, prices=left.prices),
        )

    def filling(self, indices: Indices) -> "Constraints | None":
        """Return the constraints of a run that adds just what the groups are owed, if anything.

        A run that ends early for lack of gain needs this one after it, which must take all its k.
        """
        if not (self.minimums.owed.size and (owed := self._owed_after(indices)).any()):
            return None
        rest = self.continued(indices)
        minimums = rest.minimums._replace(spare=np.zeros(1, np.int64))
        return rest._replace(k=int(owed.sum()), minimums=minimums)

    def require_minimums(self, indices: Indices) -> None:
        """Raise `ValueError` naming a group that a finished run has left short."""
        if self.minimums.owed.size and (owed := self._owed_after(indices)).any():
            reason = f"it is {owed.max()} short, and no other of its items can join the picks"
            refuse_minimum(self.minimums.labels[int(owed.argmax())], reason)

    def stop_reason(self, indices: Indices, otherwise: StopReason) -> StopReason:
        """Say which constraint ends a run at `indices`, or `otherwise` if more could be added."""
        if len(indices) == self.k:
            return StopReason.SIZE
        allowance = self.after(indices)
        if not np.count_nonzero(allowed(allowance._replace(costs=NO_FLOATS))):
            return StopReason.EXHAUSTED
        return otherwise if np.count_nonzero(allowed(allowance)) else StopReason.BUDGET

    def _owed_after(self, indices: Indices) -> Indices:
        owed = self.minimums.owed
        return np.maximum(owed - np.bincount(self.group[indices], minlength=len(owed)), 0)
