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
# A tile is so many rows by a panel of so many points. Its sums fill twelve registers.
_TILE_ROWS, PANEL, _LANES = 6, 16, 8


class Rounded(NamedTuple):
    """Row i is about `scales[i] * (bytes[i] − 90)`."""

    bytes: NDArray[np.uint8]  # (rows, a multiple of 4), with more rows as padding
    scales: Singles
    errors: Singles  # the length of what rounding took off


class Panels(NamedTuple):
    quads: NDArray[np.int32]  # (panels, fours of columns, points in a panel), signed bytes
    sums: NDArray[np.int32]  # what the other side's offset adds to each point's products
    scales: Singles


def rounded(rows: Singles, squares: Singles, multiple: int = _TILE_ROWS) -> Rounded:
    """Round rows, given their squared lengths."""
    count, width = -(-len(rows) // multiple) * multiple, -(-rows.shape[1] // 4) * 4
    out = Rounded(np.full((count, width), _LARGEST, np.uint8), *np.zeros((2, count), np.float32))
    _round(rows, squares, _LONGEST - math.sqrt(width) / 2, *out)
    return out


def as_panels(points: Rounded) -> Panels:
    """Lay out points that were rounded in multiples of `PANEL`."""
    signed = (points.bytes - np.uint8(_LARGEST)).view(np.int8)
    quads = signed.view(np.int32).reshape(-1, PANEL, signed.shape[1] // 4).transpose(0, 2, 1)
    sums = _LARGEST * np.einsum("ij->i", signed, dtype=np.int32)
    return Panels(np.ascontiguousarray(quads), sums, points.scales)


def byte_products(rows: Rounded, panels: Panels, bias: Singles) -> Singles:
    """Return every row's product with every point, plus that point's bias. Both are padded."""
    out = np.empty((len(rows.bytes), len(bias)), np.float32)
    _fill(rows.bytes.view(np.int32), rows.scales, *panels, bias, out)
    return out


@jit_in_place
def _round(
    rows: Singles, squares: Singles, length: float, out: Any, scales: Singles, errors: Singles
) -> None:
    bits = rows.view(np.int32)
    for row in range(len(rows)):
        peak = np.int32(0)
        for column in range(rows.shape[1]):  # A maximum vectorises only for integers.
            size = np.int32(bits[row, column] & 0x7FFFFFFF)
            peak = size if size > peak else peak
        largest = np.int32(peak).view(np.float32)
        scale = np.float32(max(math.sqrt(squares[row]) / length, largest / _LARGEST, 1e-30))
        factor, lost = np.float32(1) / scale, np.float32(0)
        for column in range(rows.shape[1]):
            exact = factor * rows[row, column]
            whole = np.rint(exact)
            lost += (exact - whole) * (exact - whole)
            out[row, column] = np.int32(whole + np.float32(_LARGEST))
        scales[row], errors[row] = scale, scale * math.sqrt(lost)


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
