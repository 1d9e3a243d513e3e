"""The best allowed set when each item has a worth of its own, as certificates and samples need.

For a certificate, a set may hold a *share* of each item.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.core.checks.arrays import Floats, Indices, best_first
from submodular.core.constraints.allowance import Allowance
from submodular.core.constraints.groups import places_in_groups
from submodular.core.constraints.limits import Constraints

_SCALING_ROUNDS = 8


def best_allowed(constraints: Constraints, items: Indices, worth: Floats) -> Indices:
    """Return the positions in `items` of the best set within the size and the groups, best first.

    These limits form a matroid, so no allowed set of m items is worth more than the first m.
    """
    if not constraints.group.size:
        return best_first(worth, constraints.most_picks)
    order = np.argsort(-worth, kind="stable")
    limits = constraints.room, constraints.minimums.owed, constraints.minimums.spare
    return order[_fit(constraints.group[items[order]], *limits)][: constraints.most_picks]


def best_shares(constraints: Constraints, items: Indices, gains: Floats) -> Floats:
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


def fitted_shares(
    constraints: Constraints,
    items: Indices,
    wishes: Floats,
    sizes: tuple[int, int],
    ceiling: float = 1.0,
) -> Floats:
    """Scale positive wishes into shares of at most `ceiling`, with a total between the `sizes`.

    The groups' limits hold too. All of this holds only nearly, and the budget is ignored.
    """
    limits: list[tuple[Indices, ArrayLike, ArrayLike]] = []
    if constraints.group.size:
        owed = constraints.minimums.owed
        limits.append((constraints.group[items], owed if owed.size else 0, constraints.room))
    limits.append((np.zeros(len(items), np.int64), *sizes))
    for _ in range(_SCALING_ROUNDS):
        error = 0.0
        for part, least, most in limits:
            shares = np.minimum(wishes, ceiling)
            total = np.bincount(part, shares, np.size(most)) + 1e-300
            loose = np.bincount(part, shares * (wishes < ceiling), np.size(most)) + 1e-9 * total
            missing = np.clip(total, least, most) - total
            wishes = wishes * np.clip(1 + np.minimum(missing, 100 * loose) / loose, 0.1, None)[part]
            error = max(error, abs(missing).max())
        if error < 1e-2:
            break
    return np.minimum(wishes, ceiling)


def fair_sample(allowance: Allowance, items: Indices, count: int, picks: int) -> Indices:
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


def _fit(group: Indices, room: Indices, owed: Indices, spare: Indices) -> NDArray[np.bool_]:
    """Say which items the groups' limits allow, if each in turn is taken where it is allowed."""
    places = places_in_groups(group)
    fits = places < room[group]
    if owed.size:
        is_extra = fits & (places >= owed[group])
        fits &= ~is_extra | (is_extra.cumsum() <= spare)
    return fits
