"""The largest few entries in each row of a block."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.native.compiling import intrinsic, jit_in_place, jitable_in_place
from submodular.core.native.simd import lowest_bit
from submodular.core.native.toolchain import cgutils, ir, types

Floats = NDArray[np.floating]
Scratch = tuple[Floats, Floats, NDArray[np.int64], NDArray[np.int64]]

LANES = 16


def best_in_rows(scores: Floats, count: int) -> tuple[NDArray[np.int32], Floats]:
    """Return the columns of each row's `count` largest entries, best first, and those entries.

    Ties go to the lowest column. `scores` has `count` columns at least, and no NaN.
    """
    rows, width = scores.shape
    if count == 1:
        first = scores.argmax(axis=1)
        return first.astype(np.int32)[:, None], scores[np.arange(rows), first][:, None]
    if width % LANES or not scores.flags.c_contiguous:
        given, scores = scores, np.empty((rows, width + -width % LANES), scores.dtype)
        scores[:, :width], scores[:, width:] = given, -np.inf
    columns, values = np.full((rows, count), -1, np.int32), np.empty((rows, count), scores.dtype)
    _keep_all(scores, scratch_for(scores, count), columns, values)
    return columns, values


def scratch_for(scores: Floats, count: int) -> Scratch:
    """Return the working space that `keep_best` needs for a row of these scores."""
    peaks = np.empty(-(-4 * count // (3 * LANES)) * LANES, scores.dtype)
    size = scores.shape[1] + 2 * LANES
    return peaks, np.empty(size, scores.dtype), np.empty(size, np.int64), np.empty(size, np.int64)


@jit_in_place
def _keep_all(scores: Floats, scratch: Scratch, columns: NDArray[np.int32], values: Floats) -> None:
    for row in range(len(scores)):
        keep_best(scores[row], scratch, columns[row], values[row])


@jitable_in_place
def keep_best(line: Floats, scratch: Scratch, columns: NDArray[np.int32], values: Floats) -> None:
    """Do so for one row of whole lanes. `columns` must come filled with −1.

    The lanes' largest entries set a bar that few others reach.
    """
    peaks, entries, hits, found = scratch
    width, count, stride = len(line), len(columns), len(peaks)
    for lane in range(0, stride, LANES):
        _gather_peaks(line, lane, width, stride, peaks)
    bar = np.float32(np.inf)
    for lane in range(stride):
        is_high = _count_above(peaks, stride, peaks[lane]) < count
        bar = peaks[lane] if is_high & (peaks[lane] < bar) else bar
    blocks = size = ties = np.int64(0)
    for first in range(0, width, LANES):  # A needless write costs less than a branch.
        mask = reaching(line, first, bar)
        hits[np.uint64(blocks)] = first << LANES | mask
        blocks += mask != 0
    for block in range(blocks):
        first, mask = hits[block] >> LANES, hits[block] & (1 << LANES) - 1
        while mask:
            column, mask = np.uint64(first + lowest_bit(mask)), mask & mask - 1
            entry = entries[np.uint64(size)] = line[column]
            found[np.uint64(size)] = column
            size += (entry > bar) | (ties < count)
            ties += entry == bar
    for place in range(LANES):
        entries[np.uint64(size + place)] = -np.inf
    for place in range(size):
        rank = _count_above(entries, size, entries[place])
        while rank < count and columns[np.uint64(rank)] >= 0:
            rank += 1
        if rank < count:
            columns[np.uint64(rank)], values[np.uint64(rank)] = found[place], entries[place]


@intrinsic
def reaching(typing: Any, line: Any, first: Any, bar: Any) -> Any:
    """Return a bit for each of `LANES` entries, from `first` on, that is at least the bar."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _compared(builder, ">=", _address(context, builder, line, *args[:2]), args[2])

    return types.int64(line, types.int64, line.dtype), generate


@intrinsic
def _count_above(typing: Any, line: Any, size: Any, bar: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        index = args[1].type
        total = cgutils.alloca_once_value(builder, index(0))
        with cgutils.for_range_slice(builder, index(0), args[1], index(LANES)) as (first, _):
            mask = _compared(
                builder, ">", _address(context, builder, line, args[0], first), args[2]
            )
            builder.store(builder.add(builder.load(total), builder.ctpop(mask)), total)
        return builder.load(total)

    return types.int64(line, types.int64, line.dtype), generate


@intrinsic
def _gather_peaks(typing: Any, line: Any, start: Any, stop: Any, step: Any, peaks: Any) -> Any:
    """Set `LANES` peaks from `start` on, each to the largest entry at such steps from it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out = _address(context, builder, peaks, args[4], args[1])
        vector = ir.VectorType(context.get_value_type(line.dtype), LANES)
        best = cgutils.alloca_once_value(builder, vector([-np.inf] * LANES))
        with cgutils.for_range_slice(builder, *args[1:4]) as (first, _):
            new = builder.load(_address(context, builder, line, args[0], first), align=4)
            old = builder.load(best)
            builder.store(builder.select(builder.fcmp_ordered(">", new, old), new, old), best)
        builder.store(builder.load(best), out, align=4)

    return types.void(line, types.int64, types.int64, types.int64, peaks), generate


def _address(context: Any, builder: Any, kind: Any, array: Any, first: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_value_type(kind.dtype), LANES)
    return builder.bitcast(builder.gep(data, [first]), vector.as_pointer())


def _compared(builder: Any, relation: str, address: Any, bar: Any) -> Any:
    values = builder.load(address, align=4)
    bars = builder.insert_element(values.type(None), bar, ir.IntType(32)(0))
    bars = builder.shuffle_vector(bars, bars, ir.VectorType(ir.IntType(32), LANES)(None))
    bits = builder.bitcast(builder.fcmp_ordered(relation, values, bars), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))
