"""An objective of the user's own, written with whole arrays."""

from typing import NamedTuple

import numpy as np
import pytest

import submodular as sm


@sm.compiled_methods
class Subtracting(NamedTuple):
    rows: np.ndarray
    best: np.ndarray

    def gain(self, item):
        return np.maximum(self.rows[item] - self.best, 0).sum()

    def add(self, item):
        self.best[:] = np.maximum(self.rows[item], self.best)

    def current_value(self):
        return self.best.sum()


@sm.compiled_methods
class Zeroing(NamedTuple):
    rows: np.ndarray
    best: np.ndarray

    def gain(self, item):
        return np.zeros(3).sum()

    def add(self, item):
        pass

    def current_value(self):
        return 0.0


class Peaks(sm.Objective):
    monotone = submodular = True
    n = 3

    def __init__(self, state, compiled=True):
        self.state, self.compiled = state, compiled

    def start(self, capacity):
        return self.state(np.array([[3.0, 0], [4, 0], [0, 2]]), np.zeros(2))


@pytest.mark.parametrize("state", [Subtracting, Zeroing])
def test_making_an_array_is_named_as_the_cause(state):
    with pytest.raises(TypeError, match="makes a new array"):
        sm.maximize(Peaks(state), 2)


def test_the_errors_advice_works():
    assert sm.maximize(Peaks(Subtracting, compiled=False), 2).indices.tolist() == [1, 2]
