"""Greedy under a budget: the better of a run by gain and a run by gain per cost."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import numpy as np

from submodular.core.checks.arrays import Indices
from submodular.core.constraints.limits import Constraints
from submodular.core.native.compiling import jitable_in_place

_TIE = 1e-11  # Values and outlays that agree to this share differ only by rounding.


class HasIndices(Protocol):
    @property
    def indices(self) -> Indices: ...


R = TypeVar("R", bound=HasIndices | Indices)


def best_run(
    constraints: Constraints, run: Callable[[bool], R], values: Callable[[list[R]], Sequence[float]]
) -> R:
    """Return `run(by_cost=False)` or, under a budget, the better of that and `run(True)`.

    Gain per cost alone can spend the budget on crumbs, and the run by gain opens with the best
    single item. `values` rates the two results.
    """
    by_gain = run(False)
    if constraints.budget is None:
        return by_gain
    runs = [by_gain, run(True)]
    picks = [each if isinstance(each, np.ndarray) else each.indices for each in runs]
    if np.array_equal(picks[0], picks[1]):
        return by_gain
    outlays = [constraints.costs[each].sum() for each in picks]
    return runs[int(second_is_better(values(runs), outlays))]


@jitable_in_place
def second_is_better(values: Sequence[float], outlays: Sequence[float]) -> bool:
    """Compare two runs. Of equally good ones the cheaper wins, and then the first."""
    if abs(values[1] - values[0]) > _TIE * max(abs(values[0]), abs(values[1])):
        return values[1] > values[0]
    return outlays[0] - outlays[1] > _TIE * outlays[0]
