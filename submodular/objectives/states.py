"""An objective's state: one growing set, in the form that optimisers work on.

A state is a `NamedTuple`, marked `@compiled_methods` unless its objective sets
`compiled = False`. Its fields are numbers, arrays and other such tuples, under three rules:

- Data that never changes is best held in read-only arrays, which are never copied.
- Whatever `add` or `gain` changes is held in writable 1-D arrays. A `Snapshot` copies exactly
  these, which is how optimisers go back to a smaller set.
- A writable 2-D array is a log, such as a Cholesky factor. It is only appended to, its extent is
  held in a 1-D array, and it is never copied.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import NO_INTEGERS, Floats, Indices, read_only
from submodular.core.native.compiling import compiled_as, compiled_methods, jit_in_place
from submodular.core.native.threads import map_ranges
from submodular.core.native.toolchain import Patience, patience

T = TypeVar("T")

# About a twentieth of a second of multiply-adds. Compiled loops return this often, for Ctrl-C.
WORK_PER_CALL = 5e8
_WORK_PER_BLOCK = 2**19  # Gains on arrays are taken in blocks that stay in the cache.


class State(Protocol):
    """The methods of a state. Neither `gain` nor `add` is ever passed a member of the set."""

    def gain(self, item: int) -> float:
        """Return f(S + item) − f(S), which may be −inf but not NaN."""

    def add(self, item: int) -> None:
        """Add an item. After one of gain −inf, the value and every gain are −inf."""

    def current_value(self) -> float:
        """Return f(S)."""


class Stateful(Protocol):
    """What a cursor needs of an `Objective`, which describes these."""

    compiled: bool
    vectorised: bool
    concurrent_gains: bool
    gain_cost: float
    first_gains: Floats | None

    def start(self, capacity: int) -> State: ...

    def adding_cost(self, count: int) -> float: ...


@compiled_methods
class Snapshot(NamedTuple):
    """The bytes of a state's changing arrays, and a copy of them from an earlier time."""

    live: tuple[NDArray[np.uint8], ...]
    saved: tuple[NDArray[np.uint8], ...]

    def restore(self) -> None:
        for position in range(len(self.live)):
            _copy(self.live[position], self.saved[position])


class Cursor:
    """A state as Python code drives it, whether or not it is compiled.

    It starts at the set `given`, with room for `capacity` more items. `evaluations` counts the
    values and gains that its methods have computed; for a `SetFunction`, those are its calls.
    """

    on_arrays = False

    def __init__(self, objective: Stateful, capacity: int, given: Indices = NO_INTEGERS) -> None:
        self.objective = objective
        self.on_arrays = objective.vectorised and is_on_arrays()
        self.state = objective.start(capacity + len(given))
        self.gain_cost = objective.gain_cost
        self.evaluations = 0
        self.known_gains = objective.first_gains  # every item's, until the state changes
        self._value_is_counted = False
        self._live: tuple[NDArray[np.uint8], ...] = ()
        self.add(given)

    def call(self, loop: Callable[..., T], *args: object) -> T:
        """Return `loop(state, *args)` for a `jit` function, uncompiled if the state is."""
        self.known_gains = None
        return self._runnable(loop)(self.state, *args)

    def add(self, items: Indices) -> None:
        step = adds_per_call(self.objective, len(items))
        for start in range(0, len(items), step):
            self.call(add_items, items[start : start + step])
        self._value_is_counted = False

    def value(self) -> float:
        self._count(0)
        return float(self._runnable(read_value)(self.state))

    def gains(self, items: Indices) -> Floats:
        self._count(len(items))
        if self.known_gains is not None:
            return self.known_gains[items]
        gains = np.empty(len(items))

        def fill(start: int, stop: int) -> None:
            self.call(fill_gains, items[start:stop], gains[start:stop])

        if self.on_arrays:
            step = 1 + int(_WORK_PER_BLOCK / self.gain_cost)
            for start in range(0, len(items), step):
                with np.errstate(over="ignore"):  # The selection's value reports it.
                    block = slice(start, start + step)
                    gains[block] = self.state.gain(items[block])  # type: ignore[arg-type]
        elif self.objective.compiled and self.objective.concurrent_gains:
            map_ranges(fill, len(items), len(items) * self.gain_cost)
        else:
            fill(0, len(items))
        return gains

    def values_with(self, items: Indices, masks: NDArray[np.bool_]) -> Floats:
        """Return the set's value with the `items` that each row of `masks` marks. It is used up."""
        values = np.empty(len(masks))
        self.call(_fill_values, self.snapshot(), read_only(items), read_only(masks), values)
        return values

    def snapshot(self) -> Snapshot:
        self._live = self._live or tuple(_changing_bytes(self.state))
        return Snapshot(self._live, tuple(array.copy() for array in self._live))

    def _count(self, gains: int) -> None:
        self.evaluations += gains + (not self._value_is_counted)
        self._value_is_counted = True

    def _runnable(self, loop: Callable[..., T]) -> Callable[..., T]:
        is_compiled = self.objective.compiled and not self.on_arrays
        return loop if is_compiled else loop.py_func  # type: ignore[attr-defined]


def is_on_arrays() -> bool:
    """Say whether this call is being answered without compiled code."""
    return patience.get() is Patience.ARRAYS


def adds_per_call(f: Stateful, count: int) -> int:
    """Return how many of `count` items a compiled loop should add before it returns."""
    return 1 if count <= 1 else 1 + int(WORK_PER_CALL * count / (1 + f.adding_cost(count)))


@jit_in_place
def add_items(state: State, items: Indices) -> None:
    for item in items:
        state.add(item)


@jit_in_place
def fill_gains(state: State, items: Indices, gains: Floats) -> None:
    for position in range(len(items)):
        gains[position] = state.gain(items[position])


@jit_in_place
def read_value(state: State) -> float:
    return state.current_value()


@jit_in_place
def _fill_values(
    state: State, start: Snapshot, items: Indices, masks: NDArray[np.bool_], values: Floats
) -> None:
    for row in range(len(masks)):
        start.restore()
        for position in range(len(items)):
            if masks[row, position]:
                state.add(items[position])
        values[row] = state.current_value()


def _copy_loop(target: NDArray[np.uint8], source: NDArray[np.uint8]) -> None:
    for byte in range(len(target)):
        target[byte] = source[byte]


@compiled_as(_copy_loop)
def _copy(target: NDArray[np.uint8], source: NDArray[np.uint8]) -> None:
    target[:] = source


def _changing_bytes(state: object) -> Iterator[NDArray[np.uint8]]:
    for field in state if isinstance(state, tuple) else ():
        if isinstance(field, tuple):
            yield from _changing_bytes(field)
        elif isinstance(field, np.ndarray) and field.ndim == 1 and field.flags.writeable:
            yield field.view(np.uint8)
