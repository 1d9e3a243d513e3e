"""Swaps on a sparse graph, where one pass over an item's edges prices its swap with every pick.

Each target remembers its two best picks, as in Schubert and Rousseeuw's FasterPAM.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.covering.space import Indices
from submodular.compiling import jit_in_place, jitable_in_place
from submodular.constraints import Allowance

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
    pool: Indices, k: int, candidates: Any, worth: NDArray[np.float64], allowance: Allowance
) -> Indices:
    """Improve the picks `pool[:k]` until no allowed swap helps, and update `allowance`.

    Target j gets `worth[j, e]` from `pool[candidates[j, e]]`, and counts only its best pick.
    """
    from scipy.sparse import csr_array

    targets, degree = worth.shape
    edges = csr_array(
        (worth.ravel(), candidates.ravel(), degree * np.arange(targets + 1)), (targets, len(pool))
    ).tocsc()
    edges.eliminate_zeros()
    graph = Graph(
        candidates,
        worth,
        edges.indptr.astype(np.int64),
        edges.indices.astype(np.uint32),
        edges.data,
    )
    slots = Slots(
        np.arange(k),
        np.minimum(np.arange(len(pool)), k),
        np.full(targets, k),
        *np.zeros((2, targets)),
        *np.zeros((2, k + 1)),
    )
    _rank_all(graph, slots)
    tolerance = _LEAST_IMPROVEMENT * worth.max(axis=1).sum()
    while sum(
        _try_swaps(graph, slots, pool, allowance, tolerance, start, start + _CANDIDATES_PER_CALL)
        for start in range(0, len(pool), _CANDIDATES_PER_CALL)
    ):
        pass
    return pool[slots.member]


@jit_in_place
def _rank_all(graph: Graph, slots: Slots) -> None:
    for target in range(len(graph.worth)):
        _rank(graph, slots, target)


@jit_in_place
def _try_swaps(
    graph: Graph, slots: Slots, pool: Any, allowance: Allowance, least: float, start: int, stop: int
) -> int:
    """Give each candidate its best slot, if that gains more than `least`. Returns how many."""
    k, swaps = len(slots.member), 0
    for candidate in range(start, min(stop, len(pool))):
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
            swaps += 1
    return swaps


@jitable_in_place
def _swap(
    graph: Graph, slots: Slots, pool: Any, allowance: Allowance, candidate: int, slot: int
) -> None:
    leaving = slots.member[slot]
    slots.member[slot], slots.slot_of[candidate] = candidate, slot
    slots.slot_of[leaving] = len(slots.member)
    allowance.free[pool[leaving]] = True
    if allowance.group.size:
        allowance.room[allowance.group[pool[leaving]]] += 1
    if allowance.costs.size:
        allowance.spent[0] -= allowance.costs[pool[leaving]]
    allowance.take(pool[candidate])
    for changed in leaving, candidate:
        for edge in range(graph.edge_start[changed], graph.edge_start[changed + 1]):
            if graph.edge_worth[edge] >= slots.second[graph.edge_target[edge]]:
                _rank(graph, slots, np.int64(graph.edge_target[edge]))


@jitable_in_place
def _rank(graph: Graph, slots: Slots, target: Any) -> None:
    """Find a target's two best picks again."""
    slots.loss[slots.owner[target]] -= slots.best[target] - slots.second[target]
    k = len(slots.member)
    owner, best, second = k, 0.0, 0.0
    for edge in range(graph.worth.shape[1]):
        slot, worth = slots.slot_of[graph.candidates[target, edge]], graph.worth[target, edge]
        if slot < k and worth > second:
            owner, best, second = (slot, worth, best) if worth > best else (owner, best, worth)
    slots.owner[target], slots.best[target], slots.second[target] = owner, best, second
    slots.loss[owner] += best - second
