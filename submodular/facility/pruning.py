"""Lazy greedy on a large dense matrix of similarities, usually in the pass that checks it.

The first picks change nearly every gain, so each would cost a pass. But a sample usually tells
what they will be. So the check also bounds the gains after those guesses, and keeps the entries
that are then live. Greedy uses either only once its own picks cover every point as well.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from submodular.core.checks.arrays import Floats, Indices, best_first, is_sparse
from submodular.core.constraints import open_items
from submodular.core.kernels.blocks import Array, Matrix
from submodular.core.kernels.rows import READ_COST
from submodular.core.native.compiling import jit_in_place
from submodular.core.native.simd import widen
from submodular.core.native.threads import map_ranges
from submodular.core.progress import Progress
from submodular.facility.live import BLOCK, live_share, read_rows, still_live
from submodular.objectives.columns import ColumnObjective, SparseColumns, gains_in_fours, larger
from submodular.optimisers.lazy import lazy_greedy
from submodular.optimisers.run import Run

# A smaller matrix stays in the cache, where reading all of it is quick.
_FEWEST_ENTRIES = 2**24
# The shares of live entries that are worth keeping: in the check, and in a pass of their own.
_GUESSED_SHARE, _KNOWN_SHARE = 0.06, 0.035
# Gains are bounded after so many picks, and entries are kept after the last.
_STAGES = [0, 1, 2, 4, 8]
_POINTS_PER_HINT, _ITEMS_PER_BATCH, _MOST_BATCHES = 150, 136, 8
_GROWTH = 2.5  # of the set, between one pruning and the next


class Opening(NamedTuple):
    """What holds once each point's best similarity has reached a floor."""

    floors: Floats  # (stages, points), rising
    bounds: Floats  # (stages, items), on the gains
    live: SparseColumns | None  # the entries above the last floor; if None, it has no bounds

    def __reduce__(self) -> tuple[Any, ...]:
        return Opening, (self.floors, self.bounds, None)  # Much of `live` was never written.


def is_large(matrix: Matrix) -> bool:
    return not is_sparse(matrix) and matrix.size >= _FEWEST_ENTRIES and matrix.shape[1] >= BLOCK


def opening_of(f: ColumnObjective) -> Opening | None:
    """Check a square matrix. Return None if an entry or a sum is not finite."""
    cursor: Any = f.cursor(0)
    with np.errstate(all="ignore"):
        guessed = list(itertools.islice(_guessed_floors(cursor), _STAGES[-1] + 1))
        floors, everyone = np.take(guessed, _STAGES, axis=0, mode="clip"), np.arange(f.n)
        are_few = live_share(f.matrix, everyone, floors[-1]) <= _GUESSED_SHARE
        bounds, live = read_rows(cursor.state, everyone, are_few, floors[1:-1])
        return Opening(floors, bounds, live) if np.isfinite(bounds.sum()) else None


def pruning_greedy(run: Run, progress: Progress, matrix: Array, opening: Opening | None) -> None:
    """Make the picks of `lazy_greedy`."""
    cursor: Any = run.cursor
    dense, stage, next_review = cursor.state, 0, 2
    stages = len(_STAGES) - (not opening.live) if opening else 0

    def review() -> Floats | None:
        nonlocal stage, next_review
        bounds = live = None
        if cursor.state is dense:
            while opening and stage < stages and (dense.rule.best >= opening.floors[stage]).all():
                bounds, stage = opening.bounds[stage], stage + 1
            if opening and opening.live and stage == stages:
                live = opening.live._replace(rule=dense.rule)
            elif stage < stages == len(_STAGES) and run.size <= _STAGES[stage] + 2:
                pass  # The guesses may yet come true.
            elif bounds is None and next_review <= run.size <= run.limit // 6:
                next_review = run.size * 5 // 4 + 1
                bounds, live = _live_if_few(dense, matrix, open_items(run.allowance))
        elif run.size >= next_review:
            bounds, live = still_live(cursor.state, open_items(run.allowance))
        if live:
            cursor.state, next_review = live, int(_GROWTH * run.size) + 1
            cursor.gain_cost = 50 + 2 * READ_COST * (live.row_stop - live.row_start).mean()
        return bounds

    lazy_greedy(run, progress, review)


def _live_if_few(
    dense: Any, matrix: Array, items: Indices
) -> tuple[Floats | None, SparseColumns | None]:
    best = dense.rule.best
    if len(items) * len(best) < _FEWEST_ENTRIES or live_share(matrix, items, best) > _KNOWN_SHARE:
        return None, None
    bounds, live = read_rows(dense, items)
    return bounds[-1] if live else None, live


def _guessed_floors(cursor: Any) -> Iterator[Floats]:
    """Yield the best similarities before and after each likely pick, while one stands out."""
    table, best = cursor.state.table, cursor.state.rule.best
    hints, counted = np.zeros(len(best)), np.full(len(best), np.inf)
    joins_at = np.arange(len(best)) * 0.618033988749895 % 1 * _POINTS_PER_HINT

    def changes(start: int, stop: int) -> Array:
        sums = np.zeros(len(best), np.float32)
        _add_changes(table, points[start:stop], counted, best, sums)
        return sums

    for share in itertools.count(3):  # Later gains rest on fewer entries, so the sample grows.
        yield best.copy()
        points = np.flatnonzero((joins_at < share) & (counted != best))
        hints += sum(map_ranges(changes, len(points), READ_COST * len(points) * len(best)))
        counted[points] = best[points]
        if (guess := _best_of_hinted(cursor.state, np.nan_to_num(hints))) is None:
            return
        cursor.add(np.array([guess]))


def _best_of_hinted(dense: Any, hints: Floats) -> int | None:
    """Find gains in the order of the hints, until the best is in the first quarter of those."""
    step = 1 + len(hints) // _ITEMS_PER_BATCH
    order, gains = best_first(hints, step * _MOST_BATCHES), np.empty(0)
    for start in range(0, len(order), step):
        gains = np.append(gains, gains_in_fours(dense, order[start : start + step]))
        if 4 * gains.argmax() < len(gains):
            return int(order[gains.argmax()])
    return None


@jit_in_place
def _add_changes(table: Array, points: Indices, old: Floats, new: Floats, sums: Array) -> None:
    """Follow each item's gain on `points` to a new floor. Their rows stand for their columns."""
    zero = np.float32(0)
    for point in points:
        entries, before, after = table[point], np.float32(old[point]), np.float32(new[point])
        for item in range(len(sums)):
            entry = np.float32(widen(entries[item]))
            sums[item] += larger(entry - after, zero) - larger(entry - before, zero)
