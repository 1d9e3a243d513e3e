"""Swap picks for other candidates. One read of a candidate's links prices it against every pick.

Each target remembers its two best picks for that, as in Schubert and Rousseeuw's FasterPAM.
"""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.constraints import Allowance
from submodular.core.kernels.blocks import Indices
from submodular.core.native.compiling import jit_in_place, jitable_in_place
from submodular.core.native.simd import widen
from submodular.facility.comparing import Floats, spans
from submodular.facility.graph import Graph, simplest

# A swap must gain this share of the value, so that rounding cannot keep the search going.
_LEAST_IMPROVEMENT = 1e-10
_LINKS_PER_CALL = 2**23
# Unless all swaps must be tried, a pass looks at so many pairs that share no target.
_DISTANT_PAIRS = 2**24


class Slots(NamedTuple):
    """The picks, one to a slot. One more slot stands for no pick."""

    member: NDArray[np.int64]  # (k,), the candidate in each slot
    slot_of: NDArray[np.uint32]  # (candidates,)
    owner: NDArray[np.uint32]  # (targets,), the slot that is worth most
    best: Floats  # (targets,)
    second: Floats  # (targets,)
    loss: Floats  # (k + 1,), from emptying a slot


def swapped(
    graph: Graph, picks: Indices, allowance: Allowance, patience: float = 0.0, compiles: bool = True
) -> Indices:
    """Improve the picks until no allowed swap helps, and update `allowance`.

    It ends sooner if a pass over the candidates adds under `patience` of what the first did.
    """
    k, targets, candidates = len(picks), len(graph.floors), len(allowance.free)
    if not (k and len(graph.by_candidate.worth)):
        return picks
    slots = Slots(
        picks.copy(),
        np.full(candidates, k, np.uint32),
        np.full(targets, k, np.uint32),
        np.zeros(targets),
        np.zeros(targets),
        np.zeros(k + 1),
    )
    slots.slot_of[picks] = np.arange(k)
    reach: int = max(16, _DISTANT_PAIRS // candidates) if patience else k
    step = 1 + _LINKS_PER_CALL * candidates // (1 + len(graph.by_candidate.worth))
    state = (
        graph,
        slots,
        simplest(allowance),
        reach,
        np.full(k + 1, -1.0),
        np.empty(k + 2, np.uint32),
    )
    try_swaps = _try_swaps if compiles else _try_swaps_on_arrays
    try_swaps(*state, slots.member, slots.loss, 0.0, 0, 0)
    least, gains = _LEAST_IMPROVEMENT * float((slots.best - graph.floors).sum()), list[float]()
    while not gains or gains[-1] > patience * gains[0]:
        gains.append(0.0)
        for span in spans(candidates, step):
            cheapest = slots.loss[:k].argsort(kind="stable")
            queue = cheapest, slots.loss[cheapest]
            gains[-1] += try_swaps(*state, *queue, least, span.start, span.stop)
    return slots.member


@jit_in_place
def _try_swaps(
    graph: Graph,
    slots: Slots,
    allowance: Allowance,
    reach: int,
    refunds: Floats,
    tried: NDArray[np.uint32],
    cheapest: Indices,
    old_losses: Floats,
    least: float,
    first: int,
    stop: int,
) -> float:
    """Give each candidate its best slot, if that gains more than `least`. Returns the gain.

    The slots tried are those whose loss the candidate would partly refund, and the cheapest others.
    With no candidates, it ranks the picks for every target.
    """
    start, targets, worth = graph.by_candidate
    member, slot_of, owner, best, second, loss = slots
    k, head, total = len(member), np.int64(0), 0.0
    if not stop:
        _rank(graph, slots, np.int64(-1))
    for candidate in range(first, stop):
        if not allowance.free[candidate]:
            continue
        gain, count, offset = 0.0, np.int64(0), np.uint64(start[candidate])
        for edge in range(offset, np.uint64(start[candidate + 1])):
            target, entry = targets[edge] if len(targets) else edge - offset, widen(worth[edge])
            if entry > second[target]:
                slot = tried[count] = owner[target]
                count += refunds[slot] < 0
                rise = entry - best[target] if entry > best[target] else 0.0
                before = refunds[slot] if refunds[slot] > 0 else 0.0
                refunds[slot] = before + (best[target] if rise else entry) - second[target]
                gain += rise
        while head < k and loss[cheapest[head]] > old_losses[head] + least:
            head += 1
        most, chosen = least, np.int64(k)
        for place in range(count + (reach if reach < k - head else k - head)):
            if place < count:
                at = np.int64(tried[place])
            elif gain - old_losses[head + place - count] > most:
                at = cheapest[head + place - count]
            else:
                break
            change = gain + (refunds[at] if refunds[at] > 0 else 0.0) - loss[at]
            refunds[at] = -1.0
            if change > most and at < k and allowance.allows_instead(candidate, member[at]):
                most, chosen = change, at
        if chosen < k:
            leaving = member[chosen]
            allowance.take_instead(candidate, leaving)
            member[chosen], slot_of[leaving], slot_of[candidate] = candidate, k, chosen
            for changed in leaving, candidate:
                _rank(graph, slots, changed)
            total += most
    return total


@jitable_in_place
def _rank(graph: Graph, slots: Slots, changed: int | np.int64) -> None:
    """Find the two best picks of the targets that a candidate matters to; for −1, of them all."""
    (start, targets, worth), (links, candidates, link_worth), floors = graph
    member, slot_of, owner, best, second, loss = slots
    k, offset = len(member), start[changed]
    for place in range(start[changed + 1] - offset if changed >= 0 else len(floors)):
        target = np.int64(targets[offset + place]) if changed >= 0 and len(targets) else place
        if changed >= 0 and widen(worth[offset + place]) < second[target]:
            continue
        top, high, low = np.int64(k), floors[target], floors[target]
        for link in range(links[target], links[target + 1]) if len(links) else range(k):
            if len(links):
                slot = np.int64(slot_of[candidates[np.uint64(link)]])
                entry = widen(link_worth[np.uint64(link)])
            else:
                slot, entry = np.int64(link), widen(worth[start[member[link]] + target])
            if (slot < k) & (entry > low):
                top, high, low = (slot, entry, high) if entry > high else (top, high, entry)
        loss[owner[target]] -= best[target] - second[target]
        owner[target], best[target], second[target] = top, high, low
        loss[top] += high - low


def _try_swaps_on_arrays(graph: Graph, slots: Slots, allowance: Allowance, *rest: Any) -> float:
    """The same swaps, in a sparse graph."""
    reach, _, _, cheapest, old_losses, least, first, stop = rest
    (start, targets, worth), (member, slot_of, owner, best, second, loss) = graph[0], slots
    k, head, total = len(member), 0, 0.0
    if not stop:
        _rank_on_arrays(graph, slots, np.arange(len(best)))

    def reached(candidate: int) -> tuple[Indices, Floats]:
        edges = slice(start[candidate], start[candidate + 1])
        return targets[edges].astype(np.int64), worth[edges].astype(np.float64)

    for candidate in filter(allowance.free.__getitem__, range(first, stop)):
        own, entries = reached(candidate)
        capped, owners = np.minimum(entries, best[own]), owner[own]
        gain, refunds = np.add.reduce(entries - capped), np.maximum(capped - second[own], 0)
        changes = np.bincount(owners, refunds, k + 1) + gain - loss
        if changes[changes[:k].argmax()] <= least:
            continue
        tried = dict.fromkeys(owners[entries > second[own]].tolist(), -np.inf).items()
        most, chosen = least, k
        others = zip(cheapest[head:][:reach], old_losses[head:], strict=False)
        for at, old_loss in chain(tried, others):
            if gain - old_loss <= most:
                break
            if changes[at] > most and at < k and allowance.allows_instead(candidate, member[at]):
                most, chosen = changes[at], at
        if chosen < k:
            leaving = member[chosen]
            allowance.take_instead(candidate, leaving)
            member[chosen], slot_of[leaving], slot_of[candidate] = candidate, k, chosen
            for own, entries in map(reached, (leaving, candidate)):
                _rank_on_arrays(graph, slots, own[entries >= second[own]])
            while head < k and loss[cheapest[head]] > old_losses[head] + least:
                head += 1
            total += most
    return total


def _rank_on_arrays(graph: Graph, slots: Slots, targets: Indices) -> None:
    (start, candidates, worth), (member, slot_of, owner, best, second, loss) = graph[1], slots
    starts, ends, rows = start[targets, None], start[targets + 1, None], np.arange(len(targets))
    links = starts + np.arange(-1, (ends - starts).max(initial=0))
    held = slot_of.take(candidates.take(links, mode="clip"))
    entries = worth.take(links, mode="clip") * ((held < len(member)) & (links < ends))
    entries = entries.astype(np.float64)
    held[:, 0], entries[:, 0] = len(member), graph.floors[targets]
    np.subtract.at(loss, owner[targets], best[targets] - second[targets])
    top = rows, entries.argmax(axis=1)
    owner[targets], best[targets], entries[top] = held[top], entries[top], entries[:, 0]
    second[targets] = entries.max(axis=1)
    np.add.at(loss, held[top], best[targets] - second[targets])
