"""Tabu search: each design makes its best exchange, even at a loss, and may not undo it at once."""

import numpy as np

from dpp_greedy.designs.exchange import Designs
from dpp_greedy.greedy.conditioning import Floats, Indices, first_best
from submodular.core.progress import Progress

# An exchange gains at most the difference of its two pivots, so a step tries only so many of the
# candidates with the highest, and of the runs with the lowest.
_ENTERING, _LEAVING = 24, 64
# A run that left stays out, and one that came stays in, for up to so many steps for each term.
_STAY_OUT, _STAY_IN = 0.5, 0.35
_DEEPEST_FALL = 3.0  # in log det, below a design's best. It keeps the inverses accurate.
_STEPS_PER_REFRESH, _NOISE = 40, 1e-4


def tabu_search(designs: Designs, steps: int, goal: float, bar: Progress) -> Indices:
    """Return the best runs that are seen in so many steps, or the first to reach `goal`."""
    rows, runs, rng = designs.rows, designs.runs, designs.rng
    (count, size), (n, terms) = runs.shape, rows.shape
    each, entering, leaving = np.arange(count), min(_ENTERING, n), min(_LEAVING, size)
    by_design, span = each[:, None], min(terms, size, n // 2)
    out_until, in_until = np.zeros((count, n), np.int32), np.zeros((count, size), np.int32)
    luck, place_luck = np.split(rng.uniform(1, 1 + _NOISE, n + size), [n])
    best_runs, best = runs.copy(), designs.values(runs)
    for step in range(steps):
        if step % _STEPS_PER_REFRESH == 0:
            designs.refresh()
            values = designs.values(runs)
        pivots = designs.pivots
        offers = pivots * luck * (out_until <= step)
        if not designs.replicates:
            offers[by_design, runs] = 0
        new = np.argpartition(offers, -entering)[:, -entering:]
        spare = np.where(in_until <= step, 3 - pivots[by_design, runs], 0) * place_luck
        places = np.argpartition(spare, -leaving)[:, -leaving:]
        old = runs[by_design, places]
        solved = rows[old] @ designs.inverse
        ratios: Floats = np.square(solved @ rows[new].mT)
        ratios += (2 - pivots[by_design, old, None]) * pivots[by_design, new][:, None]
        scores = ratios * (luck[new] * (offers[by_design, new] > 0))[:, None]
        scores *= (place_luck[places] * (spare[by_design, places] > 0))[:, :, None]
        scores[old[:, :, None] == new[:, None]] = 0
        i, j = np.divmod(scores.reshape(count, -1).argmax(axis=1), entering)
        moves = scores[each, i, j] > np.exp(best - values - _DEEPEST_FALL)
        place, left = places[each, i], old[each, i]
        ratio = np.where(moves, ratios[each, i, j], 1)
        designs.exchange(place, np.where(moves, new[each, j], left), solved[each, i], ratio)
        out_until[each, left] = step + 2 + _STAY_OUT * span * rng.random(count)
        in_until[each, place] = step + 1 + _STAY_IN * span * rng.random(count)
        values += np.log(ratio)
        is_better = values > best + 1e-6
        best_runs[is_better], best[is_better] = runs[is_better], values[is_better]
        bar.update(step + 1)
        if best.max() >= goal:
            break
    return best_runs[first_best(best, 1e-6)]
