"""Vector arithmetic for states, which may not allocate and so cannot use NumPy's."""

from typing import Any

from submodular.core.native.compiling import jitable_in_place


@jitable_in_place
def dot(left: Any, right: Any) -> float:
    total = 0.0
    for position in range(len(left)):
        total += left[position] * right[position]
    return total


@jitable_in_place
def add_multiple(target: Any, factor: float, vector: Any) -> None:
    for position in range(len(target)):
        target[position] += factor * vector[position]


@jitable_in_place
def add_up(vector: Any) -> float:
    total = 0.0
    for position in range(len(vector)):
        total += vector[position]
    return total
