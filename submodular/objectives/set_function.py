"""A user's Python function as an objective."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from submodular.core.checks.arguments import as_count, as_flag
from submodular.objectives.base import Objective
from submodular.objectives.states import Floats, Indices


class SetFunctionError(ValueError, RuntimeError):
    """A user's function raised, or returned no usable number. `subset` holds its argument."""

    subset: list[int]


class SetFunction(Objective):
    """Any function of a set of items.

    Parameters
    ----------
    func : callable
        `func(indices)` takes a sorted int64 array, which may be empty, and returns a number.
        It may return −inf for a set that must not be chosen, nor any superset of it.
    n : int
        The number of items.
    monotone, submodular : bool
        What you know of `func`. Laziness and certificates rely on these, and cannot check them.
    exact_size : bool
        Whether values can be compared only between sets of one size, as for a log-determinant.

    Examples
    --------
    >>> words = ["tea", "eat", "milk"]
    >>> letters = SetFunction(lambda indices: len({c for i in indices for c in words[i]}), 3)
    >>> letters([0, 1]), letters([0, 2])
    (3.0, 7.0)
    """

    compiled = False
    gain_cost = 100_000.0

    def __init__(
        self,
        func: Callable[[Indices], float],
        n: int,
        *,
        monotone: bool = False,
        submodular: bool = False,
        exact_size: bool = False,
    ) -> None:
        if not callable(func):
            raise TypeError(f"func must be a function of indices, got {type(func).__name__}")
        self.func = func
        self.n = as_count(n, "n")
        self.monotone = as_flag(monotone, "monotone")
        self.submodular = as_flag(submodular, "submodular")
        self.exact_size = as_flag(exact_size, "exact_size")

    def start(self, capacity: int) -> "FunctionState":
        members, size = np.empty(capacity, np.int64), np.zeros(1, np.int64)
        return FunctionState(self.func, members, size, np.full(1, np.nan))


class FunctionState(NamedTuple):
    """Calls the function as late as it can, so that a set costs one call however it was built."""

    func: Callable[[Indices], float]
    members: Indices
    size: Indices  # (1,)
    known: Floats  # (1,), the set's value, or NaN until it is asked for

    def gain(self, item: int) -> float:
        before = self.current_value()
        if before == -math.inf:
            return before
        return self._evaluate(np.append(self.members[: self.size[0]], item)) - before

    def add(self, item: int) -> None:
        self.members[self.size[0]] = item
        self.size[0] += 1
        self.known[0] = np.nan

    def current_value(self) -> float:
        if math.isnan(self.known[0]):
            self.known[0] = self._evaluate(self.members[: self.size[0]])
        return float(self.known[0])

    def _evaluate(self, items: Indices) -> float:
        try:
            returned: Any = self.func(np.sort(items))
        except Exception as error:
            raise _failure(f"raised {error!r}", items) from error
        is_real = np.ndim(returned) == 0 and np.asarray(returned).dtype.kind in "fiubO"
        value = float(returned) if is_real and hasattr(returned, "__float__") else math.nan
        if not value < math.inf:
            shown = (
                "NaN" if isinstance(returned, float) and math.isnan(returned) else repr(returned)
            )
            raise _failure(f"must return a real number, but returned {shown}", items)
        return value


def _failure(what: str, items: Indices) -> SetFunctionError:
    subset = sorted(items.tolist())
    error = SetFunctionError(f"the set function {what} on the subset {subset}")
    error.subset = subset
    return error
