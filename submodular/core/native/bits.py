"""Count the bits that two rows of bytes share."""

from typing import Any

from submodular.core.native.compiling import intrinsic
from submodular.core.native.toolchain import cgutils, ir, types

# Rows are padded to a multiple of this many bytes.
BYTES_PER_STEP = 32


@intrinsic
def shared_bits(typing: Any, left: Any, i: Any, right: Any, j: Any) -> Any:
    """Return how many bits are set in both `left[i]` and `right[j]`, of C-ordered uint8 arrays."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        vector = ir.VectorType(word, BYTES_PER_STEP // 8)
        tables = [
            context.make_array(signature.args[at])(context, builder, args[at]) for at in (0, 2)
        ]
        width = builder.extract_value(tables[0].shape, 1)
        starts = [
            builder.gep(table.data, [builder.mul(row, width)])
            for table, row in zip(tables, args[1::2], strict=True)
        ]

        def call(name: str, returns: Any, value: Any) -> Any:
            kind, name = ir.FunctionType(returns, [vector]), f"llvm.{name}.v{vector.count}i64"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])

        counts = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range_slice(builder, word(0), width, word(BYTES_PER_STEP)) as (at, _):
            ours, theirs = (
                builder.load(
                    builder.bitcast(builder.gep(start, [at]), vector.as_pointer()), align=1
                )
                for start in starts
            )
            shared = call("ctpop", vector, builder.and_(ours, theirs))
            builder.store(builder.add(builder.load(counts), shared), counts)
        return call("vector.reduce.add", word, builder.load(counts))

    if all(table.layout == "C" and table.dtype == types.uint8 for table in (left, right)):
        return types.int64(left, types.int64, right, types.int64), generate
    return None
