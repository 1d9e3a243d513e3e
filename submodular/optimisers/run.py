"""What the optimisers share: a set that grows within the constraints, and how results compare."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from submodular.core.checks.arrays import NO_FLOATS
from submodular.core.constraints import Constraints
from submodular.core.native.compiling import jitable_in_place
from submodular.core.selection import Selection, StopReason
from submodular.objectives.base import Objective
from submodular.objectives.states import Cursor, Floats, Indices

S = TypeVar("S", bound=Selection)


class Run:
    """One pass of picks, each of which gains more than `floor`.

    With `by_cost`, items are ranked by gain per unit of cost. With `pads`, a run that has a k
    goes on to it whatever the gains, as it does for an objective of exact size.
    """

    def __init__(
        self,
        f: Objective,
        constraints: Constraints,
        by_cost: bool = False,
        *,
        pads: bool = False,
        cursor: Cursor | None = None,
    ) -> None:
        self.f, self.constraints = f, constraints
        self.limit = constraints.most_picks
        self.cursor = cursor or f.cursor(self.limit, constraints.given)
        self.allowance = constraints.start()
        self.indices, self.gains = np.empty(self.limit, np.int64), np.empty(self.limit)
        self.size = 0
        self.floor = -np.inf if (pads or f.exact_size) and constraints.k is not None else 0.0
        self.costs = constraints.relative_costs() if by_cost else NO_FLOATS
        self.start_value = self.cursor.value()
        if self.start_value == -np.inf:
            subset = constraints.given.tolist()
            raise ValueError(f"f is -inf on the starting set {subset}, so no item has a gain")

    def ranks(self, items: Indices, gains: Floats) -> Floats:
        """Return `per_cost` for each item, or the gains themselves."""
        if not self.costs.size:
            return gains
        with np.errstate(over="ignore"):
            return np.where(gains > 0, gains / self.costs[items], gains * self.costs[items])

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


def as_selection(
    f: Objective, constraints: Constraints, indices: Indices, gains: Floats, start: float
) -> Selection:
    """Describe picks that were made from a set of value `start`."""
    value = float(gains.sum()) + (0.0 if len(constraints.given) else start)
    reason = constraints.stop_reason(indices, unconstrained_stop(f, constraints))
    return Selection(indices, gains, unless_overflowed(f, value), reason)


def unless_overflowed(f: Objective, value: float) -> float:
    if not value < np.inf:
        raise ValueError(f"the value of {f!r} overflows; rescale its data or its weights")
    return value


def unconstrained_stop(f: Objective, constraints: Constraints) -> StopReason:
    """Say why a run ends when the constraints would allow more."""
    return StopReason.RANK if wants_all_k(f, constraints) else StopReason.NO_GAIN


def replay(f: Objective, constraints: Constraints, indices: Indices) -> Selection:
    """Describe a set that was found by other means than one pick at a time."""
    run = Run(f, constraints)
    for position, item in enumerate(indices):
        run.take(item, run.cursor.gains(indices[position : position + 1])[0])
    return run.selection()


def while_allowed(constraints: Constraints, taken: Indices, offered: Indices) -> Indices:
    """Return `taken`, followed by each offered item that the constraints still allow."""
    allowance, items, limit = constraints.after(taken), taken.tolist(), constraints.most_picks
    for item in offered.tolist():
        if len(items) >= limit:
            break
        if allowance.allows(item):
            allowance.take(item)
            items.append(item)
    return np.array(items, np.int64)


def wants_all_k(f: Objective, constraints: Constraints) -> bool:
    """Say whether a larger set is preferred whatever its value."""
    return f.exact_size and constraints.k is not None


def best_of(f: Objective, constraints: Constraints, selections: Iterable[S]) -> S:
    """Return the best selection; of equal ones, the first."""
    by_size = wants_all_k(f, constraints)
    return max(selections, key=lambda one: (len(one) if by_size else 0, one.value))
