"""Sort points into buckets of nearby ones, by a grid that is refined where they crowd."""

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.greedy.state import Floats, Integers
from submodular.core.native.compiling import jit, jitable_in_place

Cells = NDArray[np.int32]

_MOST_POINTS = 192
# A grid has about one cell for so many points, and at most 2 to this power.
_POINTS_PER_CELL, _MOST_BITS = 64, 13


@jit
def sort_into_buckets(rows: Floats) -> tuple[Integers, Floats, Integers]:
    """Return the items in their new order, their rows as columns, and the buckets' edges."""
    n, d = rows.shape
    items, spare, cells = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int32)
    box, codes = np.empty((3, d)), np.empty((d, 1 << _MOST_BITS), np.int32)
    counts, ends = np.empty(2 + (1 << _MOST_BITS), np.int64), np.zeros(n + 1, np.int64)
    for item in range(n):
        items[item] = item
    # `ends` holds, at the start of each range that is still to be cut or packed, its end.
    edges = np.zeros(3 + 2 * n // _MOST_POINTS, np.int64)
    buckets, start, ends[0] = 0, 0, n
    while start < n:
        stop = ends[start]
        if stop - start > _MOST_POINTS:
            some = items[start:stop]
            used = _find_cells(rows, some, box, codes, cells)
            _sort_by_cell(some, cells, counts[: used + 2], spare)
            is_stuck = counts[cells[0]] - (counts[cells[0] - 1] if cells[0] else 0) == len(some)
            if is_stuck:  # The points are equal, so any cut will do.
                for first in range(start, stop, _MOST_POINTS):
                    ends[first] = min(first + _MOST_POINTS, stop)
                continue
            first = start
            for cell in range(used):
                if start + counts[cell] > first:
                    ends[first] = start + counts[cell]
                    first = start + counts[cell]
            continue
        if stop - edges[buckets] > _MOST_POINTS:
            buckets += 1
            edges[buckets] = start
        start = stop
    edges[buckets + 1] = n
    by_column = np.empty((d, n), rows.dtype)
    for place in range(n):
        for column in range(d):
            by_column[column, place] = rows[np.uint64(items[place]), column]
    return items, by_column, edges[: buckets + 2]


@jitable_in_place
def _find_cells(rows: Floats, items: Integers, box: Floats, codes: Cells, out: Cells) -> int:
    """Number each item's cell along a Z-order curve, and return how many cells there are."""
    low, width, parts, d = box[0], box[1], box[2], rows.shape[1]
    for column in range(d):
        least = most = np.float64(rows[items[0], column])
        for item in items:
            value = rows[np.uint64(item), column]
            least, most = min(least, value), max(most, value)
        low[column], width[column], parts[column], codes[column, 0] = least, most - least, 1, 0
    bits = 1
    while bits < _MOST_BITS and len(items) >> bits > _POINTS_PER_CELL:
        bits += 1
    for bit in range(bits - 1, -1, -1):  # Each halves the cells' longest side.
        longest = 0
        for column in range(d):
            if width[column] * parts[longest] > width[longest] * parts[column]:
                longest = column
        parts[longest] *= 2
        for part in range(int(parts[longest]) - 1, -1, -1):
            codes[longest, part] = codes[longest, part >> 1] | (part & 1) << bit
    for column in range(d):
        width[column] = parts[column] * (1 - 1e-9) / width[column] if width[column] > 1e-290 else 0
    for i in range(len(items)):
        cell, item = 0, np.uint64(items[i])
        for column in range(d):
            cell |= codes[column, np.uint64((rows[item, column] - low[column]) * width[column])]
        out[i] = cell
    return 1 << bits


@jitable_in_place
def _sort_by_cell(items: Integers, cells: Cells, ends: Integers, spare: Integers) -> None:
    """Sort by counting, and leave in `ends` where each cell ends."""
    for cell in range(len(ends)):
        ends[cell] = 0
    for i in range(len(items)):
        ends[np.uint64(cells[i] + 1)] += 1
        spare[i] = items[i]
    for cell in range(1, len(ends)):
        ends[cell] += ends[cell - 1]
    for i in range(len(items)):
        own = np.uint64(cells[i])
        items[np.uint64(ends[own])] = spare[i]
        ends[own] += 1
