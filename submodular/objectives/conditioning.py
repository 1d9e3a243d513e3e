"""Objectives that are measured against a fixed set: conditional gain and mutual information."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from submodular.core.checks.arrays import as_indices
from submodular.core.native.compiling import compiled_methods, jitable_in_place
from submodular.objectives.base import Objective, Wrapper, inherit, require_objective
from submodular.objectives.combined_states import WrappedState
from submodular.objectives.states import Indices, State


@compiled_methods
class InformationState(NamedTuple):
    plain: State
    informed: State  # also holds the query

    def gain(self, item: int) -> float:
        return _information(self.plain.gain(item), self.informed.gain(item))

    def add(self, item: int) -> None:
        self.plain.add(item)
        self.informed.add(item)

    def current_value(self) -> float:
        return _information(self.plain.current_value(), self.informed.current_value())


class ConditionalGain(Wrapper):
    """f(S ∪ P) − f(P): what a set adds to the items P, which are never chosen themselves.

    It is monotone or submodular if `f` is. Unlike `given`, it can apply to one term of a sum.

    Examples
    --------
    >>> from submodular import SetCover
    >>> ConditionalGain(SetCover([{1, 2}, {2, 3}]), [0])([1])
    1.0
    """

    def __init__(self, f: Objective, items: ArrayLike) -> None:
        super().__init__(f, 1.0, *_with_value(f, items, "items"))


class MutualInformation(Objective):
    """f(S) + f(Q) − f(S ∪ Q): how much of the query items Q a set accounts for.

    Include the query's rows among the items of `f`. They are never chosen, and count as absent
    from any S. It is monotone if `f` is submodular. It is submodular for facility location,
    feature-based functions, set cover, graph cut, and their sums and conditional gains.

    Examples
    --------
    >>> from submodular import SetCover, maximize
    >>> f = MutualInformation(SetCover([{1, 2, 3}, {4}, {4, 5}]), query=[2])
    >>> maximize(f, 1).indices
    array([1])
    """

    def __init__(self, f: Objective, query: ArrayLike) -> None:
        self.informed = Wrapper(f, 1.0, *_with_value(f, query, "query"))
        inherit(self, (self.informed,))
        self.monotone, self.submodular = f.submodular, f.submodular_information
        self.submodular_information = self.exact_size = self.vectorised = False
        self.gain_cost *= 2

    def start(self, capacity: int) -> WrappedState:
        informed = self.informed.start(capacity)
        both = InformationState(self.informed.inner.start(capacity), informed.inner)
        return informed._replace(inner=both, offset=-informed.offset)

    def adding_cost(self, count: int) -> float:
        return 2 * self.informed.adding_cost(count)


@jitable_in_place
def _information(plain: float, informed: float) -> float:
    if informed == -np.inf:
        raise ValueError(
            "the mutual information is undefined, because f is -inf on some items together with "
            "the query; for a log-determinant, add a ridge"
        )
    return plain - informed


def _with_value(f: Objective, indices: ArrayLike, name: str) -> tuple[Indices, float]:
    require_objective(f)
    items = as_indices(indices, name, f.n)
    if (value := f(items)) == -np.inf:
        raise ValueError(f"f is -inf on {name}, {items.tolist()}, so nothing can be added to them")
    return items, value
