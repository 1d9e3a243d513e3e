"""Inner products in 16-bit integers, which x86 multiplies twice as fast as float32.

Rows must be no longer than 1. Their products then fit in 32 bits.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from submodular.core.kernels.pairs import pair_buffer
from submodular.core.native.compiling import jit, jit_in_place
from submodular.core.native.simd import TILE_OTHERS, VECTOR_BYTES

INTEGERS_ARE_FAST = VECTOR_BYTES >= 32

_ONE = 32_000.0
_LANES = VECTOR_BYTES // 4
# A tile is so many rows by a panel of so many points. Its sums fill most of the registers.
_TILE_ROWS, _PANEL = 6, TILE_OTHERS * _LANES
_ROWS_PER_PASS = 20 * _TILE_ROWS


def integer_rounding(columns: int) -> float:
    """Return a bound on the error in one product."""
    return 1.1 * math.sqrt(columns) / _ONE


def as_panels(points: NDArray[np.float32]) -> NDArray[np.int32]:
    """Lay points out as (panels, pairs of columns, points in a panel)."""
    pairs = _rounded(points, _PANEL)
    return np.ascontiguousarray(pairs.reshape(-1, _PANEL, pairs.shape[1]).transpose(0, 2, 1))


def integer_products(panels: NDArray[np.int32], block: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return every row's product with every point, padded on both axes."""
    pairs = _rounded(block, _TILE_ROWS)
    scores = pair_buffer(len(pairs), len(panels) * _PANEL)
    _fill(panels, pairs, scores)
    return scores


@jit
def _rounded(rows: Any, multiple: int) -> Any:
    """Return two columns in each int32, and enough zero rows to make a multiple."""
    rounded = np.empty((-(-len(rows) // multiple) * multiple, rows.shape[1]), np.int16)
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            rounded[row, column] = np.int32(np.rint(np.float32(_ONE) * rows[row, column]))
    for row in range(len(rows), len(rounded)):
        for column in range(rows.shape[1]):
            rounded[row, column] = 0
    return rounded.view(np.int32)


@jit_in_place
def _fill(panels: Any, pairs: Any, scores: Any) -> None:
    for top in range(0, len(pairs), _ROWS_PER_PASS):
        for panel in range(len(panels)):
            for row in range(top, min(top + _ROWS_PER_PASS, len(pairs)), _TILE_ROWS):
                _tile(panels[panel], pairs[row:], scores[row:], panel * _PANEL)


@intrinsic
def _tile(typing: Any, panel: Any, pairs: Any, scores: Any, left: Any) -> Any:
    """Write the first rows' products with one panel into `scores`, from column `left` on."""
    integer, index = ir.IntType(32), ir.IntType(64)
    sums_type, halves = ir.VectorType(integer, _LANES), ir.VectorType(ir.IntType(16), 2 * _LANES)
    wide = ir.VectorType(ir.DoubleType(), _LANES)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        arrays = [
            context.make_array(signature.args[i])(context, builder, args[i]) for i in range(3)
        ]

        def address(which: int, row: Any, column: Any, kind: Any) -> Any:
            item = cgutils.get_item_pointer(
                context, builder, signature.args[which], arrays[which], [row, column]
            )
            return builder.bitcast(item, kind.as_pointer())

        def shuffle(vector: Any, lanes: Any) -> Any:
            return builder.shuffle_vector(vector, vector, sums_type(list(lanes)))

        def unpack(vector: Any) -> Any:
            return builder.sext(builder.bitcast(vector, halves), ir.VectorType(integer, 2 * _LANES))

        places = [(row, lane) for row in range(_TILE_ROWS) for lane in range(0, _PANEL, _LANES)]
        sums = {place: cgutils.alloca_once_value(builder, sums_type(None)) for place in places}
        with cgutils.for_range(builder, builder.extract_value(arrays[0].shape, 0)) as loop:
            for row, lane in places:
                pair = builder.load(address(1, index(row), loop.index, integer))
                pair = shuffle(
                    builder.insert_element(sums_type(None), pair, index(0)), [0] * _LANES
                )
                points = builder.load(address(0, loop.index, index(lane), sums_type), align=4)
                # LLVM knows this pattern as one instruction, pmaddwd.
                terms = builder.mul(unpack(pair), unpack(points))
                even, odd = (shuffle(terms, range(first, 2 * _LANES, 2)) for first in (0, 1))
                total = builder.add(builder.load(sums[row, lane]), builder.add(even, odd))
                builder.store(total, sums[row, lane])
        for (row, lane), total in sums.items():
            products = builder.sitofp(builder.load(total), wide)
            target = address(2, index(row), builder.add(args[3], index(lane)), wide)
            builder.store(builder.fmul(products, wide([_ONE**-2] * _LANES)), target, align=8)

    return types.void(panel, pairs, scores, types.int64), generate
