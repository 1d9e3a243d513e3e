"""Which rows the search looks at: targets to cover, and candidates to pick."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.constraints import Allowance, Constraints
from submodular.core.native.compiling import jit
from submodular.facility.search.neighbours import covered_by
from submodular.facility.search.space import Indices, Space


class Targets(NamedTuple):
    """Rows that stand for all the rows."""

    rows: Indices
    weights: NDArray[np.float64]
    floors: NDArray[np.float64]  # each one's similarity to the items that are chosen already


class Sampler:
    """Seeded draws from one data set."""

    def __init__(self, space: Space, constraints: Constraints, rng: np.random.Generator) -> None:
        self.space, self.rng = space, rng
        # Long rows win under the linear kernel, and cheap ones under a budget.
        self._promise = (space.ceilings / (space.ceilings.max() or 1)) ** 8
        if constraints.budget is not None:
            costs = constraints.costs / (constraints.costs.max() or 1)
            self._promise /= np.maximum(costs, 1e-100) ** 2
        self._is_even = self._promise.min() == self._promise.max()

    def targets(self, count: int, pool: Indices, chosen: Indices) -> Targets:
        """Return the pool, and up to `count` random rows that stand for all the others.

        A row covers itself best, so a candidate that stood for others would be overrated.
        """
        n = self.space.n
        drawn = self._drawn_evenly(n, count)
        drawn[pool] = False
        rest = np.flatnonzero(drawn)
        weights = np.repeat([1, (n - len(pool)) / max(len(rest), 1)], [len(pool), len(rest)])
        rows = np.append(pool, rest)
        return Targets(rows, weights, covered_by(self.space, rows, chosen))

    def candidates(
        self,
        items: Indices,
        count: int,
        allowance: Allowance,
        k: int,
        need: NDArray[np.float64] | None = None,
    ) -> Indices:
        """Return up to `count` of the items, for `k` picks, in order.

        Half are drawn evenly and half by their promise, times each row's `need` if it is given.
        The caps hold in proportion to count / k, so that no group crowds the others out.
        """
        if count >= len(items):
            return items
        if self._is_even and need is None and not allowance.group.size:
            return items[self._drawn_evenly(len(items), count)]
        promise = self._promise[items] if need is None else self._promise[items] * need[items]
        chances = promise / (promise.sum() or 1) + 1 / len(items)
        waits = self.rng.standard_exponential(len(items)) / chances
        if not allowance.group.size:
            return np.sort(items[np.argpartition(waits, count)[:count]])
        room = allowance.room * -(-count // k)
        return np.sort(_within_caps(items[np.argsort(waits)], allowance.group, room)[:count])

    def _drawn_evenly(self, n: int, count: int) -> NDArray[np.bool_]:
        drawn = np.zeros(n, np.bool_)
        drawn[self.rng.choice(n, count, False, shuffle=False) if count < n else ...] = True
        return drawn


@jit
def _within_caps(items: Any, group: Any, room: Any) -> Any:
    count = 0
    for item in items:
        items[count] = item
        room[group[item]] -= 1
        count += room[group[item]] >= 0
    return items[:count]
