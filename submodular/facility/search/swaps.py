"""Swaps on a sparse graph, where one pass over an item's edges prices its swap with every pick.

Each target remembers its two best picks, as in Schubert and Rousseeuw's FasterPAM.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.constraints import Allowance
from submodular.core.native.compiling import jit, jit_in_place, jitable_in_place
from submodular.facility.search.space import Indices

# A swap must gain this share of the value, so that rounding cannot keep the search going.
_LEAST_IMPROVEMENT = 1e-10
_CANDIDATES_PER_CALL = 4096


class Graph(NamedTuple):
    """What each candidate is worth to each target, by target and by candidate."""

    candidates: NDArray[np.int32]  # (targets, degree)
    worth: NDArray[np.float64]  # (targets, degree)
    edge_start: NDArray[np.int64]  # (candidates + 1,)
    edge_target: NDArray[np.uint32]
    edge_worth: NDArray[np.float64]


class Slots(NamedTuple):
    """The picks, one to a slot. A last slot, which is worth 0, stands for no pick."""

    member: NDArray[np.int64]  # (k,), the candidate in each slot
    slot_of: NDArray[np.int64]  # (candidates,)
    owner: NDArray[np.int64]  # (targets,), the slot that is worth most
    best: NDArray[np.float64]  # (targets,)
    second: NDArray[np.float64]  # (targets,)
    loss: NDArray[np.float64]  # (k + 1,), from emptying a slot
    recovered: NDArray[np.float64]  # (k + 1,), scratch: how much of that a candidate makes good


def swap_until_stable(
    pool: Indices, k: int, candidates: Any, worth: Any, allowance: Allowance, patience: float
) -> Indices:
    """Improve the picks `pool[:k]` until no allowed swap helps, and update `allowance`.

    Target j gets `worth[j, e]` from `pool[candidates[j, e]]`, and counts only its best pick.
    It ends sooner if a pass over the candidates adds under `patience` of what the first did.
    """
    targets = len(worth)
    graph = Graph(candidates, worth, *_by_candidate(candidates, worth, len(pool)))
    slots = Slots(
        np.arange(k),
        np.minimum(np.arange(len(pool)), k),
        np.full(targets, k),
        *np.zeros((2, targets)),
        *np.zeros((2, k + 1)),
    )
    _rank_all(graph, slots)
    tolerance = _LEAST_IMPROVEMENT * max(slots.best.sum(), worth.max())
    gains: list[float] = []
    while not gains or gains[-1] > patience * gains[0]:
        starts = range(0, len(pool), _CANDIDATES_PER_CALL)
        gains.append(sum(_try_swaps(graph, slots, pool, allowance, tolerance, i) for i in starts))
    return pool[slots.member]


@jit
def _by_candidate(candidates: Any, worth: Any, count: int) -> tuple[Any, Any, Any]:
    """Sort the links that are worth something by their candidate."""
    start = np.zeros(count + 2, np.int64)
    for target in range(len(worth)):
        for link in range(worth.shape[1]):
            if worth[target, link] > 0:
                start[candidates[target, link] + 2] += 1
    start = np.cumsum(start)
    targets, values = np.empty(start[-1], np.uint32), np.empty(start[-1])
    for target in range(len(worth)):
        for link in range(worth.shape[1]):
            if worth[target, link] > 0:
                edge = start[candidates[target, link] + 1]
                targets[edge], values[edge] = target, worth[target, link]
                start[candidates[target, link] + 1] += 1
    return start[:-1], targets, values


@jit_in_place
def _rank_all(graph: Graph, slots: Slots) -> None:
    for target in range(len(graph.worth)):
        _rank(graph, slots, target)


@jit_in_place
def _try_swaps(
    graph: Graph, slots: Slots, pool: Any, allowance: Allowance, least: float, start: int
) -> float:
    """Give each candidate its best slot, if that gains more than `least`. Returns the gain."""
    k, total = len(slots.member), 0.0
    for candidate in range(start, min(start + _CANDIDATES_PER_CALL, len(pool))):
        if slots.slot_of[candidate] < k:
            continue
        gain = 0.0
        for edge in range(graph.edge_start[candidate], graph.edge_start[candidate + 1]):
            target, worth = graph.edge_target[edge], graph.edge_worth[edge]
            best = slots.best[target]
            gain += max(worth - best, 0.0)
            slots.recovered[slots.owner[target]] += max(
                min(worth, best) - slots.second[target], 0.0
            )
        bar, chosen = least - gain, k
        for slot in range(k):
            change = slots.recovered[slot] - slots.loss[slot]
            slots.recovered[slot] = 0.0
            if change > bar and allowance.allows_instead(pool[candidate], pool[slots.member[slot]]):
                bar, chosen = change, slot
        if chosen < k:
            _swap(graph, slots, pool, allowance, candidate, chosen)
            total += gain + bar
    return total


@jitable_in_place
def _swap(
    graph: Graph, slots: Slots, pool: Any, allowance: Allowance, candidate: int, slot: int
) -> None:
    leaving = slots.member[slot]
    slots.member[slot], slots.slot_of[leaving] = candidate, len(slots.member)
    allowance.free[pool[leaving]] = True
    if allowance.group.size:
        allowance.room[allowance.group[pool[leaving]]] += 1
    if allowance.costs.size:
        allowance.spent[0] -= allowance.costs[pool[leaving]]
    allowance.take(pool[candidate])
    for edge in range(graph.edge_start[leaving], graph.edge_start[leaving + 1]):
        if graph.edge_worth[edge] >= slots.second[graph.edge_target[edge]]:
            _rank(graph, slots, np.int64(graph.edge_target[edge]))
    slots.slot_of[candidate] = slot
    for edge in range(graph.edge_start[candidate], graph.edge_start[candidate + 1]):
        target, worth = np.int64(graph.edge_target[edge]), graph.edge_worth[edge]
        if worth > slots.best[target]:
            _set_ranks(slots, target, slot, worth, slots.best[target])
        elif worth > slots.second[target]:
            _set_ranks(slots, target, slots.owner[target], slots.best[target], worth)


@jitable_in_place
def _rank(graph: Graph, slots: Slots, target: Any) -> None:
    """Find a target's two best picks again."""
    k = len(slots.member)
    owner, best, second = k, 0.0, 0.0
    for edge in range(graph.worth.shape[1]):
        worth = graph.worth[target, edge]
        slot = slots.slot_of[np.uint32(graph.candidates[target, edge])]
        if (slot < k) & (worth > second):
            owner, best, second = (slot, worth, best) if worth > best else (owner, best, worth)
    _set_ranks(slots, target, owner, best, second)


@jitable_in_place
def _set_ranks(slots: Slots, target: Any, owner: int, best: float, second: float) -> None:
    slots.loss[slots.owner[target]] -= slots.best[target] - slots.second[target]
    slots.owner[target], slots.best[target], slots.second[target] = owner, best, second
    slots.loss[owner] += best - second
