"""What every objective offers."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.core.checks.arrays import NO_INTEGERS, as_indices, read_only
from submodular.core.constraints import Constraints
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.threads import map_ranges
from submodular.core.progress import Progress
from submodular.core.selection import Selection
from submodular.objectives.states import Checkpoint, Cursor, State, value_with


class Objective(ABC):
    """A function of the subsets of `range(n)`. It is immutable and picklable.

    A subclass sets `n`, declares what it can prove, and implements `start`. The other methods
    that it may override are shortcuts, which optimisers take when they return a result.

    Attributes
    ----------
    n : int
        The number of items.
    monotone : bool
        No gain is negative.
    submodular : bool
        No gain rises as the set grows. This makes laziness valid.
    submodular_information : bool
        The mutual information with any fixed set is submodular too.
    exact_size : bool
        Sets of different sizes cannot be compared by value. With a k, optimisers go on through
        negative gains, stop only at a gain of −inf, and prefer the larger of two sets.
    compiled : bool
        The state's methods compile. Otherwise the optimisers' loops run as plain Python.
    concurrent_gains : bool
        Several threads may call the state's `gain` at once, for different items.
    catches_up : bool
        An item's gain gets dearer with each pick made since it was last asked for.
    gain_cost : float
        Roughly how many multiply-adds one gain takes.
    first_gains : (n,) array or None
        Every item's gain on the empty set, where that is known already.
    reserved : int64 array
        Items that are never chosen.
    """

    n: int
    monotone = False
    submodular = False
    submodular_information = False
    exact_size = False
    compiled = True
    concurrent_gains = True
    catches_up = False
    gain_cost = 100.0
    first_gains: NDArray[np.float64] | None = None
    reserved: NDArray[np.int64] = NO_INTEGERS

    @abstractmethod
    def start(self, capacity: int) -> State:
        """Return a new state for the empty set, with room for `capacity` items; see `states`."""

    def cursor(self, capacity: int, given: NDArray[np.int64] = NO_INTEGERS) -> Cursor:
        """Return a cursor at the set `given`. An objective on a GPU has its own kind."""
        return Cursor(self, capacity, given)

    def fast_greedy(self, constraints: Constraints, progress: Progress) -> Selection | None:
        """Return greedy's selection under all the constraints, by a route of this objective's."""
        return None

    def gain_bounds(self, state: Any, items: NDArray[np.int64]) -> NDArray[np.float64] | None:
        """Return close upper bounds on many gains, if that is quicker than finding the gains."""
        return None

    def cheaper_state(self, state: Any, items: NDArray[np.int64]) -> tuple[State, float] | None:
        """Return a state that can replace `state` while only `items` are added, and its gain cost.

        Lazy greedy asks from time to time, while most of its picks are still to come.
        """
        return None

    def fast_refine(self, selection: Selection, constraints: Constraints) -> Selection | None:
        """Return `selection` improved by swaps until none helps, by a route of this objective's."""
        return None

    def fast_swaps(
        self, members: NDArray[np.int64], constraints: Constraints, tolerance: float
    ) -> NDArray[np.int64] | None:
        """Return `members` after one pass of swaps that each gain more than `tolerance`."""
        return None

    def with_scores(self, scores: NDArray[np.float64]) -> "Objective | None":
        """Return this objective plus `Modular(scores)`, in a form that keeps its shortcuts."""
        return None

    def complement(self) -> "Objective | None":
        """Return the objective T ↦ f(all items but T) − f(all items)."""
        return None

    def ceiling(self, items: NDArray[np.int64]) -> float:
        """Return the value of very many items, or a proven upper bound that is quicker to find."""
        return self(items)

    def upper_bound(self, selection: Selection, constraints: Constraints) -> float | None:
        """Return a proven bound on the best `value`, in place of the one for monotone functions."""
        return None

    @property
    def bounds_itself(self) -> bool:
        """Whether `upper_bound` returns a bound."""
        return type(self).upper_bound is not Objective.upper_bound

    def adding_cost(self, count: int) -> float:
        """Return roughly how many multiply-adds it takes to add so many items to a state."""
        return count * self.gain_cost

    def gamma_floor(self) -> float:
        """Return a proven lower bound on the submodularity ratio γ of a monotone function."""
        return 1.0 if self.submodular else 0.0

    def __call__(self, indices: ArrayLike) -> float:
        """Return the value of a set of items. An index that is repeated counts once."""
        return self.cursor(0, as_indices(indices, "indices", self.n)).value()

    def values(self, masks: ArrayLike) -> NDArray[np.float64]:
        """Return the values of many sets, given as the rows of a boolean (sets, n) array."""
        masks = np.asarray(masks)
        if masks.dtype != np.bool_ or masks.ndim != 2 or masks.shape[1] != self.n:
            raise ValueError(
                f"masks must be a boolean array with {self.n} columns, "
                f"got shape {masks.shape} and dtype {masks.dtype}"
            )
        rows, values = read_only(masks), np.empty(len(masks))
        capacity = int(rows.sum(axis=1).max(initial=0))

        def fill(start: int, stop: int) -> None:
            cursor, members = Cursor(self, capacity), np.empty(self.n, np.int64)
            cursor.call(
                _fill_values, cursor.checkpoint(), rows[start:stop], members, values[start:stop]
            )

        map_ranges(fill, len(rows), len(rows) * capacity * self.gain_cost if self.compiled else 0)
        return values

    def __add__(self, other: "Objective") -> "Objective":
        from submodular.objectives.combinators import add_objectives

        return add_objectives(self, other) if isinstance(other, Objective) else NotImplemented

    def __radd__(self, other: int) -> "Objective":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for `sum`

    def __mul__(self, factor: float) -> "Objective":
        from submodular.objectives.combinators import Scaled

        return Scaled(self, factor)

    __rmul__ = __mul__
    __array_ufunc__ = None  # A NumPy scalar on the left then defers to `__rmul__`.

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n} items>"


def require_objective(f: object, name: str = "f") -> None:
    """Raise `TypeError` unless `f` is an objective."""
    if not isinstance(f, Objective):
        remedy = "; wrap a function as SetFunction(func, n)" if callable(f) else ""
        raise TypeError(
            f"{name} must be an objective such as FacilityLocation(X), "
            f"got {type(f).__name__}{remedy}"
        )


@jit_in_place
def _fill_values(state: State, empty: Checkpoint, masks: Any, members: Any, values: Any) -> None:
    for row in range(len(masks)):
        size = 0
        for item in range(masks.shape[1]):
            members[size] = item
            size += masks[row, item]
        values[row] = value_with(state, empty, members[:size])
