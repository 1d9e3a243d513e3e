"""An objective's state: one growing set, in the form that optimisers work on.

A state is a `NamedTuple`, marked `@compiled_methods` unless its objective sets
`compiled = False`. Its fields are numbers, arrays and other such tuples, under three rules:

- Data that never changes is held in read-only arrays (`arrays.read_only`).
- Whatever `add` or `gain` changes is held in writable 1-D arrays. A `Checkpoint` copies exactly
  these, which is how optimisers go back to a smaller set.
- A writable 2-D array is a log, such as a Cholesky factor. It is only appended to, its extent is
  held in a 1-D array, and it is never copied.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import NO_INTEGERS
from submodular.core.native.compiling import compiled_methods, jit_in_place, jitable_in_place
from submodular.core.native.threads import map_ranges

if TYPE_CHECKING:
    from submodular.objectives.base import Objective

# About a twentieth of a second of multiply-adds. Compiled loops return this often, for Ctrl-C.
WORK_PER_CALL = 5e8


class State(Protocol):
    """The methods of a state. Neither `gain` nor `add` is ever passed a member of the set."""

    def gain(self, item: int) -> float:
        """Return f(S + item) − f(S), which may be −inf but not NaN."""

    def add(self, item: int) -> None:
        """Add an item. After one of gain −inf, the value and every gain are −inf."""

    def current_value(self) -> float:
        """Return f(S)."""


@compiled_methods
class Checkpoint(NamedTuple):
    """The bytes of a state's changing arrays, and a copy of them from an earlier time."""

    live: tuple[NDArray[np.uint8], ...]
    saved: tuple[NDArray[np.uint8], ...]

    def restore(self) -> None:
        for position in range(len(self.live)):
            live, saved = self.live[position], self.saved[position]
            for byte in range(len(live)):
                live[byte] = saved[byte]


class Cursor:
    """A state as Python code drives it, whether or not it is compiled.

    It starts at the set `given`, with room for `capacity` more items. `evaluations` counts the
    values and gains that its methods have computed; for a `SetFunction`, those are its calls.
    """

    def __init__(
        self, objective: "Objective", capacity: int, given: NDArray[np.int64] = NO_INTEGERS
    ) -> None:
        self.objective = objective
        self.state = objective.start(capacity + len(given))
        self.gain_cost = objective.gain_cost
        self.evaluations = 0
        self._first_gains = objective.first_gains
        self._value_is_counted = False
        self._live: tuple[NDArray[np.uint8], ...] = ()
        if len(given):
            self.add(given)

    def call(self, loop: Any, *args: Any) -> Any:
        """Return `loop(state, *args)` for a `jit` function, uncompiled if the state is."""
        self._first_gains = None
        return self._runnable(loop)(self.state, *args)

    def add(self, items: NDArray[np.int64]) -> None:
        step = adds_per_call(self.objective, len(items))
        for start in range(0, len(items), step):
            self.call(add_items, items[start : start + step])
        self._value_is_counted = False

    def value(self) -> float:
        self._count(0)
        return float(self._runnable(read_value)(self.state))

    def gains(self, items: NDArray[np.int64]) -> NDArray[np.float64]:
        self._count(len(items))
        if self._first_gains is not None:
            return self._first_gains[items]
        gains = np.empty(len(items))

        def fill(start: int, stop: int) -> None:
            self.call(fill_gains, items[start:stop], gains[start:stop])

        if self.objective.compiled and self.objective.concurrent_gains:
            map_ranges(fill, len(items), len(items) * self.gain_cost)
        else:
            fill(0, len(items))
        return gains

    def checkpoint(self) -> Checkpoint:
        self._live = self._live or tuple(_changing_bytes(self.state))
        return Checkpoint(self._live, tuple(array.copy() for array in self._live))

    def restore(self, checkpoint: Checkpoint) -> None:
        for live, saved in zip(*checkpoint, strict=True):
            live[:] = saved

    def _count(self, gains: int) -> None:
        self.evaluations += gains + (not self._value_is_counted)
        self._value_is_counted = True

    def _runnable(self, loop: Any) -> Any:
        return loop if self.objective.compiled else loop.py_func


def adds_per_call(f: "Objective", count: int) -> int:
    """Return how many of `count` items a compiled loop should add before it returns."""
    return 1 if count <= 1 else 1 + int(WORK_PER_CALL * count / (1 + f.adding_cost(count)))


@jit_in_place
def add_items(state: State, items: Any) -> None:
    for item in items:
        state.add(item)


@jit_in_place
def fill_gains(state: State, items: Any, gains: Any) -> None:
    for position in range(len(items)):
        gains[position] = state.gain(items[position])


@jit_in_place
def read_value(state: State) -> float:
    return state.current_value()


@jitable_in_place
def value_with(state: State, checkpoint: Checkpoint, items: Any) -> float:
    """Return the value of the checkpoint's set together with `items`."""
    checkpoint.restore()
    for item in items:
        state.add(item)
    return state.current_value()


def _changing_bytes(state: Any) -> Iterator[NDArray[np.uint8]]:
    for field in state:
        if isinstance(field, tuple):
            yield from _changing_bytes(field)
        elif isinstance(field, np.ndarray) and field.ndim == 1 and field.flags.writeable:
            yield field.view(np.uint8)
