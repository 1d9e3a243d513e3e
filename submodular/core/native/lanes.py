"""One row of a narrow block, held in vector registers.

Numba vectorises only loops, and so would keep a sparse row's running sums in memory.
"""

import functools
from typing import Any

from submodular.core.native.compiling import intrinsic
from submodular.core.native.toolchain import cgutils, ir, types


@functools.cache
def _lanes_type() -> Any:
    from numba.core.types import Type
    from numba.extending import models, register_model

    class Lanes(Type):
        def __init__(self, dtype: Any, count: int) -> None:
            self.dtype, self.count = dtype, count
            super().__init__(f"Lanes({dtype}, {count})")

    @register_model(Lanes)
    class Model(models.PrimitiveModel):
        def __init__(self, manager: Any, kind: Lanes) -> None:
            element = manager.lookup(kind.dtype).get_value_type()
            super().__init__(manager, kind, ir.VectorType(element, kind.count))

    return Lanes


@intrinsic
def zero_lanes(typing: Any, block: Any, width: Any) -> Any:
    """Return zeros of `block`'s dtype, one for each member of the tuple `width`."""
    kind = _lanes_type()(block.dtype, len(width))
    return kind(block, width), lambda context, *_: context.get_value_type(kind)(None)


@intrinsic
def load_row(typing: Any, block: Any, row: Any, like: Any) -> Any:
    """Return `block[row]`, which must have as many entries as `like` has lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row_address(context, builder, block, *args), align=1)

    return (like(block, types.int64, like), generate) if _holds(block, like) else None


@intrinsic
def store_row(typing: Any, block: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row_address(context, builder, block, *args), align=1)

    return (types.void(block, types.int64, lanes), generate) if _holds(block, lanes) else None


@intrinsic
def multiply_add(typing: Any, factor: Any, lanes: Any, total: Any) -> Any:
    """Return `factor * lanes + total`. The factor may be a scalar."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, vector = args[0], args[1].type
        if not isinstance(factor, _lanes_type()):
            left = builder.insert_element(vector(None), left, cgutils.int32_t(0))
            first_lane = ir.VectorType(cgutils.int32_t, vector.count)(None)
            left = builder.shuffle_vector(left, left, first_lane)
        product = builder.fmul(left, args[1], flags=["contract"])
        return builder.fadd(product, args[2], flags=["contract"])

    return lanes(
        lanes if isinstance(factor, _lanes_type()) else lanes.dtype, lanes, lanes
    ), generate


def _holds(block: Any, lanes: Any) -> bool:
    return block.ndim == 2 and block.layout == "C" and block.dtype == lanes.dtype


def _row_address(context: Any, builder: Any, kind: Any, block: Any, row: Any, lanes: Any) -> Any:
    data = context.make_array(kind)(context, builder, block).data
    first = builder.gep(data, [builder.mul(row, row.type(lanes.type.count))])
    return builder.bitcast(first, lanes.type.as_pointer())
