"""Sieve-Streaming++ (Kazemi et al. 2019).

Each sieve keeps every row whose gain reaches its threshold, until it is full. Thresholds too low
to matter are dropped as the value grows.
"""

import math
from typing import NamedTuple

import numpy as np

from submodular.core.checks.arrays import NO_INTEGERS
from submodular.core.constraints import Allowance, Constraints, open_items
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.threads import map_tasks
from submodular.objectives.base import Objective
from submodular.objectives.states import Cursor, Floats, Indices, State
from submodular.optimisers.run import while_allowed


class Sieves(NamedTuple):
    k: int
    step: float  # between the logarithms of the thresholds
    members: dict[int, Indices]  # positions in the stream, by the threshold's exponent
    best_value: float = 0.0

    def after(
        self, f: Objective, limits: Constraints, positions: Indices, sifted: int, alone: Floats
    ) -> "Sieves":
        """Offer the items whose positions are `sifted` or later. `alone` has their first gains."""
        start, items = Cursor(f, 0, limits.given).value(), open_items(limits.start())
        new = items[positions[items] >= sifted]
        may_exceed_caps = limits.group.size and (positions[limits.given] >= sifted).any()
        shares = np.ones(f.n)
        if limits.stated_budget:  # A row that takes more than its share must gain more too.
            shares = np.maximum(shares, self.k * limits.costs / limits.stated_budget)

        def fill(exponent: int) -> tuple[Indices, float]:
            old = np.searchsorted(positions, self.members.get(exponent, NO_INTEGERS))
            if may_exceed_caps:  # A given row that has just come takes a place in its group.
                old = while_allowed(limits, NO_INTEGERS, old)
            needed = math.exp(exponent * self.step) * shares
            hopeful = new[alone[new] >= needed[new]]
            taken = np.empty(min(self.k - len(old), len(hopeful)), np.int64)
            cursor = Cursor(f, len(taken), np.append(limits.given, old))
            count = cursor.call(_fill_sieve, limits.after(old), hopeful, needed, taken)
            return positions[np.append(old, taken[:count])], cursor.value() - start

        exponents = self._exponents(alone.max(), self.best_value)
        if f.compiled:
            filled = map_tasks(lambda index: fill(exponents[index]), len(exponents))
        else:
            filled = list(map(fill, exponents))
        best = max([self.best_value, *(value for _, value in filled)])
        useful = self._exponents(alone.max(), best)
        members = {each: filled[exponents.index(each)][0] for each in useful}
        return self._replace(members=members, best_value=best)

    def _exponents(self, best_alone: float, best_value: float) -> range:
        if best_alone <= 0 or not self.k:
            return range(0)
        lowest = max(best_value, best_alone) / (2 * self.k)
        return range(
            math.floor(math.log(lowest) / self.step),
            math.floor(math.log(best_alone) / self.step) + 1,
        )


@jit_in_place
def _fill_sieve(
    state: State, allowance: Allowance, items: Indices, needed: Floats, taken: Indices
) -> int:
    count = 0
    for item in items:
        if count == len(taken):
            break
        if allowance.allows(item) and state.gain(item) >= needed[item]:
            state.add(item)
            allowance.take(item)
            taken[count] = item
            count += 1
    return count
