"""A least number of picks from each group.

Places, and under a budget money, are set aside for what the groups are still owed. An item is
allowed while the rest covers it, so greedy meets every minimum without looking ahead.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from submodular.core.checks.arrays import NO_FLOATS, NO_INTEGERS, Floats, Indices
from submodular.core.constraints.groups import places_in_groups, shown


class Minimums(NamedTuple):
    """`Allowance` describes the arrays."""

    owed: Indices = NO_INTEGERS
    spare: Indices = NO_INTEGERS
    prices: Floats = NO_FLOATS
    first_price: Indices = NO_INTEGERS
    labels: Sequence[Hashable] = ()

    def among(self, group: Indices, costs: Floats, budget: float | None) -> "Minimums":
        """Check that the eligible items, which these are, suffice; and price what is owed."""
        owed = np.maximum(self.owed, 0)
        supply = np.bincount(group, minlength=len(owed))
        for short in (supply < owed).nonzero()[0].tolist():
            reason = f"it needs {owed[short]} picks, and {supply[short]} can be chosen"
            refuse_minimum(self.labels[short], reason)
        if budget is None:
            return self
        order = np.lexsort((costs, group))
        cheapest = order[places_in_groups(group[order]) < owed[group[order]]]
        prices = costs[cheapest]
        if prices.sum() > budget:
            reason = f"the minimums cost at least {prices.sum():g}, and the budget is {budget:g}"
            refuse_minimum(
                self.labels[group[cheapest[np.argmax(prices.cumsum() > budget)]]], reason
            )
        return self._replace(prices=prices, first_price=owed.cumsum() - owed)

    def prices_left(self, group: Indices, costs: Floats) -> Floats:
        """Return `prices` as `Allowance.take` leaves them after items of these groups and costs."""
        owners = np.repeat(np.arange(len(self.owed)), self.owed.clip(0))
        prices = self.prices[self.first_price[owners] + places_in_groups(owners)]
        # Complex numbers sort by group and then by price. Each item strikes out one equal price.
        keys, taken = owners + 1j * prices, np.sort(group + 1j * costs)
        struck = taken.searchsorted(keys, "right") - taken.searchsorted(keys)
        is_left = np.arange(len(keys)) - keys.searchsorted(keys) >= struck
        owners, prices, left = owners[is_left], prices[is_left], np.zeros(len(self.prices))
        places = places_in_groups(owners)
        is_owed = places < (self.owed - np.bincount(group, minlength=len(self.owed)))[owners]
        left[(self.first_price[owners] + places)[is_owed]] = prices[is_owed]
        return left


def owing(owed: Indices, labels: Sequence[Hashable], k: int | None, n: int) -> Minimums:
    """Set aside the places that the groups are owed, out of k."""
    if not np.count_nonzero(owed):
        return Minimums(labels=labels)
    needed = int(owed.sum())
    if k is not None and needed > k:
        reason = f"the minimums need {needed} picks in all, and k is {k}"
        refuse_minimum(labels[int(np.argmax(owed.cumsum() > k))], reason)
    return Minimums(owed, np.array([n if k is None else min(k - needed, n)]), labels=labels)


def refuse_minimum(label: Hashable, reason: str) -> NoReturn:
    raise ValueError(f"min_per_group cannot be met for group {shown(label)}: {reason}")


def quotas(k: int, weights: Floats, given: Indices, fewest: Indices, most: Indices) -> Floats:
    """Split k picks so that the groups, with their given items, follow the weights.

    What one group cannot take goes to the others.
    """
    weights = np.maximum(weights / (weights.max() or 1), 1e-12)
    low, high = 0.0, float(((most + given) / weights).max())
    for _ in range(120):
        level = (low + high) / 2
        is_short = np.clip(level * weights - given, fewest, most).sum() < k
        low, high = (level, high) if is_short else (low, level)
    return np.clip(high * weights - given, fewest, most).round(9)
