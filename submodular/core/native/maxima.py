"""Compare a block of floats with a bar in vector registers, which Numba does only for integers."""

import math
from typing import Any

from submodular.core.native.compiling import intrinsic
from submodular.core.native.simd import shuffle
from submodular.core.native.toolchain import cgutils, ir, types

BLOCK = 16


@intrinsic
def split_block(typing: Any, values: Any, block: Any, bar: Any) -> Any:
    """Return a bit for each of the block's values that reaches the bar, and the highest other."""
    vector = ir.VectorType(ir.DoubleType(), BLOCK)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(values)(context, builder, args[0]).data
        first = builder.gep(data, [builder.mul(args[1], cgutils.intp_t(BLOCK))])
        rest = builder.load(builder.bitcast(first, vector.as_pointer()), align=8)
        bar = builder.insert_element(vector(None), args[2], cgutils.int32_t(0))
        reaches = builder.fcmp_ordered(">=", rest, shuffle(builder, bar, bar, [0] * BLOCK))
        rest = builder.select(reaches, vector([-math.inf] * BLOCK), rest)
        while half := rest.type.count // 2:
            low, high = (shuffle(builder, rest, rest, range(at, at + half)) for at in (0, half))
            rest = builder.select(builder.fcmp_ordered(">", low, high), low, high)
        bits = builder.zext(builder.bitcast(reaches, ir.IntType(BLOCK)), cgutils.intp_t)
        highest = builder.extract_element(rest, cgutils.int32_t(0))
        return context.make_tuple(builder, signature.return_type, [bits, highest])

    if values.layout == "C" and values.dtype == types.float64:
        result = types.Tuple([types.int64, types.float64])
        return result(values, types.int64, types.float64), generate
    return None
