"""What is to be covered, and which rows a search looks at."""

from typing import NamedTuple

import numpy as np

from submodular.core.checks.arrays import is_sparse
from submodular.core.constraints import Allowance, Constraints, fair_sample
from submodular.core.kernels.blocks import without_empty_columns
from submodular.facility.comparing import Comparer, Floats
from submodular.facility.space import Indices, Space
from submodular.objectives.similarities import same_form


class Demand(NamedTuple):
    """Items may be picked, and targets are to be covered. They are usually the same rows."""

    items: Space
    targets: Space
    weights: Floats  # (targets,)

    @property
    def covers_itself(self) -> bool:
        return self.items is self.targets

    def on_arrays(self) -> "Demand":
        """Return the same, for a search that compiles nothing."""
        comparer = self.targets.comparer.on_arrays()
        items = self.items.with_comparer(comparer)
        targets = items if self.covers_itself else self.targets.with_comparer(comparer)
        return Demand(items, targets, self.weights)

    @classmethod
    def of(cls, items: Space, targets: Space | None, weights: Floats | None = None) -> "Demand":
        """Let both sides share a unit, and an arithmetic that suits them both."""
        weights = np.ones((targets or items).n) if weights is None else weights
        targets = targets or items
        targets.table = same_form(targets.table, is_sparse(items.table))
        if is_sparse(items.table):
            items.table, targets.table = without_empty_columns(items.table, targets.table)
        if targets is items:
            return cls(items, items, weights)
        is_same = type(items.comparer) is type(targets.comparer) or is_sparse(items.table)
        comparer = items.comparer if is_same else Comparer(items.similarity)
        items, targets = items.with_comparer(comparer), targets.with_comparer(comparer)
        items.unit = targets.unit = items.unit**0.5 * targets.unit**0.5
        return cls(items, targets, weights)


class Sampler:
    """Seeded draws of targets, and of candidates among the items."""

    def __init__(
        self, demand: Demand, constraints: Constraints, rng: "np.random.Generator"
    ) -> None:
        self.demand, self.rng = demand, rng
        top = demand.weights.max(initial=0)  # If nothing counts, any picks will do.
        self.weights = demand.weights / top if top else np.ones(len(demand.weights))
        self._shares = self.weights / (self.weights.sum() or 1)
        # Long rows win under the linear kernel, and so do heavy rows and cheap ones.
        self._promise = (demand.items.diagonal / (demand.items.diagonal.max() or 1)) ** 4
        if demand.covers_itself:
            self._promise *= self._shares
        if constraints.budget is not None:
            self._promise /= constraints.relative_costs() ** 2
        self._is_even = self._promise.min() == self._promise.max() and not constraints.has_limits

    def targets(self, count: int, pool: Indices) -> tuple[Indices, Floats]:
        """Return about `count` targets that stand for them all, and their weights.

        A row covers itself best, so the candidates in `pool` stand only for themselves.
        """
        weights = self.weights
        if count >= np.count_nonzero(weights):
            return (rows := np.flatnonzero(weights)), weights[rows]
        chances = np.minimum(count * self._shares, 1)
        if self.demand.covers_itself:
            chances[pool] = np.sign(chances[pool])
        rows = np.flatnonzero(self.rng.random(len(chances)) < chances)
        return rows, weights[rows] / chances[rows]

    def candidates(
        self, items: Indices, count: int, allowance: Allowance, k: int, need: Floats | None = None
    ) -> Indices:
        """Return up to `count` of the items, for `k` picks, in order.

        Half are drawn evenly and half by their promise, times each one's `need` if it is given.
        """
        if count >= len(items):
            return items
        if self._is_even and need is None:
            is_drawn = np.zeros(len(items), np.bool_)
            is_drawn[self.rng.choice(len(items), count, False, shuffle=False)] = True
            return items[is_drawn]
        promise = self._promise[items] if need is None else self._promise[items] * need[items]
        chances = promise / (promise.sum() or 1) + 1 / len(items)
        waits = self.rng.standard_exponential(len(items)) / chances
        order = waits.argpartition(count) if self._is_even else waits.argsort()
        return np.sort(fair_sample(allowance, items[order], count, k))
