"""Greedy with chance in it: stochastic greedy and random greedy."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.constraints import Allowance, open_items
from submodular.core.native.compiling import jit_in_place
from submodular.core.progress import Progress
from submodular.optimisers.run import Run

# Fewer multiply-adds than these, in all and for each item, take less time than skipping them.
_CHEAP_SCAN, _CHEAP_GAIN = 300_000, 1000


def stochastic_greedy(
    run: Run, progress: Progress, rng: np.random.Generator, epsilon: float = 0.01
) -> None:
    """Take the best of (n / k) · log(1 / ε) random items at each step (Mirzasoleiman et al.)."""
    share = -math.log(epsilon) / max(run.limit, 1)
    best_of_samples(run, progress, rng, math.ceil(share * len(open_items(run.allowance))))


def best_of_samples(
    run: Run,
    progress: Progress,
    rng: np.random.Generator,
    sample_size: int,
    max_evaluations: float = math.inf,
) -> None:
    """Take the best of `sample_size` random items at each step."""
    pool, ranking = open_items(run.allowance), _Ranking(run)
    while run.size < run.limit:
        count = int(min(sample_size, len(pool), max_evaluations - run.cursor.evaluations - 1))
        count, length = _draw(pool, run.allowance, rng.random(max(count, 0)))
        if not count:
            break
        pool, sample = pool[:length], np.sort(pool[:count])
        item = ranking.item_at(sample, 0)
        if ranking.gains[item] > ranking.floor:
            run.take(item, ranking.gains[item])
            progress.update(run.size)
        else:
            run.allowance.free[sample] = False


def random_greedy(run: Run, progress: Progress, rng: np.random.Generator) -> None:
    """At each of k steps, take any one of the k best items unless it loses (Buchbinder et al.)."""
    ranking = _Ranking(run)
    fills_up = run.f.monotone or run.f.exact_size
    for step in range(run.limit):
        items = open_items(run.allowance)
        places = min(run.limit, len(items)) if fills_up else run.limit
        while len(items) and (place := int(rng.integers(places))) < len(items):
            item = ranking.item_at(items, place)
            if ranking.gains[item] > ranking.floor:
                run.take(item, ranking.gains[item])
            elif fills_up and place:  # No step may be lost, so draw again among the better items.
                places = place
                continue
            break
        progress.update(step + 1)


class _Ranking:
    """Orders items by gain. For a submodular objective, old gains spare most evaluations."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.gains = np.full(run.f.n, np.inf)
        self.floor = math.nan

    def item_at(self, items: NDArray[np.int64], place: int) -> int:
        """Return the item that `place` others precede. Its entry in `gains` is then current."""
        run = self._run
        if run.f.submodular and len(items) * (run.f.gain_cost - _CHEAP_GAIN) > _CHEAP_SCAN:
            items = self._contenders(items, place + 1)
        else:
            self.gains[items] = run.cursor.gains(items)
        gains = self.gains[items]
        if math.isnan(self.floor):
            self.floor = run.floor(gains)
        ranks = run.ranks(items, gains)
        if not place:
            return items[ranks.argmax()]
        rank = np.partition(ranks, -1 - place)[-1 - place]
        return items[ranks == rank][place - np.count_nonzero(ranks > rank)]

    def _contenders(self, items: NDArray[np.int64], count: int) -> NDArray[np.int64]:
        """Update gains until the best `count` items are known, and return the updated items."""
        run = self._run
        ranks, fresh = run.ranks(items, self.gains[items]), np.zeros(len(items), np.bool_)
        due, width = np.arange(len(items)), count + int(_CHEAP_SCAN / run.f.gain_cost)
        while len(due):
            if len(due) > width:
                due = due[ranks[due] >= np.partition(ranks[due], -width)[-width]]
            batch = items[due]
            self.gains[batch] = run.cursor.gains(batch)
            ranks[due], fresh[due] = run.ranks(batch, self.gains[batch]), True
            due = np.flatnonzero(~fresh & (ranks >= np.partition(ranks[fresh], -count)[-count]))
            width *= 4
        return items[fresh]


@jit_in_place
def _draw(pool: Any, allowance: Allowance, uniforms: Any) -> tuple[int, int]:
    """Shuffle a sample of allowed items to the front of the pool, and drop the others it meets.

    Returns the sample's size and the pool's new length.
    """
    count, length = 0, len(pool)
    while count < min(len(uniforms), length):
        scaled = uniforms[count] * (length - count)
        place = count + min(int(scaled), length - count - 1)
        item = pool[place]
        if allowance.allows(item):
            pool[place], pool[count] = pool[count], item
            count += 1
        else:
            length -= 1
            pool[place] = pool[length]
            uniforms[count] = (scaled + 0.618033988749895 * length) % 1.0  # uniform again
    return count, length
