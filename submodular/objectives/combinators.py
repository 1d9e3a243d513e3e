"""Sums and multiples of objectives."""

import dataclasses
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arguments import as_positive
from submodular.core.checks.arrays import NO_INTEGERS
from submodular.core.constraints import Constraints
from submodular.core.native.compiling import compiled_methods
from submodular.core.progress import Progress
from submodular.core.selection import Selection
from submodular.objectives.base import Objective
from submodular.objectives.modular import Modular
from submodular.objectives.states import State, add_items, fill_gains, read_value


@compiled_methods
class SumState(NamedTuple):
    left: State
    right: State

    def gain(self, item: int) -> float:
        return self.left.gain(item) + self.right.gain(item)

    def add(self, item: int) -> None:
        self.left.add(item)
        self.right.add(item)

    def current_value(self) -> float:
        return self.left.current_value() + self.right.current_value()


@compiled_methods
class ScaledState(NamedTuple):
    inner: State
    factor: float

    def gain(self, item: int) -> float:
        return self.factor * self.inner.gain(item)

    def add(self, item: int) -> None:
        self.inner.add(item)

    def current_value(self) -> float:
        return self.factor * self.inner.current_value()


class CalledFromPython(NamedTuple):
    """A compiled state inside one that runs as Python."""

    inner: State

    def gain(self, item: int) -> float:
        gains = np.empty(1)
        fill_gains(self.inner, np.array([item], np.int64), gains)
        return gains[0]

    def add(self, item: int) -> None:
        add_items(self.inner, np.array([item], np.int64))

    def current_value(self) -> float:
        return read_value(self.inner)


def add_objectives(f: Objective, g: Objective) -> Objective:
    """Return `f + g`."""
    if f.n != g.n:
        raise ValueError(
            f"objectives can be added only over the same items, got {f.n} and {g.n} items"
        )
    for one, other in (f, g), (g, f):
        plain = other.inner if isinstance(other, Scaled) else other
        if type(plain) is Modular and (merged := one.with_scores(np.asarray(other.first_gains))):
            return merged
    return Sum(f, g)


class Sum(Objective):
    """Objectives over the same items, added up."""

    def __init__(self, *terms: Objective) -> None:
        self.terms: list[Objective] = []
        for term in terms:
            self.terms += term.terms if isinstance(term, Sum) else [term]
        self.n = terms[0].n
        inherit(self, terms)
        firsts = [term.first_gains for term in terms if term.first_gains is not None]
        self.first_gains = np.sum(firsts, axis=0) if len(firsts) == len(terms) else None

    def start(self, capacity: int) -> State:
        states = [
            CalledFromPython(term.start(capacity))
            if term.compiled and not self.compiled
            else term.start(capacity)
            for term in self.terms
        ]
        return reduce(SumState, states)

    def complement(self) -> Objective | None:
        terms = [each for term in self.terms if (each := term.complement())]
        return Sum(*terms) if len(terms) == len(self.terms) else None

    def adding_cost(self, count: int) -> float:
        return sum(term.adding_cost(count) for term in self.terms)

    def gamma_floor(self) -> float:
        return min(term.gamma_floor() if term.monotone else 0.0 for term in self.terms)


class Wrapper(Objective):
    """`factor` times the gain of `inner` on top of `items`. It keeps the shortcuts of `inner`."""

    def __init__(self, inner: Objective, factor: float, items: NDArray[np.int64]) -> None:
        self.inner, self.factor, self.items, self.n = inner, factor, items, inner.n
        inherit(self, (inner,))
        self.reserved = np.union1d(inner.reserved, items)

    def fast_greedy(self, constraints: Constraints, progress: Progress) -> Selection | None:
        selection = self.inner.fast_greedy(self._given(constraints), progress)
        return None if selection is None else _scale(selection, self.factor)

    def fast_refine(self, selection: Selection, constraints: Constraints) -> Selection | None:
        refined = self.inner.fast_refine(self._unscale(selection), self._given(constraints))
        return None if refined is None else _scale(refined, self.factor)

    def fast_swaps(
        self, members: NDArray[np.int64], constraints: Constraints, tolerance: float
    ) -> NDArray[np.int64] | None:
        return self.inner.fast_swaps(members, self._given(constraints), tolerance / self.factor)

    def upper_bound(self, selection: Selection, constraints: Constraints) -> float | None:
        bound = self.inner.upper_bound(self._unscale(selection), self._given(constraints))
        return None if bound is None else max(selection.value, self.factor * bound)

    @property
    def bounds_itself(self) -> bool:
        return self.inner.bounds_itself

    def adding_cost(self, count: int) -> float:
        return self.inner.adding_cost(count)

    def gamma_floor(self) -> float:
        return self.inner.gamma_floor()

    def _given(self, constraints: Constraints) -> Constraints:
        more = np.setdiff1d(self.items, constraints.given)
        return constraints._replace(given=np.concatenate([more, constraints.given]))

    def _unscale(self, selection: Selection) -> Selection:
        return _scale(selection, 1 / self.factor)


class Scaled(Wrapper):
    """What `factor * f` returns."""

    def __init__(self, f: Objective, factor: float) -> None:
        super().__init__(f, as_positive(factor, "an objective's factor"), NO_INTEGERS)
        self.first_gains = None if f.first_gains is None else self.factor * f.first_gains

    def start(self, capacity: int) -> ScaledState:
        return ScaledState(self.inner.start(capacity), self.factor)

    def with_scores(self, scores: NDArray[np.float64]) -> Objective | None:
        inner = self.inner.with_scores(scores / self.factor)
        return inner and Scaled(inner, self.factor)

    def complement(self) -> Objective | None:
        inner = self.inner.complement()
        return inner and Scaled(inner, self.factor)


def inherit(objective: Objective, parts: tuple[Objective, ...]) -> None:
    """Declare for `objective` what follows from its parts."""
    for name in "monotone", "submodular", "submodular_information", "compiled", "concurrent_gains":
        setattr(objective, name, all(getattr(part, name) for part in parts))
    for name in "exact_size", "catches_up":
        setattr(objective, name, any(getattr(part, name) for part in parts))
    objective.gain_cost = sum(part.gain_cost for part in parts)
    if reserved := [part.reserved for part in parts if len(part.reserved)]:
        objective.reserved = reduce(np.union1d, reserved)


def _scale(selection: Selection, factor: float) -> Selection:
    return dataclasses.replace(
        selection, gains=factor * selection.gains, value=factor * selection.value
    )
