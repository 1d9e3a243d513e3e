"""The largest few entries in each row of a block."""

import numpy as np
from numpy.typing import NDArray

from submodular.core.native.compiling import jit_in_place, jitable_in_place

Floats = NDArray[np.floating]

# Loops whose length is a multiple of this have no remainder outside the vector registers.
_LANES = 32


def best_in_rows(scores: Floats, count: int) -> tuple[NDArray[np.int32], Floats]:
    """Return the columns of each row's `count` largest entries, best first, and those entries.

    Ties go to the lowest column. `scores` is in C order, has `count` columns at least, and no NaN.
    """
    if count == 1:
        first = scores.argmax(axis=1)[:, None]
        return first.astype(np.int32), np.take_along_axis(scores, first, 1)
    columns = np.full((len(scores), count), -1, np.int32)
    values = np.empty(columns.shape, scores.dtype)
    peaks = np.empty(-(-3 * count // (2 * _LANES)) * _LANES, scores.dtype)
    room = scores.shape[1] + len(peaks)
    lanes, found = np.empty((2, room), np.uint32)
    _keep_best(scores, peaks, lanes, found, np.empty(room, scores.dtype), columns, values)
    return columns, values


@jit_in_place
def _keep_best(
    scores: Floats,
    peaks: Floats,
    lanes: NDArray[np.uint32],
    found: NDArray[np.uint32],
    entries: Floats,
    columns: NDArray[np.int32],
    values: Floats,
) -> None:
    """Deal each row into lanes. The lanes' largest entries set a bar that few others reach."""
    width, count, stride = scores.shape[1], columns.shape[1], len(peaks)
    for row in range(len(scores)):
        line = scores[row]
        for lane in range(stride):
            peaks[lane] = -np.inf
        for first in range(0, width, stride):
            part = line[first : first + stride]
            for lane in range(len(part)):
                peaks[lane] = part[lane] if part[lane] > peaks[lane] else peaks[lane]
        bar, high = np.inf, 0
        for lane in range(stride):
            is_high = _count_above(peaks, stride, peaks[lane]) < count
            bar = peaks[lane] if is_high & (peaks[lane] < bar) else bar
            lanes[high] = lane
            high += is_high
        size = ties = 0
        for first in range(0, width, stride):
            for place in range(high):
                column = np.uint64(first) + lanes[place]
                if column < width:
                    entry = line[column]
                    found[size], entries[size] = column, entry
                    size += (entry > bar) | ((entry == bar) & (ties < count))
                    ties += entry == bar
        padded = (size + _LANES - 1) // _LANES * _LANES
        for place in range(size, padded):
            entries[place] = -np.inf
        for place in range(size):
            rank = _count_above(entries, padded, entries[place])
            while rank < count and columns[row, rank] >= 0:
                rank += 1
            if rank < count:
                columns[row, rank], values[row, rank] = found[place], entries[place]


@jitable_in_place
def _count_above(values: Floats, size: int, bar: float) -> int:
    total = np.float32(0)  # As narrow as the values, so that the vectors are full.
    for place in range(size):
        total += np.float32(values[place] > bar)
    return int(total)
