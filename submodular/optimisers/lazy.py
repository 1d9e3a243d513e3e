"""Lazy greedy (Minoux 1978): an old gain bounds the current one, so most need no update.

A compiled loop updates the best-looking item until one stays on top. When a step needs many
updates, they are handed to the threads in batches, or all the items are swept in order.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from submodular.core.constraints import Allowance, open_items
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.heaps import Heap, new_heap
from submodular.core.progress import Progress
from submodular.objectives.base import Objective
from submodular.objectives.states import WORK_PER_CALL, Floats, Indices, State
from submodular.optimisers.plain import plain_greedy
from submodular.optimisers.run import Run, per_cost

# Costs are in multiply-adds. This is the least work that is worth handing to the threads.
_WORK_PER_BATCH = 4e6
_ROUND_TRIP_COST = 2e5
# What an item costs beyond its gain: alone through the heap, in a batch, and in a sweep.
# The second is set high, because a sweep renews every bound and so shortens later steps too.
_HEAP_COST, _BATCH_COST, _SWEEP_COST = 1000, 200_000, 40
_DEAREST_SWEPT = 50_000  # Beyond it, a sweep would waste too much in repeating the batches.
# Where gains cost less than the heap does, it holds only the leaders: one item in so many.
_ITEMS_PER_LEADER, _SAMPLED_RANKS = 16, 512
_TURNS_PER_REVIEW = 2000


class Queue(NamedTuple):
    """The items by their last known rank."""

    heap: Heap
    cutoff: Floats  # (1,), items that rank below it are left out of the heap
    last_gain: Floats  # (n,), NaN where the rank comes from a bound
    updated_at: Indices  # (n,), the number of picks when the rank was found


def lazy_greedy(
    run: Run, progress: Progress, review: Callable[[], Floats | None] | None = None
) -> None:
    """Make plain greedy's picks for a submodular objective.

    `review` is called at the start, and whenever many gains have been or would be updated. It may
    make them cheaper, or return new bounds on them all.
    """
    if run.size == run.limit:
        return
    if run.cursor.on_arrays:
        plain_greedy(run, progress, is_lazy=True)
        return
    f, cursor, items = run.f, run.cursor, open_items(run.allowance)
    queue = Queue(new_heap(len(items)), np.empty(1), np.empty(f.n), np.empty(f.n, np.int64))

    def takes_new_bounds() -> bool:
        if review is None or (bounds := review()) is None:
            return False
        items = open_items(run.allowance)
        _refill(run, queue, items, bounds[items], False)
        queue.updated_at[:] = -1  # They may be loose, so batches must apply.
        return True

    if not takes_new_bounds():
        _refill(run, queue, items, cursor.gains(items), True)
    most_turns = _TURNS_PER_REVIEW if review else np.inf
    while True:
        quota = 1 + int(min(WORK_PER_CALL / cursor.gain_cost, most_turns)) if f.compiled else 1
        patience = _patience(len(items), cursor.gain_cost) if _suits_bulk(f) else quota
        picks = run.indices, run.gains, run.size
        run.size, finished, stuck = cursor.call(
            _lazy_steps, queue, run.allowance, run.costs, run.floor, *picks, patience, quota
        )
        progress.update(run.size)
        if finished:
            return
        if not takes_new_bounds() and stuck and not _update_in_batches(run, queue, 2 * patience):
            items = open_items(run.allowance)
            _refill(run, queue, items, *_estimates(run, items))


def _suits_bulk(f: Objective) -> bool:
    """A cheap gain that has to catch up is mostly catching up, which a sweep forces on all."""
    return f.concurrent_gains and not (f.catches_up and f.gain_cost < _HEAP_COST)


def _patience(count: int, gain_cost: float) -> int:
    """Return how many single updates a step gets. They may cost a quarter of a sweep."""
    work = min(_WORK_PER_BATCH, _ROUND_TRIP_COST + count * (gain_cost + _SWEEP_COST) / 4)
    return 1 + int(work / (gain_cost + _HEAP_COST))


def _update_in_batches(run: Run, queue: Queue, batch: int) -> bool:
    """Update the top until it is current. Return False as soon as a sweep would be better."""
    cost = run.cursor.gain_cost
    sweep = queue.heap.length[0] * (cost + _SWEEP_COST) if cost < _DEAREST_SWEPT else np.inf
    while batch * (cost + _BATCH_COST) <= sweep:
        items = np.empty(batch, np.int64)
        items = items[: _pop_stale(queue, run.allowance, run.size, items)]
        gains, are_exact = _estimates(run, items)
        _push(queue, items, run.ranks(items, gains), gains, are_exact, run.size)
        if len(items) < batch:
            return queue.cutoff[0] == -np.inf
        batch *= 2
    return False


def _estimates(run: Run, items: Indices) -> tuple[Floats, bool]:
    """Return the gains or bounds on them, and whether they are the gains."""
    bounds = run.f.gain_bounds(run.cursor.state, items)
    return (run.cursor.gains(items), True) if bounds is None else (bounds, False)


def _refill(run: Run, queue: Queue, items: Indices, gains: Floats, are_exact: bool) -> None:
    ranks, stride = run.ranks(items, gains), len(items) // _SAMPLED_RANKS
    queue.heap.length[0], queue.cutoff[0] = 0, -np.inf
    if are_exact and stride > 1 and _suits_bulk(run.f) and run.cursor.gain_cost < _HEAP_COST:
        leaders = _SAMPLED_RANKS // _ITEMS_PER_LEADER
        queue.cutoff[0] = np.partition(ranks[::stride], -leaders)[-leaders]
    _push(queue, items, ranks, gains, are_exact, run.size)


@jit_in_place
def _lazy_steps(
    state: State,
    queue: Queue,
    allowance: Allowance,
    costs: Floats,
    floor: float,
    indices: Indices,
    gains: Floats,
    size: int,
    patience: int,
    quota: int,
) -> tuple[int, bool, bool]:
    """Work for `quota` turns, or until one step has taken `patience` updates.

    Returns the number of picks, whether the run is finished, and whether it needs bulk updates.
    """
    heap, cutoff, updates = queue.heap, queue.cutoff[0], 0
    for _ in range(quota):
        if size == len(indices):
            return size, True, False
        if heap.length[0] == 0 or heap.ranks[0] < cutoff:
            return size, cutoff == -np.inf, cutoff > -np.inf
        item = heap.items[0]
        if not allowance.allows(item):
            heap.drop_top()
        elif queue.updated_at[item] < size or np.isnan(queue.last_gain[item]):
            if updates >= patience and queue.updated_at[item] < size:
                return size, False, True
            gain = state.gain(item)
            queue.last_gain[item], queue.updated_at[item] = gain, size
            heap.replace_top(item, per_cost(gain, costs[item]) if len(costs) else gain)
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
def _pop_stale(queue: Queue, allowance: Allowance, size: int, items: Indices) -> int:
    """Move items from the top into `items` until one is up to date. Returns how many."""
    heap, count = queue.heap, 0
    while count < len(items) and heap.length[0] and queue.updated_at[heap.items[0]] < size:
        items[count] = heap.items[0]
        count += allowance.allows(items[count])
        heap.drop_top()
    return count


@jit_in_place
def _push(
    queue: Queue, items: Indices, ranks: Floats, gains: Floats, are_exact: bool, size: int
) -> None:
    cutoff = queue.cutoff[0]
    for position in range(len(items)):
        if ranks[position] >= cutoff:
            item = items[position]
            queue.last_gain[item] = gains[position] if are_exact else np.nan
            queue.updated_at[item] = size
            queue.heap.push(item, ranks[position])
