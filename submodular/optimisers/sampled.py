"""Greedy with chance in it: stochastic greedy and random greedy."""

import math

import numpy as np

from submodular.core.constraints import Allowance, open_items
from submodular.core.native.compiling import jit_in_place
from submodular.core.progress import Progress
from submodular.objectives.states import Floats, Indices
from submodular.optimisers.plain import GainOrder
from submodular.optimisers.run import Run

_MOST_DRAWS_UNCOMPILED = 1000  # Python then takes two milliseconds, and spares compiling.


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
    pool, order = open_items(run.allowance), GainOrder(run, run.f.submodular)
    is_slight = run.limit * min(sample_size, len(pool)) <= _MOST_DRAWS_UNCOMPILED
    draw = _draw.py_func if is_slight or run.cursor.on_arrays else _draw  # type: ignore[attr-defined]
    while run.size < run.limit:
        count = int(min(sample_size, len(pool), max_evaluations - run.cursor.evaluations - 1))
        count, length = draw(pool, run.allowance, rng.random(max(count, 0)))
        if not count:
            break
        pool, sample = pool[:length], np.sort(pool[:count])
        item, gain = order.at(sample, 0)
        if gain > run.floor:
            run.take(item, gain)
            progress.update(run.size)
        else:
            run.allowance.free[sample] = False


def random_greedy(run: Run, progress: Progress, rng: np.random.Generator) -> None:
    """At each of k steps, take any one of the k best items unless it loses (Buchbinder et al.)."""
    order = GainOrder(run, run.f.submodular)
    fills_up = run.f.monotone or run.f.exact_size
    for step in range(run.limit):
        items = open_items(run.allowance)
        places = min(run.limit, len(items)) if fills_up else run.limit
        while len(items) and (place := int(rng.integers(places))) < len(items):
            item, gain = order.at(items, place)
            if gain > run.floor:
                run.take(item, gain)
            elif fills_up and place:  # No step may be lost, so draw again among the better items.
                places = place
                continue
            break
        progress.update(step + 1)


@jit_in_place
def _draw(pool: Indices, allowance: Allowance, uniforms: Floats) -> tuple[int, int]:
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
