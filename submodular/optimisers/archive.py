"""The population of Pareto search: sets that no other beats on value, size and cost at once."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.constraints import Allowance, Constraints, open_items
from submodular.core.memory import require_memory
from submodular.core.native.compiling import jit_in_place, jitable_in_place
from submodular.objectives.states import Floats, Indices, Snapshot, State

# Without costs there is one member for each size. With them, the weakest make way beyond this.
_MOST_MEMBERS = 1024
_MOST_PLANTED_UNCOMPILED = 50  # Python then takes a few milliseconds, and spares compiling.
_BEST = 0  # the slot that holds the best allowed set seen, apart from the members


class Archive(NamedTuple):
    """Sets in numbered slots: the best so far, then a batch of children, then the members."""

    sets: Indices  # (slots, largest size)
    sizes: Indices  # (slots,)
    worth: Floats  # (slots,)
    spending: Floats  # (slots,)
    first_member: int
    end: Indices  # (1,), the slot after the last member
    pool: Indices  # the items that may be chosen
    allowance: Allowance  # of the empty set
    limit: int
    by_size: bool  # whether only sets of one size can be compared
    seed: NDArray[np.uint64]  # (1,)

    @staticmethod
    def empty(
        constraints: Constraints, by_size: bool, empty_value: float, batch_size: int, seed: int
    ) -> "Archive":
        """Return an archive whose one member is the empty set."""
        allowance, limit = constraints.start(), constraints.most_picks
        pool = open_items(allowance)
        width = min(len(pool), 2 * limit - 1)
        members = min(width + 1, _MOST_MEMBERS) if constraints.budget is None else _MOST_MEMBERS
        slots = 1 + batch_size + members
        require_memory(
            8.0 * slots * (width + 3), f"an archive of {slots:,} sets", "lower k or batch_size"
        )
        worth = np.full(slots, empty_value)
        if constraints.filling(pool[:0]) is not None:  # The empty set is short of a minimum.
            worth[_BEST] = -np.inf
        return Archive(
            np.empty((slots, width), np.int64),
            np.zeros(slots, np.int64),
            worth,
            np.zeros(slots),
            1 + batch_size,
            np.array([2 + batch_size]),
            pool,
            allowance,
            limit,
            by_size,
            np.array([seed], np.uint64),
        )

    def best_set(self) -> tuple[Indices, float]:
        """Return the best set seen that meets the constraints, and its value."""
        return self.sets[_BEST, : self.sizes[_BEST]].copy(), float(self.worth[_BEST])

    def plant(self, items: Indices, values: Floats) -> None:
        """Offer every prefix of `items`, whose values are known."""
        self.sets[1, : len(items)] = items
        for last in range(len(items)):
            self.sizes[1], self.worth[1] = last + 1, values[last]
            self.spending[1] = self.allowance.outlay(items[: last + 1])
            (admit if len(items) <= _MOST_PLANTED_UNCOMPILED else compiled_admit)(self, 1)


@jit_in_place
def evolve(state: State, start: Snapshot, archive: Archive, evaluations: int) -> None:
    """Breed, evaluate and admit so many children. `start` holds the given items."""
    while evaluations:
        count = min(evaluations, archive.first_member - 1)
        breed(archive, count)
        for slot in range(1, count + 1):
            start.restore()
            for item in archive.sets[slot, : archive.sizes[slot]]:
                state.add(item)
            archive.worth[slot] = state.current_value()
        admit(archive, count)
        evaluations -= count


@jitable_in_place
def breed(archive: Archive, count: int) -> None:
    """Fill the slots from 1 to `count` with mutations of one random member."""
    first = archive.first_member
    parent = first + int(_uniform(archive.seed) * (archive.end[0] - first))
    for slot in range(1, count + 1):
        _copy(archive, parent, slot)
        while not _mutate(archive, slot):
            _copy(archive, parent, slot)


@jitable_in_place
def admit(archive: Archive, count: int) -> None:
    """Offer the children in the slots from 1 to `count`, once their `worth` is filled in."""
    sizes, worth = archive.sizes, archive.worth
    for child in range(1, count + 1):
        if worth[child] == -np.inf:
            continue
        if sizes[child] <= archive.limit and archive.spending[child] <= archive.allowance.budget:
            is_better = worth[child] > worth[_BEST]
            if archive.by_size and sizes[child] != sizes[_BEST]:
                is_better = sizes[child] > sizes[_BEST]
            if is_better and not archive.allowance.shortfall(archive.sets[child, : sizes[child]]):
                _copy(archive, child, _BEST)
        member = weakest = archive.first_member
        while member < archive.end[0]:
            if _is_no_worse(archive, child, member):
                archive.end[0] -= 1
                _copy(archive, archive.end[0], member)
            elif _is_no_worse(archive, member, child):
                break
            else:
                weakest = member if worth[member] < worth[weakest] else weakest
                member += 1
        if member == len(sizes):
            _copy(archive, child, weakest)
        elif member == archive.end[0]:
            _copy(archive, child, member)
            archive.end[0] += 1


# For objectives that Python evaluates.
compiled_breed, compiled_admit = jit_in_place(breed), jit_in_place(admit)


@jitable_in_place
def _mutate(archive: Archive, slot: int) -> bool:
    """Flip each of the n items with chance 1/n. Say whether the result is worth evaluating."""
    items, size, n = archive.sets[slot], archive.sizes[slot], len(archive.pool)
    stride = -1 / math.log1p(-1 / max(n, 2))
    position = int(-stride * math.log1p(-_uniform(archive.seed)))
    if position >= n:
        return False
    while position < n:
        item, place = archive.pool[position], 0
        while place < size and items[place] != item:
            place += 1
        if place < size:
            size -= 1
            items[place] = items[size]
        elif size < len(items):
            items[size] = item
            size += 1
        else:  # Full for now, though a later flip might have made room: swap instead.
            items[int(_uniform(archive.seed) * size)] = item
        position += 1 + int(-stride * math.log1p(-_uniform(archive.seed)))
    spending = archive.allowance.outlay(items[:size])
    archive.sizes[slot], archive.spending[slot] = size, spending
    return spending < np.inf and spending <= 2 * archive.allowance.budget


@jitable_in_place
def _is_no_worse(archive: Archive, slot: int, other: int) -> bool:
    sizes = archive.sizes
    return (
        (sizes[slot] == sizes[other] if archive.by_size else sizes[slot] <= sizes[other])
        and archive.worth[slot] >= archive.worth[other]
        and archive.spending[slot] <= archive.spending[other]
    )


@jitable_in_place
def _copy(archive: Archive, source: int, target: int) -> None:
    for place in range(archive.sizes[source]):
        archive.sets[target, place] = archive.sets[source, place]
    archive.sizes[target] = archive.sizes[source]
    archive.worth[target] = archive.worth[source]
    archive.spending[target] = archive.spending[source]


@jitable_in_place
def _uniform(seed: NDArray[np.uint64]) -> float:
    """Draw from [0, 1) by SplitMix64. Passing in a NumPy generator costs more than a batch."""
    seed[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = seed[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
