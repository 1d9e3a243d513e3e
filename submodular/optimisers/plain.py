"""Greedy as array operations: all the gains at each step, or only those that may lead."""

import numpy as np

from submodular.core.constraints import open_items
from submodular.core.progress import Progress
from submodular.objectives.states import Indices
from submodular.optimisers.run import Run

# Fewer multiply-adds than these, in all and for each item, take less time than skipping them.
_CHEAP_SCAN, _CHEAP_GAIN = 300_000, 1000


def plain_greedy(run: Run, progress: Progress, is_lazy: bool = False) -> None:
    """Take the best item at each step, and keep the picks up to the best value reached.

    Unless gains only fall, a loss can be followed by a larger gain. So with a k it goes on.
    """
    looks_ahead = run.constraints.k is not None and not run.f.submodular
    order = GainOrder(run, is_lazy)
    while run.size < run.limit and len(items := open_items(run.allowance)):
        item, gain = order.at(items, 0)
        if not gain > (-np.inf if looks_ahead else run.floor):
            break
        run.take(item, gain)
        progress.update(run.size)
    if looks_ahead and run.floor == 0:
        gains = np.append(0.0, run.gains[: run.size])
        values = gains.cumsum()
        run.size = int(np.flatnonzero((values == values.max()) & (gains > 0)).max(initial=0))


class GainOrder:
    """Orders items by gain. If it is lazy, old gains bound the new, which spares most."""

    def __init__(self, run: Run, is_lazy: bool) -> None:
        self._run, self._is_lazy = run, is_lazy
        self._bounds = np.full(run.f.n, np.inf)

    def at(self, items: Indices, place: int) -> tuple[int, float]:
        """Return the item that `place` others precede, and its gain."""
        run = self._run
        saving = run.f.gain_cost - (0 if run.cursor.on_arrays else _CHEAP_GAIN)
        if self._is_lazy and len(items) * saving > _CHEAP_SCAN:
            items = self._contenders(items, place + 1)
            gains = self._bounds[items]
        else:
            gains = run.cursor.gains(items)
        ranks = run.ranks(items, gains)
        if place:
            rank = np.partition(ranks, -1 - place)[-1 - place]
            at = np.flatnonzero(ranks == rank)[place - np.count_nonzero(ranks > rank)]
        else:
            at = ranks.argmax()
        return items[at], gains[at]

    def _contenders(self, items: Indices, count: int) -> Indices:
        """Update gains until the best `count` items are known, and return the updated items."""
        run = self._run
        ranks, fresh = run.ranks(items, self._bounds[items]), np.zeros(len(items), np.bool_)
        due, width = np.arange(len(items)), count + int(_CHEAP_SCAN / run.f.gain_cost)
        while len(due):
            if len(due) > width:
                due = due[ranks[due] >= np.partition(ranks[due], -width)[-width]]
            batch = items[due]
            self._bounds[batch] = run.cursor.gains(batch)
            ranks[due], fresh[due] = run.ranks(batch, self._bounds[batch]), True
            due = np.flatnonzero(~fresh & (ranks >= np.partition(ranks[fresh], -count)[-count]))
            width *= 4
        return items[fresh]
