"""The best allowed set when each item has a worth of its own, as certificates and samples need."""

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import best_first
from submodular.core.constraints.allowance import Allowance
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
    group = constraints.group[items[order]]
    return order[places_in_groups(group) < constraints.room[group]][: constraints.most_picks]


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
    """Return up to `count` of the leading items, from which to make so many picks.

    The groups' limits hold in proportion to count / picks, so that none crowds the others out.
    """
    if not allowance.group.size:
        return items[:count]
    group = allowance.group[items]
    return items[places_in_groups(group) < allowance.room[group] * -(-count // picks)][:count]


def places_in_groups(group: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return how many earlier items share each item's group."""
    sizes, places = np.bincount(group), np.empty(len(group), np.int64)
    keys = group.astype(np.min_scalar_type(len(sizes)))  # Narrow keys sort in linear time.
    places[keys.argsort(kind="stable")] = np.arange(len(group)) - np.repeat(
        sizes.cumsum() - sizes, sizes
    )
    return places
