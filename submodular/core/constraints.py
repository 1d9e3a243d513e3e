"""Which sets are allowed: a size, given and excluded items, group caps and a cost budget."""

import copy
from collections.abc import Mapping
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arguments import as_count, as_number
from submodular.core.checks.arrays import (
    NO_FLOATS,
    NO_INTEGERS,
    as_indices,
    as_weights,
    largest,
    smallest,
    to_host,
)
from submodular.core.native.compiling import compiled_methods
from submodular.core.selection import StopReason


@compiled_methods
class Allowance(NamedTuple):
    """What one run may still take, in a form that compiled solvers use."""

    free: NDArray[np.bool_]  # (n,), neither taken, given nor excluded
    group: NDArray[np.int64]  # (n,), or empty without caps
    room: NDArray[np.int64]  # (groups,), places left
    costs: NDArray[np.float64]  # (n,), or empty without a budget
    spent: NDArray[np.float64]  # (1,)
    budget: float

    def allows(self, item: int) -> bool:
        if self.group.size and self.room[self.group[item]] <= 0:
            return False
        if self.costs.size and self.spent[0] + self.costs[item] > self.budget:
            return False
        return self.free[item]

    def allows_instead(self, item: int, member: int) -> bool:
        """Say whether `item` would be allowed if a taken one were put back."""
        group, costs = self.group, self.costs
        if group.size and group[item] != group[member] and self.room[group[item]] <= 0:
            return False
        if costs.size and self.spent[0] + (costs[item] - costs[member]) > self.budget:
            return False
        return self.free[item]

    def take(self, item: int) -> None:
        self.free[item] = False
        if self.group.size:
            self.room[self.group[item]] -= 1
        if self.costs.size:
            self.spent[0] += self.costs[item]


def open_items(allowance: Allowance) -> NDArray[np.int64]:
    """Return every item that the allowance allows, in order."""
    allowed = allowance.free
    if allowance.group.size:
        allowed = allowed & (allowance.room > 0)[allowance.group]
    if allowance.costs.size:
        allowed = allowed & (allowance.spent[0] + allowance.costs <= allowance.budget)
    return np.flatnonzero(allowed)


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


def parse_constraints(
    n: int,
    k: int | None,
    given: Any = None,
    exclude: Any = None,
    groups: Any = None,
    max_per_group: int | Mapping[Any, int] | None = None,
    costs: Any = None,
    budget: float | None = None,
) -> Constraints:
    """Check the options that every selection function shares.

    Given items count toward their group's cap, but neither toward `k` nor toward the budget.
    A group that a `max_per_group` mapping leaves out has no cap.
    """
    k = None if k is None else as_count(k, "k")
    if given is exclude is groups is max_per_group is costs is budget is None:
        return Constraints(n, k)
    if (groups is None) != (max_per_group is None):
        raise ValueError("groups and max_per_group must be passed together")
    if (costs is None) != (budget is None):
        raise ValueError("costs and budget must be passed together")
    given = NO_INTEGERS if given is None else as_indices(given, "given", n)
    group = room = NO_INTEGERS
    if max_per_group is not None:
        group, caps = _number_groups(groups, max_per_group, n)
        room = np.maximum(caps - np.bincount(group[given], minlength=len(caps)), 0)
    return Constraints(
        n,
        k,
        given,
        NO_INTEGERS if exclude is None else as_indices(exclude, "exclude", n),
        group,
        room,
        NO_FLOATS if costs is None else as_weights(costs, "costs", n).copy(),
        None if budget is None else as_number(budget, "budget", minimum=0),
    )


def _number_groups(
    groups: Any, max_per_group: int | Mapping[Any, int], n: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each item's group number and each group's cap."""
    # NumPy would turn the list [1, "1"] into two equal strings.
    is_list = isinstance(groups, list | tuple)
    labels = np.fromiter(groups, object, len(groups)) if is_list else np.asarray(to_host(groups))
    if labels.shape != (n,):
        raise ValueError(
            f"groups must have one label for each of the {n} items, got shape {labels.shape}"
        )
    if labels.dtype.kind == "O":
        numbers: dict[Any, int] = {}
        try:
            group = np.array([numbers.setdefault(x, len(numbers)) for x in labels], np.int64)
        except TypeError as error:
            raise TypeError(f"groups must hold hashable labels: {error}") from None
        names = list(numbers)
    elif labels.dtype.kind in "iu" and smallest(labels) >= 0 and largest(labels) < n:
        distinct = np.flatnonzero(np.bincount(labels.astype(np.int64)))  # This needs no sort.
        numbering = np.empty(n, np.int64)
        numbering[distinct] = np.arange(len(distinct))
        group, names = numbering[labels], distinct.tolist()
    else:
        distinct, group = np.unique(labels, return_inverse=True)
        if distinct.dtype.kind in "Mm":  # Nanoseconds would become plain integers.
            distinct = distinct.astype(distinct.dtype.str.replace("ns", "us"))
        names = distinct.tolist()
    can_be_missing = names if labels.dtype.kind not in "iuUS" else []
    missing = [number for number, name in enumerate(can_be_missing) if _is_missing(name)]
    if missing:
        raise ValueError(f"groups has a missing label in row {np.isin(group, missing).argmax()}")
    if not isinstance(max_per_group, Mapping):
        return group, np.full(len(names), min(n, as_count(max_per_group, "max_per_group")))
    return group, np.array([min(n, cap) for cap in _caps(max_per_group, names, n)], np.int64)


def _caps(mapping: Mapping[Any, int], names: list[Any], unlimited: int) -> list[int]:
    caps = {name: as_count(cap, f"max_per_group[{name!r}]") for name, cap in mapping.items()}
    if hasattr(mapping, "__missing__"):
        with_default = copy.copy(mapping)  # Looking a label up would add it to the caller's.
        return [as_count(with_default[name], f"max_per_group[{name!r}]") for name in names]
    if caps and names and {_kind(name) for name in names}.isdisjoint(map(_kind, caps)):
        raise TypeError(
            f"max_per_group has keys like {next(iter(caps))!r}, "
            f"which cannot match labels like {names[0]!r}"
        )
    return [caps.get(name, unlimited) for name in names]


def _kind(label: Any) -> type:
    if isinstance(label, np.bool_ | np.timedelta64):  # NumPy files these under the wrong kinds.
        return Number if isinstance(label, np.bool_) else object
    return next((kind for kind in (str, bytes, Number) if isinstance(label, kind)), object)


def _is_missing(label: Any) -> bool:
    # NaN and pandas' NA are not plainly equal to themselves.
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)
