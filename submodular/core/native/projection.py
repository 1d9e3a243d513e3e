"""The squared length of many rows' projections on a few vectors, in float32.

The vectors are dealt into a *panel*, so that one register holds the same column of all of them.
No sum then crosses a register's lanes, and the processor multiplies at nearly its full rate.
"""

from functools import partial, reduce
from typing import Any

from submodular.core.native.compiling import intrinsic
from submodular.core.native.processor import TILE_OTHERS, VECTOR_BYTES
from submodular.core.native.simd import call, fetch, first_lanes, load, read, row_addresses, shuffle
from submodular.core.native.toolchain import cgutils, ir, types

PANEL = 16
# Sums start afresh after so many columns, which bounds their rounding error.
RUN = 64
# The rows whose sums fill three quarters of the registers, or as many as there are addresses for.
_HEIGHT = min(8, 6 * TILE_OTHERS * VECTOR_BYTES // (4 * PANEL))
# Columns in a step. With one, a register as wide as the panel would wait for the rows' numbers.
_DEPTH = 2 if VECTOR_BYTES == 4 * PANEL else 1
_CACHE_LINE = 64


@intrinsic
def add_squared_products(
    typing: Any, table: Any, items: Any, vectors: Any, others: Any, memory: Any, out: Any
) -> Any:
    """Add to `out[i]` the sum over up to `PANEL` others of (table[items[i]] · vectors[other])².

    `vectors` are float32. `memory` has room for `PANEL` of them, each `PANEL` columns longer, and
    `out` for eight more items.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        writer = _Writer(context, builder, signature.args, args)
        writer.deal()
        with writer.spans(writer.index(0), writer.items.nitems, _HEIGHT) as (top, _):
            writer.add_squares(top, writer.products(top))

    if all(array.layout == "C" for array in (table, items, vectors, others, memory, out)):
        return types.void(table, items, vectors, others, memory, out), generate


class _Writer:
    """Writes the LLVM of one `add_squared_products`."""

    def __init__(self, context: Any, builder: Any, kinds: Any, args: Any) -> None:
        self.builder, self.stored = builder, kinds[0].dtype
        self.index, self.singles = ir.IntType(64), ir.VectorType(ir.FloatType(), PANEL)
        self.sums = ir.VectorType(ir.FloatType(), _DEPTH * PANEL)
        table, self.items, _, self.others, memory, self.out = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(kinds, args, strict=True)
        )
        self.item_rows = partial(row_addresses, context, builder, kinds[:2], args[0], args[1])
        self.other_rows = partial(row_addresses, context, builder, kinds[2:4], args[2], args[3])
        self.width = builder.extract_value(table.shape, 1)
        start = builder.add(builder.ptrtoint(memory.data, self.index), self.index(_CACHE_LINE - 1))
        start = builder.and_(start, self.index(-_CACHE_LINE))
        self.panel = builder.inttoptr(start, self.singles.as_pointer())

    def deal(self) -> None:
        """Fill the panel, while the first rows load."""
        builder, zero, singles = self.builder, self.index(0), self.singles
        leading, rows = self.item_rows(zero, 2 * _HEIGHT), self.other_rows(zero, PANEL)
        is_used = first_lanes(builder, self.others.nitems, PANEL)
        with self.spans(zero, self.width, PANEL) as (first, _):
            self.start_loading(leading, first)
            mask = first_lanes(builder, self.columns_from(first, PANEL), PANEL)
            square = [load(builder, row, first, types.float32, singles, mask) for row in rows]
            for _ in range(PANEL.bit_length() - 1):  # So many perfect shuffles transpose it.
                square = self.interleaved(square[: PANEL // 2], square[PANEL // 2 :])
            square = [builder.select(is_used, lanes, singles(None)) for lanes in square]
            square = self.interleaved(square[::2], square[1::2]) if _DEPTH == 2 else square
            for column, lanes in enumerate(square):
                place = builder.add(first, self.index(column))
                builder.store(lanes, builder.gep(self.panel, [place]))

    def interleaved(self, lefts: list[Any], rights: list[Any]) -> list[Any]:
        """Return two vectors for each pair, which hold its lanes in turns."""
        order = [lane + side for lane in range(PANEL) for side in (0, PANEL)]
        pairs, halves = zip(lefts, rights, strict=True), (order[:PANEL], order[PANEL:])
        return [shuffle(self.builder, *pair, half) for pair in pairs for half in halves]

    def products(self, top: Any) -> list[Any]:
        """Return a vector of products for each of the rows from `top` on."""
        builder, totals = self.builder, self.zeros(self.singles)
        rows = self.item_rows(top, _HEIGHT)
        coming = self.item_rows(builder.add(top, self.index(2 * _HEIGHT)), _HEIGHT)
        with self.spans(self.index(0), self.width, RUN) as (run, _):
            sums, end = self.zeros(self.sums), builder.add(run, self.columns_from(run, RUN))
            with self.spans(run, end, PANEL) as (first, _):
                self.start_loading(coming, first)
                self.multiply(rows, first, sums)
            for part, total in zip(sums, totals, strict=True):
                lanes = builder.load(part)
                picks = ([*range(first, _DEPTH * PANEL, _DEPTH)] for first in range(_DEPTH))
                terms = reduce(builder.fadd, (shuffle(builder, lanes, lanes, p) for p in picks))
                builder.store(builder.fadd(builder.load(total), terms), total)
        return [builder.load(total) for total in totals]

    def multiply(self, rows: list[Any], first: Any, sums: list[Any]) -> None:
        """Add the terms of the next `PANEL` columns to the sums."""
        builder, step = self.builder, ir.VectorType(ir.FloatType(), _DEPTH)
        count, name = self.columns_from(first, PANEL), f"llvm.fmuladd.v{_DEPTH * PANEL}f32"
        sources = self.as_singles(rows, first, count)
        steps = builder.udiv(builder.add(count, self.index(_DEPTH - 1)), self.index(_DEPTH))
        with cgutils.for_range(builder, steps) as loop:
            column = builder.mul(loop.index, self.index(_DEPTH))
            lanes = read(builder, self.panel, builder.add(first, column), self.sums)
            for source, total in zip(sources, sums, strict=True):
                entries = read(builder, source, column, step)
                entries = shuffle(builder, entries, entries, [*range(_DEPTH)] * PANEL)
                terms = entries, lanes, builder.load(total)
                builder.store(call(builder, name, self.sums, *terms), total)

    def as_singles(self, rows: list[Any], first: Any, count: Any) -> list[Any]:
        """Return where each row's next `count` numbers lie as float32, in whole steps."""
        builder, singles = self.builder, self.singles
        sources = [builder.gep(row, [first]) for row in rows]
        if self.stored == types.float32 and _DEPTH == 1:
            return sources
        places = [cgutils.alloca_once(builder, singles.element.as_pointer()) for _ in rows]
        masks = None, first_lanes(builder, count, PANEL)
        with builder.if_else(builder.icmp_signed("==", count, self.index(PANEL))) as branches:
            for branch, mask in zip(branches, masks, strict=True):
                with branch:
                    for row, source, place in zip(rows, sources, places, strict=True):
                        if self.stored != types.float32 or mask is not None:
                            lanes = load(builder, row, first, self.stored, singles, mask)
                            source = cgutils.alloca_once_value(builder, lanes)
                        builder.store(builder.bitcast(source, singles.element.as_pointer()), place)
        return [builder.load(place) for place in places]

    def add_squares(self, top: Any, products: list[Any]) -> None:
        """They are taken in float64, since they might overflow float32."""
        builder, double = self.builder, ir.DoubleType()
        for offset, lanes in enumerate(products):
            wide = builder.fpext(lanes, ir.VectorType(double, PANEL))
            target = builder.gep(self.out.data, [builder.add(top, self.index(offset))])
            terms = builder.load(target), builder.fmul(wide, wide)
            total = call(builder, f"llvm.vector.reduce.fadd.v{PANEL}f64", double, *terms)
            total.fastmath.add("reassoc")
            builder.store(total, target)

    def start_loading(self, rows: list[Any], first: Any) -> None:
        for row in rows:
            for column in range(0, PANEL, 8 * _CACHE_LINE // self.stored.bitwidth):
                place = self.builder.add(first, self.index(column))
                fetch(self.builder, self.builder.gep(row, [place]), level=1)

    def zeros(self, vector: Any) -> list[Any]:
        return [cgutils.alloca_once_value(self.builder, vector(None)) for _ in range(_HEIGHT)]

    def spans(self, first: Any, last: Any, step: int) -> Any:
        return cgutils.for_range_slice(self.builder, first, last, self.index(step))

    def columns_from(self, first: Any, most: int) -> Any:
        left, limit = self.builder.sub(self.width, first), self.index(most)
        return self.builder.select(self.builder.icmp_signed("<", left, limit), left, limit)
