"""GARSDC: Algorithms 1, 3 and 4 of the supplement to Liang et al. (2022), with its errors repaired.

docs/garsdc.md lists the repairs, and the values that are our own.
"""

import math
from bisect import bisect_right
from collections.abc import Generator
from itertools import pairwise

import numpy as np

from garsdc.detections import share_inside
from garsdc.pixels import Signs
from garsdc.searches.base import (
    Patch,
    Queries,
    Scene,
    Trial,
    along_a_row,
    fittest,
    random_signs,
    random_square,
    try_each,
)

_FIRST_SIDE = 0.05
_HALVE_AREA_AT = (20, 100, 400, 1000, 2000)

Pair = list[Trial]


def genetic_search(scene: Scene) -> Queries:
    """Evolve two individuals, one random square at a time (Algorithm 1)."""
    shape = scene.height, scene.width, 3
    noise = [random_signs(scene.rng, *shape) for _ in range(2 - len(scene.priors))]
    founders = yield from try_each(scene.priors + noise)
    pair = sorted(founders, key=lambda trial: -trial.fitness)[:2]
    queries = len(founders)
    while True:
        square = random_square(scene, _side(scene, queries))
        trials = yield from try_each([_flip_channels(scene, one.signs, square) for one in pair])
        pair = _fitter_of_each(pair, trials)
        queries += 2
        cells = [cell for cell in _cells(scene, square) if _is_active(cell, trials)]
        if cells:
            pair = _fitter_of_each(pair, (yield from _divide_and_conquer(scene, trials, cells)))
            queries += 3 + (scene.evolution.generations - 1) * len(cells)


def _side(scene: Scene, queries: int) -> int:
    side = _FIRST_SIDE * min(scene.height, scene.width)
    side /= math.sqrt(2 ** bisect_right(_HALVE_AREA_AT, queries))
    per_side = math.isqrt(scene.evolution.cells)
    return per_side * max(1, round(side / per_side))


def _flip_channels(scene: Scene, signs: Signs, square: Patch) -> Signs:
    """Negate one channel of the square or more (Algorithm 3)."""
    channels = (scene.rng.integers(1, 8) & np.array([1, 2, 4])) > 0
    flipped = signs.copy()
    flipped[square.pixels] ^= along_a_row(channels, square)
    return flipped


def _cells(scene: Scene, square: Patch) -> list[Patch]:
    def cuts(start: int, stop: int) -> list[int]:
        count = min(math.isqrt(scene.evolution.cells), stop - start)
        return [start + (stop - start) * i // count for i in range(count + 1)]

    return [
        Patch(left, top, right, bottom)
        for top, bottom in pairwise(cuts(square.top, square.bottom))
        for left, right in pairwise(cuts(square.left, square.right))
    ]


def _is_active(cell: Patch, pair: Pair) -> bool:
    return any(share_inside(one.matching.detections.boxes, np.array([cell])).any() for one in pair)


def _divide_and_conquer(
    scene: Scene, pair: Pair, cells: list[Patch]
) -> Generator[Signs, Trial, Pair]:
    """Evolve each cell alone, then their best contents together. Return the fittest seen."""
    best, merged = pair, [one.signs.copy() for one in pair]
    for cell in cells:
        evolved = yield from _evolve(scene, pair, [cell], scene.evolution.generations - 1)
        best = _fitter_of_each(best, evolved)
        for signs, one in zip(merged, evolved, strict=True):
            signs[cell.pixels] = one.signs[cell.pixels]
    merged_pair = yield from try_each(merged)
    return _fitter_of_each(best, (yield from _evolve(scene, merged_pair, cells, 1)))


def _evolve(
    scene: Scene, pair: Pair, cells: list[Patch], generations: int
) -> Generator[Signs, Trial, Pair]:
    """Within the cells, let the loser copy from the winner and mutate (Algorithm 4)."""
    best, current, regions, rates = pair, list(pair), np.array(cells), scene.evolution
    for _ in range(generations):
        first, second = (scene.fitness(one.matching, regions) for one in current)
        loser, winner = (0, 1) if first < second else (1, 0)
        child = current[loser].signs.copy()
        for cell in cells:
            genes = child[cell.pixels]
            crossover, mutation = scene.rng.random((2, *genes.shape))
            np.copyto(
                genes, current[winner].signs[cell.pixels], where=crossover < rates.crossover_rate
            )
            genes ^= mutation < rates.mutation_rate
        current[loser] = yield child
        best = _fitter_of_each(best, current)
    return best


def _fitter_of_each(incumbents: Pair, challengers: Pair) -> Pair:
    return [fittest(*versions) for versions in zip(incumbents, challengers, strict=True)]
