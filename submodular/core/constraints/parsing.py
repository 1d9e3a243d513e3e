"""From the caller's options to `Constraints`."""

import numpy as np
from numpy.typing import ArrayLike

from submodular.core.checks.arguments import as_choice, as_count, as_number
from submodular.core.checks.arrays import (
    NO_INTEGERS,
    Floats,
    Indices,
    as_indices,
    as_real_array,
    as_weights,
)
from submodular.core.constraints.groups import PerGroup, number_groups, per_group, require_a_match
from submodular.core.constraints.limits import Constraints
from submodular.core.constraints.minimums import owing, quotas, refuse_minimum


def parse_constraints(
    n: int,
    k: int | None,
    given: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    max_per_group: PerGroup | None = None,
    costs: ArrayLike | None = None,
    budget: float | None = None,
    min_per_group: PerGroup | None = None,
    *,
    shares: str | None = None,
    weights: Floats | None = None,
) -> Constraints:
    """Check the options that every selection function shares.

    Given items count toward their group's limits, but neither toward `k` nor toward the budget.
    A group that a mapping leaves out has no limit. `shares` splits k over the groups, equally or
    in proportion to their items' checked `weights`.
    """
    k = None if k is None else as_count(k, "k")
    has_no_limits = max_per_group is min_per_group is shares is None
    if has_no_limits and given is exclude is groups is costs is budget is None:
        return Constraints(n, k)
    if (groups is None) != has_no_limits:
        name = "shares" if shares else "min_per_group" if min_per_group else "max_per_group"
        other = "" if groups is None else " (or min_per_group)"
        raise ValueError(f"groups and {name}{other} must be passed together")
    if (costs is None) != (budget is None):
        raise ValueError("costs and budget must be passed together")
    given, exclude = _as_items(given, "given", n), _as_items(exclude, "exclude", n)
    if costs is None or budget is None:
        constraints = Constraints(n, k, given, exclude)
    else:
        constraints = _with_budget((n, k, given, exclude), costs, budget)
    if groups is not None:
        constraints = _with_groups(constraints, groups, max_per_group, min_per_group)
    if shares is not None:
        constraints = _with_shares(constraints, shares, weights)
    return constraints.with_minimums_checked()


def _as_items(data: ArrayLike | None, name: str, n: int) -> Indices:
    if data is None:
        return NO_INTEGERS
    items = as_indices(data, name, n)
    if n > 2 and 0 < len(items) <= 2 and len(data) == n and items.max() <= 1:  # type: ignore[arg-type]
        raise TypeError(
            f"{name} must hold integer indices, got a 0 or 1 for each of the {n} items; "
            "for a mask pass np.flatnonzero(mask)"
        )
    return items


def _with_budget(
    first: tuple[int, int | None, Indices, Indices], costs: ArrayLike, budget: float
) -> Constraints:
    """Widen the budget by rounding alone, so that 0.1 fits three times into 0.3."""
    supplied, stated = as_real_array(costs, "costs"), as_number(budget, "budget", minimum=0)
    costs = as_weights(supplied, "costs", first[0]).copy()
    priced = Constraints(*first, NO_INTEGERS, NO_INTEGERS, costs, stated, stated)
    if supplied.dtype.kind != "f" or not (inexact := float(costs.dot(costs != np.rint(costs)))):
        return priced  # Whole numbers add up exactly.
    slack = 2.0**-52 * (priced.most_picks + 1) * stated
    if supplied.dtype.itemsize < 8:
        slack += 2.0**-24 * min(inexact, stated)
    if isinstance(budget, np.float32) and not stated.is_integer():
        slack += 2.0**-24 * stated
    return priced._replace(budget=stated + slack)


def _with_groups(
    constraints: Constraints, groups: ArrayLike, most: PerGroup | None, fewest: PerGroup | None
) -> Constraints:
    n = constraints.n
    group, labels = number_groups(groups, n)
    caps = [n] * len(labels)
    floors: list[int] = []
    if most is not None:
        caps, unmatched = per_group(most, "max_per_group", labels, n)
        require_a_match(most, "max_per_group", labels, len(unmatched))
    if fewest is not None:
        floors, unmatched = per_group(fewest, "min_per_group", labels, 0)
        for label in filter(unmatched.get, unmatched):
            refuse_minimum(label, "no item has that label")
        for label, floor, cap in zip(labels, floors, caps, strict=True):
            if floor > cap or floor > n:
                limit = f"its max_per_group of {cap}" if cap < n else f"the {n} items"
                refuse_minimum(label, f"its minimum of {floor} exceeds {limit}")
    room = np.array([cap if cap < n else n for cap in caps], np.int64)
    owed = np.array(floors, np.int64) if floors else NO_INTEGERS
    if len(constraints.given):
        held = np.bincount(group[constraints.given], minlength=len(labels))
        room, owed = (np.maximum(each - held[: len(each)], 0) for each in (room, owed))
    minimums = owing(owed, labels, constraints.k, n)
    return constraints._replace(group=group, room=room, minimums=minimums)


def _with_shares(constraints: Constraints, shares: str, weights: Floats | None) -> Constraints:
    """Hold each group to its share, rounded up or down as the objective prefers."""
    is_equal = as_choice(shares, "shares", ("equal", "proportional")) == "equal"
    if constraints.k is None:
        raise ValueError("shares needs a k")
    group, count, minimums = constraints.group, len(constraints.room), constraints.minimums
    if not count:
        return constraints
    supply = np.bincount(group[constraints.with_minimums_checked().start().free], minlength=count)
    quota = quotas(
        constraints.k,
        np.ones(count) if is_equal else np.bincount(group, weights, count).astype(np.float64),
        np.bincount(group[constraints.given], minlength=count),
        minimums.owed if minimums.owed.size else np.zeros(count, np.int64),
        np.minimum(constraints.room, supply),
    )
    minimums = owing(quota.astype(np.int64), minimums.labels, constraints.k, constraints.n)
    return constraints._replace(room=np.ceil(quota).astype(np.int64), minimums=minimums)
