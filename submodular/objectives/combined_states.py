"""The states of objectives that are made of others."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.native.compiling import compiled_methods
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
class WrappedState(NamedTuple):
    inner: State
    factor: float
    is_inert: NDArray[np.bool_]  # (n,), the items that `inner` holds already
    offset: float

    def gain(self, item: int) -> float:
        return self.factor * self.inner.gain(item)

    def add(self, item: int) -> None:
        if not self.is_inert[item]:
            self.inner.add(item)

    def current_value(self) -> float:
        return self.factor * (self.inner.current_value() - self.offset)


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
