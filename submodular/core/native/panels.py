"""Inner products in narrow arithmetic: float32, or bytes, which x86 takes four times as fast.

A *word* holds one float32 or four bytes. One side's rows are dealt into *panels*, so that a vector
holds the same word of many rows. For bytes, each row is scaled to a length of at most 181. A
product is then below 2¹⁵, so 16-bit sums give it exactly, although they wrap around on the way.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.native.compiling import intrinsic, jit_in_place
from submodular.core.native.processor import ADDS_BYTE_PRODUCTS, MULTIPLIES_BYTES
from submodular.core.native.simd import prefetch, widen
from submodular.core.native.toolchain import cgutils, ir, types

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Singles = NDArray[np.float32]
Words = NDArray[np.int32]

# Beyond this, rounding takes too much of a row's length.
MOST_COLUMNS = 8192
# The instruction takes one side unsigned, and saturates unless two terms stay below 2¹⁵.
_LONGEST, _LARGEST = 181, 90
# A tile is so many rows by a panel. More sums would not stay in the registers.
PANEL, (_TILE_ROWS, _LANES) = 16, (8, 16) if ADDS_BYTE_PRODUCTS else (4, 8)
_CACHE_LINE = 64
# Numba lets an operation that has no flag be fused and reordered, which arrays could not follow.
_AS_WRITTEN = ("nnan",)


class Packed(NamedTuple):
    """Points as seen from an origin. `words` and `scales` are padded to whole panels."""

    words: Words  # (rows, words in a row)
    scales: Floats  # what turns bytes back into numbers
    sums: Floats  # of each row's bytes
    errors: Floats  # the length of what rounding took off
    squares: Floats
    leans: Floats  # each one's product with the origin
    factors: Floats  # what turns each stored row into its point


def packed(
    table: NDArray[Any],
    rows: Indices,
    normalises: bool,
    scale: float,
    origin: Floats,
    in_bytes: bool = False,
    for_panels: bool = False,
) -> Packed:
    """Pack `scale * row - origin` for these rows, which may first be brought to a length of 1."""
    count, columns = len(rows), len(origin)
    padded, width = -(-count // PANEL) * PANEL, -(-columns // 4) if in_bytes else columns
    words, sizes = np.empty((padded, width), np.int32), np.zeros((6, padded))
    words[count:] = words[:, -1] = 0
    gaps = np.empty((1, columns), np.float32) if in_bytes else words.view(np.float32)
    length = _LONGEST - math.sqrt(width) if in_bytes else 0.0
    rounding = length, 0 if for_panels else _LARGEST, words.view(np.uint8)
    _pack(table, rows, normalises, scale, origin, gaps, *rounding, sizes)
    return Packed(words, sizes[0], *sizes[1:, :count])


def packed_on_arrays(
    points: NDArray[Any], normalises: bool, scale: float, origin: Floats, in_bytes: bool = False
) -> Packed:
    """Like `packed`, with nothing to compile. Each word is a float32, even for a byte."""
    words, sizes = np.empty(points.shape, np.float32), np.ones((6, len(points)))
    steps, _, _, squares, leans, factors = sizes
    height, length = 1 + 2**15 // len(origin), _LONGEST - math.sqrt(-(-len(origin) // 4))
    for span in (slice(top, top + height) for top in range(0, len(points), height)):
        gaps = points[span].astype(np.float64)
        if normalises:
            lengths = np.sqrt(np.vecdot(gaps, gaps))
            factors[span] = 1 / np.where(lengths > 0, lengths, 1)
        gaps *= scale * factors[span, None]
        gaps -= origin
        words[span], squares[span] = gaps, np.vecdot(gaps, gaps)
        leans[span] = np.vecdot(gaps, origin)
    if in_bytes:
        steps[:], exact = np.sqrt(squares) / length + 1e-30, words
        peaks = np.maximum(exact.max(axis=1), -exact.min(axis=1))
        while (is_large := np.rint(peaks * (1 / steps).astype(np.float32)) > _LARGEST).any():
            steps[is_large] *= 1.3
        np.rint(np.multiply(exact, (1 / steps).astype(np.float32)[:, None], out=words), out=words)
    return Packed(words.view(np.int32), *sizes)


def scores_on_arrays(ours: Packed, theirs: Packed, bias: Singles, in_bytes: bool) -> Singles:
    """Return what `fill_scores` gives for such points, bit for bit."""
    left, right = ours.words.view(np.float32), theirs.words.view(np.float32)
    if in_bytes:
        scores = left @ right.T  # Sums of small whole numbers are exact in any order.
        scores *= theirs.scales.astype(np.float32)
        scores *= ours.scales.astype(np.float32)[:, None]
    else:
        scores = np.zeros((len(left), len(right)), np.float32)
        for a, b in zip(left.T.astype(float), right.T.astype(float, order="C"), strict=True):
            scores += a[:, None] * b  # It rounds once, as a fused multiply-add does.
    return np.add(scores, bias, out=scores)


def in_panels(points: Packed, bias: Singles) -> tuple[Words, Singles]:
    """Return the points as `fill_scores` takes them, each with a number to add to its products."""
    count, width = points.words.shape
    memory = np.empty(points.words.size + _CACHE_LINE, np.int32)
    first = -memory.ctypes.data % _CACHE_LINE // 4
    panels = memory[first : first + count * width].reshape(-1, width, PANEL)
    panels[:] = points.words.reshape(-1, PANEL, width).transpose(0, 2, 1)
    terms, size = np.zeros((3, count), np.float32), len(bias)
    terms[0], terms[1, :size], terms[1, size:] = points.scales, bias, -np.inf
    terms[2, :size].view(np.int32)[:] = _LARGEST * points.sums  # What the other side's offset adds.
    return panels, terms


@jit_in_place
def _pack(
    table: NDArray[Any],
    rows: Indices,
    normalises: bool,
    scale: float,
    origin: Floats,
    gaps: Singles,
    length: float,
    offset: int,
    octets: NDArray[np.uint8],
    sizes: Floats,
) -> None:
    """Write the gaps. If there is a `length` to scale them to, round them to bytes."""
    for place in range(len(rows)):
        row, line, square = rows[place], 0 if length else place, 0.0
        coming = rows[place + 2] if place + 2 < len(rows) else row
        for column in range(0, len(origin), _CACHE_LINE // table.itemsize):
            prefetch(table, coming, column)
        for column in range(len(origin) * normalises):
            square += widen(table[row, column]) * widen(table[row, column])
        factor = 1 / math.sqrt(square) if square > 0 else 1.0
        both, square, lean = scale * factor, 0.0, 0.0
        for column in range(len(origin)):
            gap = both * widen(table[row, column]) - origin[column]
            gaps[line, column] = gap
            square += gap * gap
            lean += gap * origin[column]
        sizes[0, place], sizes[3, place], sizes[4, place], sizes[5, place] = 1, square, lean, factor
        step, is_large = math.sqrt(square) / length + 1e-30, length > 0
        while is_large:  # Seldom is one entry so large that the row must be scaled down.
            inverse, lost, total, is_large = (
                np.float32(1 / step),
                np.float32(0),
                np.float32(0),
                False,
            )
            for column in range(len(origin)):
                exact = inverse * gaps[0, column]
                whole = np.rint(exact)
                lost += (exact - whole) * (exact - whole)
                total += whole
                is_large |= abs(whole) > np.float32(_LARGEST)
                octets[place, column] = np.int32(whole + np.float32(offset))
            sizes[0, place], sizes[1, place], sizes[2, place] = step, total, step * math.sqrt(lost)
            step *= 1.3


@intrinsic
def fill_scores(typing: Any, arrays: Any, in_bytes: Any, top: Any, first: Any) -> Any:
    """Multiply `PANEL` rows from `top` on by the panels from `first` on, and add the bias.

    `arrays` are the rows' words and scales, what `in_panels` returns, and a (PANEL, points) array.
    """
    index, integer = ir.IntType(64), ir.IntType(32)
    integers, floats = ir.VectorType(integer, _LANES), ir.VectorType(ir.FloatType(), _LANES)
    halves, octets = (ir.VectorType(ir.IntType(bits), 32 * _LANES // bits) for bits in (16, 8))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        words, scales, panels, terms, out = (
            (kind, context.make_array(kind)(context, builder, builder.extract_value(args[0], i)))
            for i, kind in enumerate(arrays)
        )
        cast, add = builder.bitcast, builder.add

        def address(array: Any, kind: Any, *place: Any) -> Any:
            item = cgutils.get_item_pointer(context, builder, *array, list(place))
            return cast(item, kind.as_pointer())

        def load(array: Any, kind: Any, *place: Any) -> Any:
            return builder.load(address(array, kind, *place), align=4)

        def repeated(value: Any, kind: Any) -> Any:
            one = builder.insert_element(kind(None), value, index(0))
            return builder.shuffle_vector(one, one, integers(None))

        def call(name: str, kind: Any, *operands: Any) -> Any:
            form = ir.FunctionType(kind, [operand.type for operand in operands])
            return builder.call(
                cgutils.get_or_insert_function(builder.module, form, name), operands
            )

        def step(as_bytes: bool, *vectors: Any) -> Any:
            total, ours, theirs = vectors
            if not as_bytes:
                operands = (cast(each, floats) for each in (ours, theirs, total))
                return call(f"llvm.fmuladd.v{_LANES}f32", floats, *operands)
            if ADDS_BYTE_PRODUCTS:
                return call("llvm.x86.avx512.vpdpbusd.512", integers, *vectors)
            operands = (cast(each, octets) for each in (ours, theirs))
            return add(cast(total, halves), call("llvm.x86.avx2.pmadd.ub.sw", halves, *operands))

        def tile(as_bytes: bool, panel: Any, line: Any) -> None:
            lines = [add(line, index(offset)) for offset in range(_TILE_ROWS)]
            places = [(line, index(lane)) for line in lines for lane in range(0, PANEL, _LANES)]
            totals = [cgutils.alloca_once_value(builder, integers(None)) for _ in places]
            with cgutils.for_range(builder, builder.extract_value(words[1].shape, 1)) as word:
                for (line, lane), total in zip(places, totals, strict=True):
                    ours = repeated(load(words, integer, add(args[2], line), word.index), integers)
                    theirs = load(panels, integers, panel, word.index, lane)
                    new = step(as_bytes, builder.load(total), ours, theirs)
                    builder.store(cast(new, integers), total)
            for (line, lane), total in zip(places, totals, strict=True):
                point, value = add(builder.mul(panel, index(PANEL)), lane), builder.load(total)
                if as_bytes:
                    sixteen = integers([16] * _LANES)
                    if not ADDS_BYTE_PRODUCTS:
                        value = add(value, builder.lshr(value, sixteen))
                    value = builder.sub(value, load(terms, integers, index(2), point))
                    value = builder.sitofp(
                        builder.ashr(builder.shl(value, sixteen), sixteen), floats
                    )
                    scale = load(scales, ir.DoubleType(), add(args[2], line))
                    scale = repeated(builder.fptrunc(scale, floats.element), floats)
                    for factor in load(terms, floats, index(0), point), scale:
                        value = builder.fmul(value, factor, flags=_AS_WRITTEN)
                bias = load(terms, floats, index(1), point)
                value = builder.fadd(cast(value, floats), bias, flags=_AS_WRITTEN)
                builder.store(value, address(out, floats, line, point), align=4)

        count, height = builder.extract_value(panels[1].shape, 0), index(_TILE_ROWS)
        with (
            cgutils.for_range_slice(builder, args[3], count, index(1)) as (panel, _),
            cgutils.for_range_slice(builder, index(0), index(PANEL), height) as (line, _),
            builder.if_else(args[1]) as branches,
        ):
            for branch, as_bytes in zip(branches, (MULTIPLIES_BYTES, False), strict=True):
                with branch:
                    tile(as_bytes, panel, line)

    return types.void(arrays, types.boolean, types.int64, types.int64), generate
