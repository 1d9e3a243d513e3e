"""Lazy greedy (Minoux 1978): an old gain bounds the current one, so most need no update.

A compiled loop updates the best-looking item until one stays on top. When a step needs many
updates, they are handed to the threads in batches.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.compiling import jit_in_place, jitable_in_place
from submodular.constraints import Allowance, open_items
from submodular.objectives.states import WORK_PER_CALL, State
from submodular.optimisers.run import Run
from submodular.progress import Progress

# The least work, in multiply-adds, that is worth a round trip through Python and the threads.
_WORK_PER_BATCH = 4e6
# What an item costs beyond its gain when it goes through the heap, and when all are updated in
# order. The first is set high, because renewing every bound shortens later steps too.
_HEAP_COST, _SWEEP_COST = 200_000, 600


class Queue(NamedTuple):
    """A binary heap of items by their last known rank. Ties go to the lowest index."""

    ranks: NDArray[np.float64]  # by place in the heap
    items: NDArray[np.int64]  # by place in the heap
    length: NDArray[np.int64]  # (1,)
    last_gain: NDArray[np.float64]  # (n,), NaN where the rank comes from a bound
    updated_at: NDArray[np.int64]  # (n,), the number of picks when the rank was found


def lazy_greedy(run: Run, progress: Progress) -> None:
    """Make plain greedy's picks for a submodular objective."""
    if run.size == run.limit:
        return
    f, items = run.f, open_items(run.allowance)
    queue = Queue(
        np.empty(len(items)),
        np.empty(len(items), np.int64),
        np.zeros(1, np.int64),
        np.empty(f.n),
        np.empty(f.n, np.int64),
    )

    def update(items: NDArray[np.int64]) -> None:
        bounds = f.gain_bounds(run.cursor.state, items)
        gains = run.cursor.gains(items) if bounds is None else np.full(len(items), np.nan)
        _push(queue, items, run.ranks(items, gains if bounds is None else bounds), gains, run.size)

    first_gains = run.cursor.gains(items)
    _push(queue, items, run.ranks(items, first_gains), first_gains, run.size)
    floor = run.floor(first_gains)
    cursor, finished, next_review = run.cursor, False, 2
    while not finished:
        quota = 1 + int(WORK_PER_CALL / cursor.gain_cost) if f.compiled else 1
        patience = 1 + int(_WORK_PER_BATCH / cursor.gain_cost) if f.concurrent_gains else quota
        run.size, finished, stuck = cursor.call(
            _lazy_steps,
            queue,
            run.allowance,
            run.costs,
            floor,
            run.indices,
            run.gains,
            run.size,
            patience,
            quota,
        )
        if stuck and next_review <= run.size <= run.limit // 6:
            next_review = run.size * 5 // 4 + 1
            cheaper = f.cheaper_state(cursor.state, open_items(run.allowance))
            if cheaper is not None:
                cursor.state, cursor.gain_cost = cheaper
                continue
        batch, cost = 2 * patience, cursor.gain_cost
        while stuck:
            if batch * (cost + _HEAP_COST) > queue.length[0] * (cost + _SWEEP_COST):
                queue.length[0] = 0
                update(open_items(run.allowance))
                break
            items = np.empty(batch, np.int64)
            count = _pop_stale(queue, run.allowance, run.size, items)
            update(items[:count])
            stuck, batch = count == batch, 2 * batch
        progress.update(run.size)


@jit_in_place
def _lazy_steps(
    state: State,
    queue: Queue,
    allowance: Allowance,
    costs: Any,
    floor: float,
    indices: Any,
    gains: Any,
    size: int,
    patience: int,
    quota: int,
) -> tuple[int, bool, bool]:
    """Work for `quota` turns, or until one step has taken `patience` updates.

    Returns the number of picks, whether the run is finished, and whether patience ran out.
    """
    updates = 0
    for _ in range(quota):
        if size == len(indices) or queue.length[0] == 0:
            return size, True, False
        item = queue.items[0]
        if not allowance.allows(item):
            _drop_top(queue)
        elif queue.updated_at[item] < size or np.isnan(queue.last_gain[item]):
            if updates >= patience and queue.updated_at[item] < size:
                return size, False, True
            gain = state.gain(item)
            queue.last_gain[item], queue.updated_at[item] = gain, size
            _replace_top(queue, item, gain / costs[item] if len(costs) else gain)
            updates += 1
        elif queue.last_gain[item] > floor:
            state.add(item)
            allowance.take(item)
            indices[size], gains[size] = item, queue.last_gain[item]
            size, updates = size + 1, 0
        else:
            return size, True, False
    return size, False, False


@jit_in_place
def _pop_stale(queue: Queue, allowance: Allowance, size: int, items: Any) -> int:
    """Move items from the top into `items` until one is up to date. Returns how many."""
    count = 0
    while count < len(items) and queue.length[0] and queue.updated_at[queue.items[0]] < size:
        items[count] = queue.items[0]
        count += allowance.allows(items[count])
        _drop_top(queue)
    return count


@jit_in_place
def _push(queue: Queue, items: Any, ranks: Any, gains: Any, size: int) -> None:
    for position in range(len(items)):
        item, rank, place = items[position], ranks[position], queue.length[0]
        queue.last_gain[item], queue.updated_at[item] = gains[position], size
        queue.length[0] += 1
        while place:
            parent = (place - 1) >> 1
            if _precedes(queue.ranks[parent], queue.items[parent], rank, item):
                break
            queue.ranks[place], queue.items[place] = queue.ranks[parent], queue.items[parent]
            place = parent
        queue.ranks[place], queue.items[place] = rank, item


@jitable_in_place
def _drop_top(queue: Queue) -> None:
    queue.length[0] -= 1
    _replace_top(queue, queue.items[queue.length[0]], queue.ranks[queue.length[0]])


@jitable_in_place
def _replace_top(queue: Queue, item: int, rank: float) -> None:
    ranks, items, length = queue.ranks, queue.items, queue.length[0]
    place = 0
    while 2 * place + 1 < length:
        child = 2 * place + 1
        if child + 1 < length:
            child += _precedes(ranks[child + 1], items[child + 1], ranks[child], items[child])
        if _precedes(rank, item, ranks[child], items[child]):
            break
        ranks[place], items[place] = ranks[child], items[child]
        place = child
    ranks[place], items[place] = rank, item


@jitable_in_place
def _precedes(rank: float, item: int, other_rank: float, other: int) -> bool:
    return (rank > other_rank) | ((rank == other_rank) & (item < other))
