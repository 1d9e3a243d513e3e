"""Lazy greedy on a large dense matrix of similarities, in few passes over it.

After t picks, only about one entry in 3t is *live*: above its point's best similarity. Reading
just those makes every later gain many times cheaper, and changes none of them.
"""

from typing import Any, NamedTuple

import numpy as np

from submodular.core.checks.arrays import Floats, Indices, best_first, is_sparse, read_only
from submodular.core.constraints import open_items
from submodular.core.kernels.blocks import Array, Matrix
from submodular.core.kernels.rows import READ_COST, compiled_view
from submodular.core.memory import fits_in_memory
from submodular.core.native.compiling import compiled_methods, jit_in_place
from submodular.core.native.simd import bits_above, lowest_bit, prefetch, widen
from submodular.core.native.threads import map_ranges
from submodular.core.progress import Progress
from submodular.objectives.columns import DenseColumns, SparseColumns, gains_in_fours, larger
from submodular.optimisers.lazy import lazy_greedy
from submodular.optimisers.run import Run

# A smaller matrix stays in the cache, where reading all of it is quick.
_FEWEST_ENTRIES = 2**24
_LARGEST_LIVE_SHARE = 0.035
_SAMPLE, _HINTS, _TRIED_ROWS = 32, 128, 256
_BLOCK = _CACHE_LINE = 64
_WRITES_PER_TEST = 4
_LAST_BIT = -(2**63)  # With it set, a mask that has run out still names a column.


class Opening(NamedTuple):
    """Every item's gain before and after a guess at greedy's first pick, which greedy checks."""

    first_gains: Floats
    guess: int
    second_gains: Floats


@compiled_methods
class _OpeningRule(NamedTuple):
    """What an entry has above 0 and above its floor, as the two parts of a complex number."""

    floors: Floats

    def entry_gain(self, column: int, entry: float) -> complex:
        whole = entry if entry > 0 else 0.0 * entry  # NaN, unless the entry is finite.
        return complex(whole, larger(entry - self.floors[column], 0.0))


def is_large(matrix: Matrix) -> bool:
    return not is_sparse(matrix) and matrix.size >= _FEWEST_ENTRIES


def opening_of(matrix: Array) -> Opening | None:
    """Make the first two passes over a square matrix in one. Return None if a sum is not finite."""
    table, n = compiled_view(matrix), len(matrix)

    def sums(items: Indices, floors: Floats) -> Array:
        return gains_in_fours(DenseColumns(table, _OpeningRule(floors)), items, complex)  # type: ignore[arg-type]

    with np.errstate(all="ignore"):  # If it is symmetric, a few rows hint at the others' sums.
        hints = sum(row.clip(0).astype(float) for row in matrix[:: 1 + n // _HINTS])
        tried = np.sort(best_first(np.nan_to_num(hints), _TRIED_ROWS))
        guess = int(tried[sums(tried, np.zeros(n)).real.argmax()])
        both = sums(np.arange(n), matrix[guess].clip(0).astype(float))
        return Opening(both.real.copy(), guess, both.imag) if np.isfinite(both.sum()) else None


def pruning_greedy(run: Run, progress: Progress, matrix: Array, opening: Opening | None) -> None:
    """Make the picks of `lazy_greedy`."""
    if opening and run.limit and not (run.costs.size or run.constraints.given.size):
        first, guess, second = opening
        if guess == first.argmax() and first[guess] > run.floor and run.allowance.allows(guess):
            run.take(guess, first[guess])
            run.cursor.known_gains = second
    next_review = 2

    def review() -> None:
        nonlocal next_review
        if isinstance(run.cursor.state, DenseColumns) and next_review <= run.size <= run.limit // 6:
            next_review = run.size * 5 // 4 + 1
            _prune(run.cursor, matrix, open_items(run.allowance))

    lazy_greedy(run, progress, review)


def _prune(cursor: Any, matrix: Array, items: Indices) -> None:
    """Give the cursor a state with only the live entries of `items`, unless they are too many."""
    (n, width), table, rule = matrix.shape, cursor.state.table, cursor.state.rule
    if len(items) * width < _FEWEST_ENTRIES:
        return
    # Nothing is rounded: each of these is an entry, or 0.
    best = rule.best.astype(np.float32) if matrix.dtype == np.float32 else rule.best
    share = (matrix[items[:: 1 + len(items) // _SAMPLE]] > best).mean()
    room = int(2 * _LARGEST_LIVE_SHARE * width) + 1
    if share > _LARGEST_LIVE_SHARE or not fits_in_memory(12 * room * len(items)):
        return
    # Pages that are never written take no memory.
    nonzeros = np.empty(room * len(items), table.dtype)
    column_of = np.empty(len(nonzeros), np.uint16 if width <= 2**16 else np.uint32)
    row_start, row_stop = np.zeros((2, n), np.uint64)
    live = SparseColumns(nonzeros, column_of, row_start, row_stop, rule)

    def keep(start: int, stop: int) -> bool:
        return _keep_live(table, best, items[start:stop], room * start, room * stop, live)

    if all(map_ranges(keep, len(items), READ_COST * width * len(items))):
        cursor.state = SparseColumns._make([*map(read_only, live[:4]), rule])
        cursor.gain_cost = 50 + 2 * READ_COST * share * width


@jit_in_place
def _keep_live(
    table: Array, best: Array, items: Indices, first_place: int, limit: int, kept: SparseColumns
) -> bool:
    """Write the rows of `items` from `first_place` on. Say whether they fit below `limit`."""
    nonzeros, column_of, row_start, row_stop, _ = kept
    place, whole = np.uint64(first_place), len(best) - len(best) % _BLOCK
    for position, item in enumerate(items):
        entries, following = table[item], items[min(position + 1, len(items) - 1)]
        row_start[item] = place
        for start in range(0, whole, _BLOCK):
            if np.int64(place) + 2 * _BLOCK > limit:
                return False
            for offset in range(0, _BLOCK, _CACHE_LINE // table.itemsize):
                prefetch(table, following, start + offset)
            live = bits_above(entries, best, start)
            while True:
                for _ in range(_WRITES_PER_TEST):  # A needless write costs less than a branch.
                    column = np.uint64(start + lowest_bit(np.int64(live) | _LAST_BIT))
                    nonzeros[place], column_of[place] = entries[column], column
                    place += np.uint64(live != 0)
                    live &= live - np.uint64(1)
                if not live:
                    break
        if np.int64(place) + _BLOCK > limit:
            return False
        for last in range(whole, len(best)):
            nonzeros[place], column_of[place] = entries[last], last
            place += np.uint64(widen(entries[last]) > best[last])
        row_stop[item] = place
    return True
