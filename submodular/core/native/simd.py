"""Vector instructions that Numba has no syntax for, written with its intrinsic API.

The code is portable LLVM. Only the vector width and the tile's shape follow the processor.
"""

from collections.abc import Sequence
from typing import Any

from submodular.core.native.compiling import intrinsic
from submodular.core.native.processor import READS_FLOAT16, TILE_ITEMS, TILE_OTHERS, VECTOR_BYTES  # noqa: F401
from submodular.core.native.toolchain import cgutils, ir, types

STACK_SLOTS = 2048


@intrinsic
def widen(typing: Any, value: Any) -> Any:
    """Convert a stored number to float64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _convert(builder, args[0], value, ir.DoubleType())

    return types.float64(value), generate


@intrinsic
def float_from_bits(typing: Any, bits: Any) -> Any:
    """Reinterpret an int64 as a float64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.DoubleType())

    return types.float64(types.int64), generate


@intrinsic
def stack_memory(typing: Any) -> Any:
    """Return a pointer to `STACK_SLOTS` int32, which last until the calling function returns."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, cgutils.int32_t, size=STACK_SLOTS)

    return types.CPointer(types.int32)(), generate


@intrinsic
def prefetch(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to load `matrix[row, column]` into the second-level cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fetch(builder, _address(context, builder, matrix, *args), level=2)

    return types.void(matrix, types.int64, types.int64), generate


@intrinsic
def bits_above(typing: Any, values: Any, limits: Any, start: Any) -> Any:
    """Return 64 bits that say where, from `start` on, one contiguous vector exceeds another."""
    vector = ir.VectorType(ir.FloatType() if limits.dtype == types.float32 else ir.DoubleType(), 64)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def vector_in(kind: Any, array: Any) -> Any:
            data = context.make_array(kind)(context, builder, array).data
            return load(builder, data, args[2], kind.dtype, vector, None)

        above = builder.fcmp_ordered(">", vector_in(values, args[0]), vector_in(limits, args[1]))
        return builder.bitcast(above, cgutils.intp_t)

    return types.uint64(values, limits, types.int64), generate


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """Return the place of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), generate


def tile_routine(height: int, width: int, *, distance: bool, narrow: bool, fetches: int) -> Any:
    """Return a routine that sums products, or squared differences, over a tile of row pairs.

    It is called as `tile(a, items, i, b, others, j, start, stop, out, ahead)`. For r < height and
    c < width it sums over columns start:stop of `a[items[i + r]]` and `b[others[j + c]]`, in
    float32 if `narrow`. The sum goes to `out[j + c, i + r]`, and is added unless start is 0.
    Positions past the end of `items` or `others` repeat the last one, so `out` needs padding.
    Meanwhile it starts to load the same columns of `fetches` rows, from `items[ahead]` on.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        scalar = ir.FloatType() if narrow else ir.DoubleType()
        vector = ir.VectorType(scalar, VECTOR_BYTES // (4 if narrow else 8))
        kinds = signature.args
        a, items, i, b, others, j, start, stop, out, ahead = args
        left = row_addresses(context, builder, kinds[:2], a, items, i, height)
        right = row_addresses(context, builder, kinds[3:5], b, others, j, width)
        coming = row_addresses(context, builder, kinds[:2], a, items, ahead, fetches)
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(height * width)]

        def accumulate(column: Any, mask: Any) -> None:
            for row in coming:
                fetch(builder, builder.gep(row, [column]), level=1)
            xs = [load(builder, row, column, kinds[0].dtype, vector, mask) for row in left]
            for c, row in enumerate(right):
                y = load(builder, row, column, kinds[3].dtype, vector, mask)
                for x, total in zip(xs, sums[c * height :], strict=False):
                    u, v = [builder.fsub(x, y)] * 2 if distance else (x, y)
                    term = builder.fmul(u, v, flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), term, flags=["contract"]), total
                    )

        rest = builder.and_(builder.sub(stop, start), _i64(vector.count - 1))
        whole = builder.sub(stop, rest)
        with cgutils.for_range_slice(builder, start, whole, _i64(vector.count)) as (column, _):
            accumulate(column, None)
        with builder.if_then(builder.icmp_signed(">", rest, _i64(0))):
            accumulate(whole, first_lanes(builder, rest, vector.count))

        totals = _sum_lanes(builder, [builder.load(total) for total in sums])
        for c in range(width):
            address = _address(context, builder, kinds[8], out, builder.add(j, _i64(c)), i)
            _deposit(builder, totals, c * height, height, address, start)

    @intrinsic
    def tile(typing, a, items, i, b, others, j, start, stop, out, ahead):  # type: ignore[no-untyped-def]
        index = types.int64
        if all(array.layout == "C" for array in (a, items, b, others, out)):
            return types.void(a, items, index, b, others, index, index, index, out, index), generate

    return tile


def _i32(value: int) -> Any:
    return cgutils.int32_t(value)


def _i64(value: int) -> Any:
    return cgutils.intp_t(value)


def call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def fetch(builder: Any, address: Any, level: int) -> None:
    address = builder.bitcast(address, cgutils.voidptr_t)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _i32(0), _i32(4 - level), _i32(1))


def _address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
    array = context.make_array(kind)(context, builder, matrix)
    return cgutils.get_item_pointer(context, builder, kind, array, [row, column])


def row_addresses(
    context: Any, builder: Any, kinds: Any, matrix: Any, indices: Any, first: Any, count: int
) -> list[Any]:
    array = context.make_array(kinds[1])(context, builder, indices)
    last = builder.sub(array.nitems, _i64(1))
    addresses = []
    for offset in range(count):
        position = builder.add(first, _i64(offset))
        position = builder.select(builder.icmp_signed("<", position, last), position, last)
        row = builder.load(builder.gep(array.data, [position]))
        row = context.cast(builder, row, kinds[1].dtype, types.int64)
        addresses.append(_address(context, builder, kinds[0], matrix, row, _i64(0)))
    return addresses


def _convert(builder: Any, value: Any, stored: Any, target: Any) -> Any:
    """Convert a scalar or a vector whose elements have the Numba type `stored`."""
    if value.type == target:
        return value
    if stored == types.uint16:
        half = ir.HalfType()
        if isinstance(target, ir.VectorType):
            half = ir.VectorType(half, target.count)
        return builder.fpext(builder.bitcast(value, half), target)
    if isinstance(stored, types.Integer):
        return (builder.sitofp if stored.signed else builder.uitofp)(value, target)
    return (builder.fpext if stored == types.float32 else builder.fptrunc)(value, target)


def load(builder: Any, row: Any, column: Any, stored: Any, vector: Any, mask: Any) -> Any:
    """Load one vector. Lanes outside `mask` are 0, and their memory is not touched."""
    is_float = isinstance(stored, types.Float)
    bits = stored.bitwidth
    element = (ir.FloatType() if bits == 32 else ir.DoubleType()) if is_float else ir.IntType(bits)
    raw = ir.VectorType(element, vector.count)
    address = builder.bitcast(builder.gep(row, [column]), raw.as_pointer())
    if mask is None:
        value = builder.load(address, align=1)
    else:
        name = f"llvm.masked.load.v{raw.count}{'f' if is_float else 'i'}{bits}.p0"
        value = call(builder, name, raw, address, _i32(1), mask, raw(None))
    return _convert(builder, value, stored, vector)


def read(builder: Any, start: Any, offset: Any, vector: Any) -> Any:
    """Load a vector as it is stored."""
    return builder.load(builder.bitcast(builder.gep(start, [offset]), vector.as_pointer()), align=4)


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    places = ir.VectorType(cgutils.int32_t, len(lanes))(list(lanes))
    return builder.shuffle_vector(first, second, places)


def first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    numbers = ir.VectorType(cgutils.int32_t, lanes)
    limit = builder.insert_element(numbers(None), builder.trunc(count, cgutils.int32_t), _i32(0))
    limits = shuffle(builder, limit, limit, [0] * lanes)
    return builder.icmp_signed("<", numbers(list(range(lanes))), limits)


def _sum_lanes(builder: Any, vectors: list[Any]) -> list[Any]:
    """Return the sum of each vector's lanes, packed in order into as few vectors as hold them.

    Every sum is taken in the same order, so a pair's result does not depend on its tile.
    """
    span = vectors[0].type.count
    while span > 1:
        span //= 2
        length = vectors[0].type.count * min(2, len(vectors))
        low = [lane for lane in range(length) if not lane & span]
        high = [lane + span for lane in low]
        vectors = [
            builder.fadd(shuffle(builder, x, y, low), shuffle(builder, x, y, high))
            for x, y in zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        ]
    return vectors


def _deposit(builder: Any, totals: Any, first: int, count: int, address: Any, start: Any) -> None:
    """Write `count` of the packed totals as float64, on top of earlier sums unless start is 0."""
    which, lane = divmod(first, totals[0].type.count)
    following = totals[min(which + 1, len(totals) - 1)]
    sums = shuffle(builder, totals[which], following, list(range(lane, lane + count)))
    wide = ir.VectorType(ir.DoubleType(), count)
    address = builder.bitcast(address, wide.as_pointer())
    fresh = builder.icmp_signed("==", start, _i64(0))
    earlier = builder.select(fresh, wide(None), builder.load(address, align=1))
    sums = _convert(builder, sums, types.float32, wide)
    builder.store(builder.fadd(earlier, sums), address, align=1)
