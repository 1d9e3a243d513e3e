"""Swaps for facility location, at one read of an item's row for all the members it could replace.

Knowing each point's two nearest members is enough for that (Schubert and Rousseeuw's FastPAM).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.constraints import Allowance, Constraints, open_items
from submodular.core.native.compiling import compiled_methods, jit_in_place
from submodular.objectives.columns import ColumnObjective, column_state
from submodular.objectives.states import WORK_PER_CALL, State


@compiled_methods
class SwapRule(NamedTuple):
    best: NDArray[np.float64]  # (points,)
    second: NDArray[np.float64]  # (points,)
    owner: NDArray[np.int64]  # (points,), the slot of the nearest member; the last for given ones
    slot: NDArray[np.int64]  # (1,), that of the member being added
    losses: NDArray[np.float64]  # (slots,), what emptying each slot costs
    refunds: NDArray[np.float64]  # (slots,), how much of that the candidate makes good

    def entry_gain(self, column: int, entry: float) -> float:
        if entry <= self.second[column]:
            return 0.0
        best = self.best[column]
        self.refunds[self.owner[column]] += min(entry, best) - self.second[column]
        return max(entry - best, 0.0)

    def absorb(self, column: int, entry: float) -> None:
        best, second = self.best[column], self.second[column]
        owner, slot = self.owner[column], self.slot[0]
        lower = best if entry > best else entry
        self.second[column] = lower if lower > second else second
        self.best[column] = entry if entry > best else best
        self.owner[column] = slot if entry > best else owner


def swap_pass(
    f: ColumnObjective, members: NDArray[np.int64], constraints: Constraints, tolerance: float
) -> NDArray[np.int64]:
    """Offer every eligible item once, and let it replace the member for which it gains most."""
    members, slots = members.copy(), len(members) + 1
    rule = SwapRule(
        np.empty(f.columns),
        np.empty(f.columns),
        np.empty(f.columns, np.int64),
        np.empty(1, np.int64),
        np.empty(slots),
        np.empty(slots),
    )
    state = column_state(f.matrix, rule)  # type: ignore[arg-type]
    items, step = open_items(constraints.start()), 1 + int(WORK_PER_CALL / f.gain_cost)
    position, is_stale = 0, True
    while position < len(items):
        if is_stale:
            allowance = constraints.after(members)
            _seat(state, rule, np.concatenate([constraints.given, members]), len(constraints.given))
        batch = items[position : position + step]
        tried, slot = _first_swap(state, rule, allowance, members, batch, tolerance)
        position, is_stale = position + tried, slot >= 0
        if is_stale:
            members[slot] = items[position - 1]
    return members


@jit_in_place
def _seat(state: State, rule: SwapRule, items: Any, given: int) -> None:
    """Fill in the rule for `items`, of which the first `given` cannot be replaced."""
    for column in range(len(rule.best)):
        rule.best[column], rule.second[column], rule.owner[column] = 0.0, 0.0, 0
    for slot in range(len(rule.losses)):
        rule.losses[slot] = 0.0
    for position in range(len(items)):
        rule.slot[0] = position - given if position >= given else len(rule.losses) - 1
        state.add(items[position])
    for column in range(len(rule.best)):
        rule.losses[rule.owner[column]] += rule.best[column] - rule.second[column]


@jit_in_place
def _first_swap(
    state: State, rule: SwapRule, allowance: Allowance, members: Any, items: Any, tolerance: float
) -> tuple[int, int]:
    """Return how many items were tried, and the slot that the last should take, or −1."""
    for position in range(len(items)):
        item = items[position]
        for slot in range(len(rule.refunds)):
            rule.refunds[slot] = 0.0
        gain, most, chosen = state.gain(item), tolerance, -1
        for slot in range(len(members) if gain > tolerance else 0):
            change = gain + rule.refunds[slot] - rule.losses[slot]
            if change > most and allowance.allows_instead(item, members[slot]):
                most, chosen = change, slot
        if chosen >= 0:
            return position + 1, chosen
    return len(items), -1
