"""Inner products of rows that are rounded to bytes, which x86 takes four times as fast as float32.

Each row is scaled to a length of at most 181. A product is then below 2¹⁵, so 16-bit sums give it
exactly, although they wrap around on the way. Its error is about 0.0025 of the two lengths.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.native.compiling import intrinsic, jit_in_place
from submodular.core.native.toolchain import cgutils, ir, types

Singles = NDArray[np.float32]

# Beyond this, rounding takes too much of a row's length.
MOST_COLUMNS = 8192
# The instruction takes one side unsigned, and saturates unless two terms stay below 2¹⁵.
_LONGEST, _LARGEST = 181, 90
# A tile is so many rows by a panel of so many points. More sums would not stay in the registers.
_TILE_ROWS, PANEL, _LANES = 4, 16, 8
_CACHE_LINE = 64


class Rounded(NamedTuple):
    """Rows in bytes, four to an integer, with more rows as padding."""

    quads: NDArray[np.int32]  # (rows, fours of columns); or (panels, fours, points in a panel)
    scales: Singles
    sums: NDArray[np.int32]  # what the offset of the other side adds to each row's products
    errors: Singles  # the length of what rounding took off


def rounded(rows: Singles, squares: Singles, in_panels: bool = False) -> Rounded:
    """Round rows, given their squared lengths. One side of a product must be `in_panels`."""
    step, fours = PANEL if in_panels else _TILE_ROWS, -(-rows.shape[1] // 4)
    count, length = -(-len(rows) // step) * step, _LONGEST - math.sqrt(fours)
    octets, (scales, sums, errors) = (
        np.empty((count, 4 * fours), np.uint8),
        np.zeros((3, count), "f"),
    )
    quads, sums = octets.view(np.int32), sums.view(np.int32)
    _round(rows, squares, length, 0 if in_panels else _LARGEST, octets, scales, sums, errors)
    if in_panels:
        memory = np.empty(quads.size + _CACHE_LINE, np.int32)
        panels = memory[-memory.ctypes.data % _CACHE_LINE // 4 :][: quads.size].reshape(
            -1, fours, PANEL
        )
        panels[:] = quads.reshape(-1, PANEL, fours).transpose(0, 2, 1)
        quads = panels
    return Rounded(quads, scales, sums, errors)


def byte_products(rows: Rounded, panels: Rounded, bias: Singles) -> Singles:
    """Return every row's product with every point, plus that point's bias. Both are padded."""
    out = np.empty((len(rows.quads), len(bias)), np.float32)
    _fill(rows.quads, rows.scales, panels.quads, panels.sums, panels.scales, bias, out)
    return out


@jit_in_place
def _round(
    rows: Singles,
    squares: Singles,
    length: float,
    offset: int,
    out: Any,
    scales: Singles,
    sums: Any,
    errors: Singles,
) -> None:
    """Rows of padding keep whatever bytes they had, under a scale of 0."""
    for row in range(len(rows)):
        scale = np.float32(max(math.sqrt(squares[row]) / length, 1e-30))
        while True:  # Seldom is one entry so large that the row must be scaled down.
            factor, lost, total, is_large = (
                np.float32(1) / scale,
                np.float32(0),
                np.float32(0),
                False,
            )
            for column in range(rows.shape[1]):
                exact = factor * rows[row, column]
                whole = np.rint(exact)
                lost += (exact - whole) * (exact - whole)
                total += whole
                is_large |= abs(whole) > np.float32(_LARGEST)
                out[row, column] = np.int32(whole + np.float32(offset))
            if not is_large:
                break
            scale *= np.float32(1.3)
        for column in range(rows.shape[1], out.shape[1]):
            out[row, column] = offset
        scales[row], sums[row], errors[row] = scale, _LARGEST * total, scale * math.sqrt(lost)


@jit_in_place
def _fill(
    rows: Any, row_scales: Any, quads: Any, sums: Any, scales: Any, bias: Any, out: Any
) -> None:
    for top in range(0, len(rows), 8 * _TILE_ROWS):  # These rows and a panel stay in the cache.
        for panel in range(len(quads)):
            for row in range(top, min(top + 8 * _TILE_ROWS, len(rows)), _TILE_ROWS):
                _tile((rows, row_scales, quads, sums, scales, bias, out), row, panel)


@intrinsic
def _tile(typing: Any, arrays: Any, row: Any, panel: Any) -> Any:
    index, integer = ir.IntType(64), ir.IntType(32)
    words, floats = ir.VectorType(integer, _LANES), ir.VectorType(ir.FloatType(), _LANES)
    halves, octets = (ir.VectorType(ir.IntType(bits), 32 * _LANES // bits) for bits in (16, 8))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows, row_scales, quads, sums, scales, bias, out = (
            (kind, context.make_array(kind)(context, builder, builder.extract_value(args[0], i)))
            for i, kind in enumerate(arrays)
        )
        name, form = "llvm.x86.avx2.pmadd.ub.sw", ir.FunctionType(halves, [octets, octets])
        multiply = cgutils.get_or_insert_function(builder.module, form, name)

        def address(array: Any, kind: Any, *place: Any) -> Any:
            item = cgutils.get_item_pointer(context, builder, *array, list(place))
            return builder.bitcast(item, kind.as_pointer())

        def load(array: Any, kind: Any, *place: Any) -> Any:
            return builder.load(address(array, kind, *place), align=4)

        def repeated(array: Any, kind: Any, *place: Any) -> Any:
            one = builder.insert_element(kind(None), load(array, kind.element, *place), index(0))
            return builder.shuffle_vector(one, one, words(None))

        lines = [builder.add(args[1], index(offset)) for offset in range(_TILE_ROWS)]
        places = [(line, lane) for line in lines for lane in range(0, PANEL, _LANES)]
        totals = [cgutils.alloca_once_value(builder, halves(None)) for _ in places]
        with cgutils.for_range(builder, builder.extract_value(rows[1].shape, 1)) as loop:
            for (line, lane), total in zip(places, totals, strict=True):
                ours = builder.bitcast(repeated(rows, words, line, loop.index), octets)
                theirs = load(quads, octets, args[2], loop.index, index(lane))
                terms = builder.call(multiply, [ours, theirs])
                builder.store(builder.add(builder.load(total), terms), total)
        sixteen = words([16] * _LANES)
        for (line, lane), total in zip(places, totals, strict=True):
            point = builder.add(builder.mul(args[2], index(PANEL)), index(lane))
            both = builder.bitcast(builder.load(total), words)
            low = builder.sub(
                builder.add(both, builder.lshr(both, sixteen)), load(sums, words, point)
            )
            value = builder.sitofp(builder.ashr(builder.shl(low, sixteen), sixteen), floats)
            scale = builder.fmul(repeated(row_scales, floats, line), load(scales, floats, point))
            value = builder.fadd(builder.fmul(value, scale), load(bias, floats, point))
            builder.store(value, address(out, floats, line, point), align=4)

    return types.void(arrays, types.int64, types.int64), generate
