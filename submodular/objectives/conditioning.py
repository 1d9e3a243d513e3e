"""Objectives that are measured against a fixed set: conditional gain and mutual information."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from submodular.core.checks.arrays import as_indices, read_only
from submodular.core.native.compiling import compiled_methods, jitable_in_place
from submodular.objectives.base import Objective, Wrapper, inherit, require_objective
from submodular.objectives.states import Cursor, Indices, State


@compiled_methods
class ConditionedState(NamedTuple):
    inner: State
    is_inert: NDArray[np.bool_]
    offset: float

    def gain(self, item: int) -> float:
        return 0.0 if self.is_inert[item] else self.inner.gain(item)

    def add(self, item: int) -> None:
        if not self.is_inert[item]:
            self.inner.add(item)

    def current_value(self) -> float:
        return self.inner.current_value() - self.offset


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
        require_objective(f)
        super().__init__(f, 1.0, as_indices(items, "items", f.n))
        self._offset, self.vectorised = _finite_value(f, self.items, "items"), False

    def start(self, capacity: int) -> ConditionedState:
        inner = Cursor(self.inner, capacity, self.items).state
        return ConditionedState(inner, _mask(self.items, self.n), self._offset)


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
        require_objective(f)
        self.inner, self.query, self.n = f, as_indices(query, "query", f.n), f.n
        inherit(self, (f,))
        self.monotone, self.submodular = f.submodular, f.submodular_information
        self.submodular_information = self.exact_size = self.vectorised = False
        self.gain_cost *= 2
        self.reserved = np.union1d(f.reserved, self.query)
        self._offset = -_finite_value(f, self.query, "query")

    def start(self, capacity: int) -> ConditionedState:
        informed = Cursor(self.inner, capacity, self.query).state
        both = InformationState(self.inner.start(capacity), informed)
        return ConditionedState(both, _mask(self.query, self.n), self._offset)

    def adding_cost(self, count: int) -> float:
        return 2 * self.inner.adding_cost(count)


@jitable_in_place
def _information(plain: float, informed: float) -> float:
    if informed == -np.inf:
        raise ValueError(
            "the mutual information is undefined, because f is -inf on some items together with "
            "the query; for a log-determinant, add a ridge"
        )
    return plain - informed


def _finite_value(f: Objective, items: Indices, name: str) -> float:
    value = f(items)
    if value == -np.inf:
        raise ValueError(f"f is -inf on {name}, {items.tolist()}, so nothing can be added to them")
    return value


def _mask(items: Indices, n: int) -> NDArray[np.bool_]:
    mask = np.zeros(n, np.bool_)
    mask[items] = True
    return read_only(mask)
