"""What the optimisers share: a set that grows within the constraints, and how results compare."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import NO_FLOATS
from submodular.core.constraints import Constraints
from submodular.core.native.compiling import jit, jitable_in_place
from submodular.core.selection import Selection, StopReason
from submodular.objectives.base import Objective
from submodular.objectives.states import Cursor

S = TypeVar("S", bound=Selection)

# Differences below this share of the values involved are taken for rounding.
ROUNDING = 1e-12


class Run:
    """One pass of picks. With `by_cost`, items are ranked by gain per unit of cost."""

    def __init__(
        self,
        f: Objective,
        constraints: Constraints,
        by_cost: bool = False,
        make_cursor: Callable[..., Cursor] | None = None,
    ) -> None:
        self.f, self.constraints = f, constraints
        self.limit = constraints.most_picks
        self.cursor = (make_cursor or type(f).cursor)(f, self.limit, constraints.given)
        self.allowance = constraints.start()
        self.indices, self.gains = np.empty(self.limit, np.int64), np.empty(self.limit)
        self.size = 0
        self.start_value = start_value(self.cursor, constraints)
        self.costs = constraints.relative_costs() if by_cost else NO_FLOATS

    def ranks(self, items: NDArray[np.int64], gains: NDArray[np.float64]) -> NDArray[np.float64]:
        return _per_cost_of_each(gains, self.costs, items) if self.costs.size else gains

    def floor(self, gains: NDArray[np.float64]) -> float:
        """Return what a pick's gain must exceed. `gains`, from the first step, set the scale."""
        if self.constraints.k is None:
            return 0.0
        if self.f.monotone or self.f.exact_size:
            return -np.inf
        scale = max(abs(self.start_value), gains.max(initial=0.0))
        return float(np.nextafter(-ROUNDING * scale, -np.inf))

    def take(self, item: int, gain: float) -> None:
        self.indices[self.size], self.gains[self.size] = item, gain
        self.cursor.add(self.indices[self.size : self.size + 1])
        self.allowance.take(item)
        self.size += 1

    def selection(self) -> Selection:
        indices, gains = self.indices[: self.size].copy(), self.gains[: self.size].copy()
        return as_selection(self.f, self.constraints, indices, gains, self.start_value)


@jitable_in_place
def per_cost(gain: float, cost: float) -> float:
    """Return a rank that rises with the gain and falls with the cost, for a loss too."""
    return gain / cost if gain > 0 else gain * cost


@jit
def _per_cost_of_each(gains: Any, costs: Any, items: Any) -> NDArray[np.float64]:
    ranks = np.empty(len(items))
    for position in range(len(items)):
        ranks[position] = per_cost(gains[position], costs[items[position]])
    return ranks


def start_value(cursor: Cursor, constraints: Constraints) -> float:
    """Return the value of a cursor that has picked nothing yet."""
    value = cursor.value()
    if value == -np.inf:
        subset = constraints.given.tolist()
        raise ValueError(f"f is -inf on the starting set {subset}, so no item has a gain")
    return value


def as_selection(
    f: Objective,
    constraints: Constraints,
    indices: NDArray[np.int64],
    gains: NDArray[np.float64],
    start: float,
) -> Selection:
    """Describe picks that were made from a set of value `start`."""
    value = float(gains.sum()) + (0.0 if len(constraints.given) else start)
    if not value < np.inf:
        raise ValueError(f"the value of {f!r} overflows; rescale its data or its weights")
    reason = constraints.stop_reason(indices, unconstrained_stop(f, constraints))
    return Selection(indices, gains, value, reason)


def unconstrained_stop(f: Objective, constraints: Constraints) -> StopReason:
    """Say why a run ends when the constraints would allow more."""
    return StopReason.RANK if wants_all_k(f, constraints) else StopReason.NO_GAIN


def replay(f: Objective, constraints: Constraints, indices: NDArray[np.int64]) -> Selection:
    """Describe a set that was found by other means than one pick at a time."""
    run = Run(f, constraints)
    for position, item in enumerate(indices):
        run.take(item, run.cursor.gains(indices[position : position + 1])[0])
    return run.selection()


def best_within_caps(
    constraints: Constraints, items: NDArray[np.int64], gains: NDArray[np.float64]
) -> NDArray[np.int64]:
    """Return positions in `items` by falling gain, leaving out those beyond their group's cap."""
    order = np.argsort(-gains, kind="stable")
    if not constraints.group.size:
        return order
    by_group = np.argsort(constraints.group[items[order]], kind="stable")
    group = constraints.group[items[order[by_group]]]
    place_in_group = np.arange(len(order)) - np.searchsorted(group, group)
    return order[np.sort(by_group[place_in_group < constraints.room[group]])]


def while_allowed(
    constraints: Constraints, taken: NDArray[np.int64], offered: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Return `taken`, followed by each offered item that the constraints still allow."""
    allowance, items, limit = constraints.after(taken), taken.tolist(), constraints.most_picks
    for item in offered.tolist():
        if len(items) >= limit:
            break
        if allowance.allows(item):
            allowance.take(item)
            items.append(item)
    return np.array(items, np.int64)


def rankings(constraints: Constraints) -> tuple[bool, ...]:
    """Return `by_cost` for each run that greedy makes.

    Under a budget there are two. Ranking by gain per cost can miss one valuable item
    altogether, and ranking by gain starts with the best single item.
    """
    return (True, False) if constraints.costs.size else (False,)


def wants_all_k(f: Objective, constraints: Constraints) -> bool:
    """Say whether a larger set is preferred whatever its value."""
    return f.exact_size and constraints.k is not None


def best_of(f: Objective, constraints: Constraints, selections: Iterable[S]) -> S:
    """Return the best selection; of equal ones, the first."""
    by_size = wants_all_k(f, constraints)
    return max(selections, key=lambda one: (len(one) if by_size else 0, one.value))
