"""Find the few entries of a row that exceed a bar, with one branch for every 32."""

from typing import Any

from submodular.core.native.compiling import inlined, intrinsic, jitable_in_place
from submodular.core.native.toolchain import cgutils, ir, types

MASK_WIDTH = 32


@inlined
def exceeding(line: Any, first: int, stop: int, bar: float) -> int:
    """Return a bit for each entry from `first` on that is above the bar and before `stop`.

    It reads past `stop`, into the rows of padding that a `pair_buffer` has.
    """
    mask = _compare(line, first, bar)
    return mask if first + MASK_WIDTH <= stop else mask & ((1 << stop - first) - 1)


@jitable_in_place
def collect_above(line: Any, stop: int, bar: float, places: Any) -> int:
    """Write down which of the first `stop` entries are above the bar, and return how many."""
    count = 0
    for first in range(0, stop, MASK_WIDTH):
        mask = exceeding(line, first, stop, bar)
        while mask:
            places[count] = first + lowest_bit(mask)
            mask &= mask - 1
            count += 1
    return count


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@intrinsic
def _compare(typing: Any, line: Any, first: Any, bar: Any) -> Any:
    vector = ir.VectorType(ir.DoubleType(), MASK_WIDTH)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, args[0])
        address = builder.bitcast(builder.gep(array.data, [args[1]]), vector.as_pointer())
        bars = builder.insert_element(vector(None), args[2], ir.IntType(32)(0))
        bars = builder.shuffle_vector(bars, bars, ir.VectorType(ir.IntType(32), MASK_WIDTH)(None))
        is_above = builder.fcmp_ordered(">", builder.load(address, align=8), bars)
        return builder.zext(builder.bitcast(is_above, ir.IntType(MASK_WIDTH)), ir.IntType(64))

    return types.int64(line, types.int64, types.float64), generate
