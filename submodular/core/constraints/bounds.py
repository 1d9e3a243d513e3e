"""The best allowed set when each item has a worth of its own, as certificates and samples need."""

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import best_first
from submodular.core.constraints.allowance import Allowance
from submodular.core.constraints.groups import places_in_groups
from submodular.core.constraints.limits import Constraints


def best_allowed(
    constraints: Constraints, items: NDArray[np.int64], worth: NDArray[np.float64]
) -> NDArray[np.int64]:
    """Return the positions in `items` of the best set within the size and the groups, best first.

    These limits form a matroid, so no allowed set of m items is worth more than the first m.
    """
    if not constraints.group.size:
        return best_first(worth, constraints.most_picks)
    order = np.argsort(-worth, kind="stable")
    limits = constraints.room, constraints.minimums.owed, constraints.minimums.spare
    return order[_fit(constraints.group[items[order]], *limits)][: constraints.most_picks]


def best_shares(
    constraints: Constraints, items: NDArray[np.int64], gains: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return a share in [0, 1] of each item, such that no allowed set gains more in total.

    It is the tighter of `best_allowed` and the fractional knapsack. Gains must not be negative.
    """
    shares = np.zeros(len(items))
    shares[best_allowed(constraints, items, gains)] = 1
    if constraints.budget is None:
        return shares
    costs, bought = constraints.costs[items], np.ones(len(items))
    paid = np.flatnonzero(costs > 0)
    paid = paid[np.argsort(-gains[paid] / costs[paid])]
    before = costs[paid].cumsum() - costs[paid]
    bought[paid] = np.clip((constraints.budget - before) / costs[paid], 0, 1)
    return bought if (gains * bought).sum() < (gains * shares).sum() else shares


def most_in_total(
    constraints: Constraints, items: NDArray[np.int64], gains: NDArray[np.float64]
) -> float:
    """Bound the sum of an allowed set's gains, none of which is negative."""
    return float((gains * best_shares(constraints, items, gains)).sum())


def fair_sample(
    allowance: Allowance, items: NDArray[np.int64], count: int, picks: int
) -> NDArray[np.int64]:
    """Return about `count` of the leading items, from which to make so many picks.

    The groups' limits hold in proportion to count / picks, so that none crowds the others out.
    """
    if not allowance.group.size:
        return items[:count]
    times = -(-count // picks)
    limits = (times * each for each in (allowance.room, allowance.owed, allowance.spare))
    return items[_fit(allowance.group[items], *limits)][
        : picks * times if allowance.owed.size else count
    ]


def _fit(
    group: NDArray[np.int64],
    room: NDArray[np.int64],
    owed: NDArray[np.int64],
    spare: NDArray[np.int64],
) -> NDArray[np.bool_]:
    """Say which items the groups' limits allow, if each in turn is taken where it is allowed."""
    places = places_in_groups(group)
    fits = places < room[group]
    if owed.size:
        is_extra = fits & (places >= owed[group])
        fits &= ~is_extra | (is_extra.cumsum() <= spare)
    return fits
