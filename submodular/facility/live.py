"""The *live* entries of a dense matrix of similarities: those above their point's best so far.

After t picks only about one entry in 3t is live, and no other adds to a gain.
"""

from typing import Any

import numpy as np

from submodular.core.checks.arrays import Floats, Indices, read_only
from submodular.core.kernels.blocks import Array
from submodular.core.kernels.rows import READ_COST
from submodular.core.memory import fits_in_memory
from submodular.core.native.compiling import inlined, jit_in_place
from submodular.core.native.simd import bits_above, lowest_bit, prefetch, widen
from submodular.core.native.threads import map_ranges
from submodular.objectives.columns import ColumnRule, SparseColumns, larger

BLOCK, _CHUNK, _AHEAD = 64, 1024, 1024  # in entries
_WRITES_PER_TEST = 6
_LAST_BIT = -(2**63)  # With it set, a mask that has run out still names a column.
_ONE, _ZERO = np.uint64(1), np.float32(0)
_SAMPLED_ROWS, _ROOM = 16, 0.1
# What float32 can lose in a chunk's sum, and in an entry that underflows.
_ROUNDING, _UNDERFLOW = (_CHUNK + 2) * 2.0**-24, 2.0**-125
_NO_FLOORS = np.empty((0, 0))


def live_share(matrix: Array, items: Indices, best: Floats) -> float:
    return (matrix[items[:: 1 + len(items) // _SAMPLED_ROWS]] > best).mean()


def read_rows(
    dense: Any, items: Indices, keeps: bool = True, floors: Floats = _NO_FLOORS
) -> tuple[Floats, SparseColumns | None]:
    """Pass once over the rows of `items`. Return five rows of bounds, and the live entries.

    The last row bounds the gains now, if the entries are to be kept and they fit. Given three
    `floors`, the others bound the gains at 0 and at those, and are finite only if the entries are.
    """
    (n, width), table, values = dense.table.shape, dense.table, np.zeros((len(dense.table), 5))
    room = int(_ROOM * width) + 1
    room *= keeps and fits_in_memory(12 * room * len(items))
    kept = _with_room(room * len(items), table.dtype, np.uint16 if width <= 2**16 else np.uint32, n)
    level = dense.rule.best.astype(np.result_type(table.dtype, np.float32))  # entries, or 0
    narrow = floors.astype(np.float32)

    def read(start: int, stop: int) -> bool:
        span = room * start, room * stop
        return _read_rows(table, items[start:stop], narrow, level, values, kept, *span)

    fits = all(map_ranges(read, len(items), READ_COST * width * len(items)))
    bounds = values.T * (1 + _ROUNDING) + _UNDERFLOW * width
    bounds[1 : 1 + len(floors)] -= floors.sum(axis=1, keepdims=True)
    return bounds, _as_state(kept, dense.rule) if fits else None


def still_live(state: SparseColumns, items: Indices) -> tuple[Floats, SparseColumns]:
    """Return bounds on the gains of `items`, and their entries that are still live."""
    places = np.append(0, (state.row_stop - state.row_start)[items].astype(int).cumsum())
    n, total = len(state.row_start), int(places[-1])
    kept, gains = _with_room(total, state.nonzeros.dtype, state.column_of.dtype, n), np.zeros(n)
    map_ranges(
        lambda start, stop: _copy_live(state, items[start:stop], gains, kept, places[start]),
        len(items),
        2 * READ_COST * total,
    )
    return gains * (1 + 1e-10), _as_state(kept, state.rule)  # They may round unlike the state's.


def _with_room(size: int, entry_type: Any, column_type: Any, n: int) -> tuple[Array, ...]:
    """Return the arrays of a `SparseColumns`. Pages that are never written take no memory."""
    return np.empty(size, entry_type), np.empty(size, column_type), *np.zeros((2, n), np.uint64)


def _as_state(kept: tuple[Array, ...], rule: ColumnRule) -> SparseColumns:
    return SparseColumns._make([*map(read_only, kept), rule])


@jit_in_place
def _read_rows(
    table: Array,
    items: Indices,
    floors: Array,
    level: Array,
    values: Floats,
    kept: tuple[Array, ...],
    first_place: int,
    limit: int,
) -> bool:
    """Do all the work on a chunk while the next ones are on their way from memory."""
    nonzeros, column_of, row_start, row_stop = kept
    width, place, fits = len(level), np.uint64(first_place), True
    for item in items:
        entries, row_start[item], gain = table[item], place, 0.0
        coming = _bits_from(entries, level, 0)
        for start in range(0, width, _CHUNK):
            stop, first_kept = min(start + _CHUNK, width), place
            fits &= bool(np.int64(place) + _CHUNK + BLOCK < limit)
            for block in range(start, stop, BLOCK):
                for offset in range(0, BLOCK, 8):  # Once for each cache line.
                    if offset % 16 == 0 or table.itemsize > 4:
                        prefetch(table, item, block + _AHEAD + offset)
                if fits:
                    live, coming = coming, _bits_from(entries, level, block + BLOCK)
                    place = _write_columns(column_of, place, block, live)
            if len(floors):
                first = second = third = fourth = _ZERO
                for column in range(np.uint64(start), np.uint64(stop)):
                    entry = np.float32(widen(entries[column]))
                    first += larger(_ZERO * entry, entry)  # It is finite only if the entry is.
                    second += larger(floors[0, column], entry)
                    third += larger(floors[1, column], entry)
                    fourth += larger(floors[2, column], entry)
                values[item, 0] += first
                values[item, 1] += second
                values[item, 2] += third
                values[item, 3] += fourth
            for each in range(first_kept, place):
                point = column_of[each]
                nonzeros[each] = stored = entries[point]
                gain += widen(stored) - level[point]
        row_stop[item], values[item, 4] = place, gain
    return fits


@inlined
def _bits_from(entries: Array, level: Array, start: int) -> np.uint64:
    inside = min(start, len(level) - BLOCK)
    return bits_above(entries, level, inside) >> np.uint64(min(start - inside, BLOCK - 1))


@inlined
def _write_columns(column_of: Array, place: np.uint64, start: int, live: np.uint64) -> np.uint64:
    end, rest = place, live
    while rest:  # This compiles to one instruction.
        end, rest = end + _ONE, rest & rest - _ONE
    while True:
        for _ in range(_WRITES_PER_TEST):  # A needless write costs less than a branch.
            column_of[place] = start + lowest_bit(np.int64(live) | _LAST_BIT)
            place, live = place + _ONE, live & live - _ONE
        if not live:
            return end


@jit_in_place
def _copy_live(
    state: Any, items: Indices, gains: Floats, kept: tuple[Array, ...], first_place: int
) -> None:
    """Test a block of entries before copying any, so that no write has to wait for a test."""
    nonzeros, column_of, row_start, row_stop = kept
    place, best = np.uint64(first_place), state.rule.best
    for item in items:
        row_start[item], total = place, 0.0
        first: Any = np.int64(state.row_start[item])
        last: Any = np.int64(state.row_stop[item])
        for start in range(first, last, BLOCK):
            live, stop = np.uint64(0), min(start + BLOCK, last)
            for back in range(stop - start):
                each = np.uint64(stop - 1 - back)
                is_live = widen(state.nonzeros[each]) > best[state.column_of[each]]
                live += live + np.uint64(is_live)
            while live:
                each, live = np.uint64(start + lowest_bit(np.int64(live))), live & live - _ONE
                entry, column = state.nonzeros[each], state.column_of[each]
                nonzeros[place], column_of[place] = entry, column
                place, total = place + _ONE, total + (widen(entry) - best[column])
        row_stop[item], gains[item] = place, total
