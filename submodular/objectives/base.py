"""What every objective offers, and the sums and multiples that its operators make."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from submodular.core.checks.alignment import require_aligned
from submodular.core.checks.arguments import as_positive
from submodular.core.checks.arrays import NO_INTEGERS, as_indices, is_on_gpu, read_only
from submodular.core.gpu.runtime import refuse_on_gpu
from submodular.core.native.engine import either
from submodular.core.native.threads import map_ranges
from submodular.objectives.combined_states import CalledFromPython, SumState, WrappedState
from submodular.objectives.shortcuts import Shortcuts
from submodular.objectives.states import Cursor, Floats, Indices, State, T

# How much of `gain_cost` NumPy gets through in a second.
_ARRAY_WORK_PER_SECOND = 2.5e9


class Objective(Shortcuts, ABC):
    """A function of the subsets of `range(n)`. It is immutable and picklable.

    A subclass sets `n`, declares what it can prove, and implements `start`.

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
    vectorised : bool
        Called from Python, the state's `gain` also takes an array of items, and its methods run
        at NumPy's speed. A small job then need not wait for the compiler.
    concurrent_gains : bool
        Several threads may call the state's `gain` at once, for different items.
    catches_up : bool
        An item's gain gets dearer with each pick made since it was last asked for.
    gain_cost : float
        Roughly how many multiply-adds one gain takes.
    first_gains : (n,) array or None
        Every item's gain on the empty set, where that is known already.
    reserved : int64 array
        Items that are never chosen, and whose gain is never asked for.
    is_modular : bool
        Every gain stays at `first_gains`.
    row_labels : pandas frame or None
        The index of the data, with which Series of groups or costs must agree.
    """

    n: int
    monotone = False
    submodular = False
    submodular_information = False
    exact_size = False
    compiled = True
    vectorised = False
    concurrent_gains = True
    catches_up = False
    gain_cost = 100.0
    first_gains: Floats | None = None
    reserved: Indices = NO_INTEGERS
    is_modular = False
    row_labels: object = None

    @abstractmethod
    def start(self, capacity: int) -> State:
        """Return a new state for the empty set, with room for `capacity` items; see `states`."""

    def cursor(self, capacity: int, given: Indices = NO_INTEGERS) -> Cursor:
        """Return a cursor at the set `given`. An objective on a GPU has its own kind."""
        return Cursor(self, capacity, given)

    def on_device(self, gpu: bool) -> "Objective":
        """Return this objective on a GPU, or on the host."""
        if gpu:
            refuse_on_gpu(f"the objective {self!r}")
        return self

    def on_its_device(self) -> AbstractContextManager[None]:
        """Return the context in which to use a cursor."""
        return nullcontext()

    def with_scores(self, scores: Floats) -> "Objective | None":
        """Return this objective plus `Modular(scores)`, in a form that keeps its shortcuts."""
        return None

    def complement(self) -> "Objective | None":
        """Return the objective T ↦ f(all items but T) − f(all items)."""
        return None

    def ceiling(self, items: Indices) -> float:
        """Return the value of very many items, or a proven upper bound that is quicker to find."""
        return self(items)

    def adding_cost(self, count: int) -> float:
        """Return roughly how many multiply-adds it takes to add so many items to a state."""
        return count * self.gain_cost

    def gamma_floor(self) -> float:
        """Return a proven lower bound on the submodularity ratio γ of a monotone function."""
        return 1.0 if self.submodular else 0.0

    def __call__(self, indices: ArrayLike) -> float:
        """Return the value of a set of items. An index that is repeated counts once."""
        items = as_indices(indices, "indices", self.n)
        return self.on_either_engine(
            lambda: self.cursor(0, items).value(), len(items), 2e-5 * len(items)
        )

    def values(self, masks: ArrayLike) -> Floats:
        """Return the values of many sets, given as the rows of a boolean (sets, n) array."""
        masks = np.asarray(masks)
        if masks.dtype != np.bool_ or masks.ndim != 2 or masks.shape[1] != self.n:
            raise ValueError(
                f"masks must be a boolean array with {self.n} columns, "
                f"got shape {masks.shape} and dtype {masks.dtype}"
            )
        capacity, items = int(masks.sum(axis=1).max(initial=0)), np.arange(self.n)

        def values_of(start: int, stop: int) -> Floats:
            return Cursor(self, capacity).values_with(items, masks[start:stop])

        work = len(masks) * capacity * self.gain_cost if self.compiled else 0
        return np.concatenate(map_ranges(values_of, len(masks), work))

    def on_either_engine(
        self,
        job: Callable[[], T],
        gains: float,
        seconds: float = 0.0,
        rng: "np.random.Generator | None" = None,
    ) -> T:
        """Run a job of so many gains and further seconds; on arrays, if that spares compiling."""
        first_state = rng and rng.bit_generator.state

        def attempt() -> T:
            if rng and first_state:  # An abandoned attempt may have drawn from it.
                rng.bit_generator.state = first_state
            return job()

        seconds += gains * self.gain_cost / _ARRAY_WORK_PER_SECOND
        return either(attempt, attempt, seconds) if self.vectorised else job()

    def __add__(self, other: "Objective") -> "Objective":
        if not isinstance(other, Objective):
            return NotImplemented
        if self.n != other.n:
            raise ValueError(
                "objectives can be added only over the same items, "
                f"got {self.n} and {other.n} items"
            )
        require_aligned(left=self.row_labels, right=other.row_labels)
        for f, g in (self, other), (other, self):
            if g.is_modular and (merged := f.with_scores(np.asarray(g.first_gains))):
                return merged
        return Sum(self, other)

    def __radd__(self, other: int) -> "Objective":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for `sum`

    def __mul__(self, factor: float) -> "Objective":
        return Scaled(self, factor)

    __rmul__ = __mul__
    __array_ufunc__ = None  # A NumPy scalar on the left then defers to `__rmul__`.

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n} items>"


class Sum(Objective):
    """Objectives over the same items, added up."""

    def __init__(self, *terms: Objective) -> None:
        self.terms: list[Objective] = []
        for term in terms:
            self.terms += term.terms if isinstance(term, Sum) else [term]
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
    """factor · (inner(S ∪ items) − offset). `maximize` works on `inner`, to keep its shortcuts."""

    def __init__(self, inner: Objective, factor: float, items: Indices, offset: float) -> None:
        self.inner, self.factor, self.items, self.offset = inner, factor, items, offset
        inherit(self, (inner,))
        self.reserved = np.union1d(inner.reserved, items)
        self._is_inert = read_only(np.bincount(items, minlength=self.n) > 0)

    def start(self, capacity: int) -> WrappedState:
        inner = Cursor(self.inner, capacity, self.items).state
        return WrappedState(inner, self.factor, self._is_inert, self.offset)

    def adding_cost(self, count: int) -> float:
        return self.inner.adding_cost(count)

    def gamma_floor(self) -> float:
        return self.inner.gamma_floor()


class Scaled(Wrapper):
    """What `factor * f` returns."""

    def __init__(self, f: Objective, factor: float) -> None:
        super().__init__(f, as_positive(factor, "an objective's factor"), NO_INTEGERS, 0.0)
        self.first_gains = None if f.first_gains is None else self.factor * f.first_gains
        self.is_modular = f.is_modular

    def with_scores(self, scores: Floats) -> Objective | None:
        inner = self.inner.with_scores(scores / self.factor)
        return inner and Scaled(inner, self.factor)

    def complement(self) -> Objective | None:
        inner = self.inner.complement()
        return inner and Scaled(inner, self.factor)


def inherit(objective: Objective, parts: tuple[Objective, ...]) -> None:
    """Declare for `objective` what follows from its parts."""
    if any(map(is_on_gpu, parts)):
        refuse_on_gpu("a combination of objectives")
    objective.n = parts[0].n
    shapes = "monotone", "submodular", "submodular_information"
    for name in *shapes, "compiled", "vectorised", "concurrent_gains":
        setattr(objective, name, all(getattr(part, name) for part in parts))
    for name in "exact_size", "catches_up":
        setattr(objective, name, any(getattr(part, name) for part in parts))
    objective.gain_cost = sum(part.gain_cost for part in parts)
    labels = (part.row_labels for part in parts if part.row_labels is not None)
    objective.row_labels = next(labels, None)
    if reserved := [part.reserved for part in parts if len(part.reserved)]:
        objective.reserved = reduce(np.union1d, reserved)


def require_objective(f: object, name: str = "f") -> None:
    """Raise `TypeError` unless `f` is an objective."""
    if not isinstance(f, Objective):
        remedy = "; wrap a function as SetFunction(func, n)" if callable(f) else ""
        raise TypeError(
            f"{name} must be an objective such as FacilityLocation(X), "
            f"got {type(f).__name__}{remedy}"
        )
