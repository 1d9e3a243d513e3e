"""Cosines from 16-bit integers, which x86 multiplies twice as fast as float32.

A *word* holds two numbers of a vector that has been scaled to `_LENGTH` and rounded. No product of
two such vectors can overflow 32 bits.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.native.compiling import inlined, intrinsic
from submodular.core.native.processor import ADDS_BYTE_PRODUCTS, MULTIPLIES_BYTES
from submodular.core.native.simd import call, read, shuffle, widen
from submodular.core.native.toolchain import cgutils, ir, types

Words = NDArray[np.int32]

_LENGTH = 32_000.0
LINE = 16  # Rows are padded to a multiple of so many words, which fill a cache line.
_ROUNDER = np.float32(1.5 * 2**23)  # Adding this leaves the nearest integer in the low bits.
_LANES = 16 if ADDS_BYTE_PRODUCTS else 8 if MULTIPLIES_BYTES else 4
_INSTRUCTIONS = {16: "llvm.x86.avx512.pmaddw.d.512", 8: "llvm.x86.avx2.pmadd.wd"}


@inlined
def cosine_error(columns: int) -> float:
    """Bound a cosine's error: from rounding both vectors, and from float32."""
    each = math.sqrt(columns) / (2 * _LENGTH) + 2.0**-24 * (32 + columns / 2)
    return each * (2 + each)


@inlined
def pack(vector: NDArray[Any], scale: float, words: Words) -> None:
    """Round the unit vector `scale * vector` into words. Pairing its halves needs no shuffle."""
    half, factor = np.uint64(len(vector) // 2), np.float32(_LENGTH * scale)
    for j in range(half):
        words[j] = _rounded(vector[j], factor) & 0xFFFF | _rounded(vector[j + half], factor) << 16
    for j in range(half, np.uint64(len(words))):
        words[j] = 0
    if len(vector) % 2:
        words[half] = _rounded(vector[-1], factor) & 0xFFFF


@inlined
def _rounded(stored: float, scale: np.float32) -> np.int32:
    return np.float32(np.float32(widen(stored)) * scale + _ROUNDER).view(np.int32)


@intrinsic
def greatest_cosine(typing: Any, words: Any, row: Any, others: Any, first: Any, stop: Any) -> Any:
    """Return a row's greatest cosine to the rows `others[first:stop]`, or −2 if there are none."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def greater(left: Any, right: Any, *_: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", left, right), left, right)

        return _over_cosines(context, builder, signature, args, -2.0, greater, greater)

    return types.float64(words, types.int64, others, types.int64, types.int64), generate


@intrinsic
def sum_of_squares(
    typing: Any, words: Any, row: Any, others: Any, first: Any, stop: Any, weights: Any, shift: Any
) -> Any:
    """Add up weight · max(|cosine| + shift, 0)² over `others[first:stop]`, four at a time.

    Others are repeated to fill the last four, so the float32 `weights` must go on with zeros.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(weights)(context, builder, args[5]).data

        def add(total: Any, cosines: Any, place: Any) -> Any:
            factors = read(builder, data, place, cosines.type)
            return builder.fadd(total, builder.fmul(_squares(builder, cosines, args[6]), factors))

        return _over_cosines(context, builder, signature, args, 0.0, add, builder.fadd)

    index = types.int64
    return types.float64(words, index, others, index, index, weights, types.float32), generate


@intrinsic
def fill_squares(
    typing: Any, words: Any, row: Any, others: Any, first: Any, stop: Any, out: Any, shift: Any
) -> Any:
    """Write max(|cosine| + shift, 0)² to the float32 `out[first:stop]`, and up to three beyond."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(out)(context, builder, args[5]).data

        def write(unused: Any, cosines: Any, place: Any) -> Any:
            address = builder.bitcast(builder.gep(data, [place]), cosines.type.as_pointer())
            builder.store(_squares(builder, cosines, args[6]), address, align=4)
            return unused

        _over_cosines(context, builder, signature, args, 0.0, write, builder.fadd)

    index = types.int64
    return types.void(words, index, others, index, index, out, types.float32), generate


def _squares(builder: Any, cosines: Any, shift: Any) -> Any:
    zeros = cosines.type(None)
    shifts = builder.insert_element(zeros, shift, cgutils.int32_t(0))
    sizes = call(builder, "llvm.fabs.v4f32", cosines.type, cosines)
    sizes = builder.fadd(sizes, shuffle(builder, shifts, shifts, [0] * 4))
    sizes = builder.select(builder.fcmp_ordered(">", sizes, zeros), sizes, zeros)
    return builder.fmul(sizes, sizes)


def _over_cosines(
    context: Any,
    builder: Any,
    signature: Any,
    args: Any,
    initial: float,
    step: Callable[[Any, Any, Any], Any],
    join: Callable[[Any, Any], Any],
) -> Any:
    """`step` each four cosines into a vector, and `join` its lanes. Arrays must be contiguous."""
    index, four = cgutils.intp_t, ir.VectorType(ir.FloatType(), 4)
    _, row, _, first, stop = args[:5]
    table, others = (
        context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 2)
    )
    width, last = builder.extract_value(table.shape, 1), builder.sub(stop, index(1))
    result = cgutils.alloca_once_value(builder, four([initial] * 4))

    def tile(place: Any, count: int) -> None:
        listed = [builder.add(place, index(offset)) for offset in range(count)]
        listed = [builder.select(builder.icmp_signed("<", at, last), at, last) for at in listed]
        rows = [row, *(builder.load(builder.gep(others.data, [at])) for at in listed)]
        starts = [builder.gep(table.data, [builder.mul(each, width)]) for each in rows]
        products = builder.sitofp(_four_products(builder, starts, width), four)
        cosines = builder.fmul(products, four([float(np.float32(_LENGTH**-2))] * 4))
        builder.store(step(builder.load(result), cosines, place), result)

    with (
        cgutils.for_range_slice(builder, first, stop, index(4)) as (place, _),
        builder.if_else(builder.icmp_signed("<", builder.add(place, index(1)), last)) as branches,
    ):
        for branch, count in zip(branches, (4, 2), strict=True):
            with branch:
                tile(place, count)
    total = builder.load(result)
    for half in 2, 1:
        total = join(*(shuffle(builder, total, total, range(at, at + half)) for at in (0, half)))
    return builder.fpext(builder.extract_element(total, index(0)), ir.DoubleType())


def _four_products(builder: Any, starts: list[Any], width: Any) -> Any:
    """Multiply the row at the first address by those at the other four, or twice by two."""
    index, sums = cgutils.intp_t, ir.VectorType(cgutils.int32_t, _LANES)
    numbers = ir.VectorType(ir.IntType(16), 2 * _LANES)

    def added(left: Any, right: Any, low: Sequence[int], high: Sequence[int]) -> Any:
        return builder.add(shuffle(builder, left, right, low), shuffle(builder, left, right, high))

    def products(left: Any, right: Any) -> Any:
        if _LANES in _INSTRUCTIONS:
            return call(builder, _INSTRUCTIONS[_LANES], sums, left, right)
        wide = ir.VectorType(cgutils.int32_t, 8)
        terms = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
        return added(terms, terms, range(0, 8, 2), range(1, 8, 2))

    totals = [cgutils.alloca_once_value(builder, sums(None)) for _ in starts[1:]]
    with cgutils.for_range_slice(builder, index(0), width, index(LINE)) as (line, _):
        for lane in range(0, LINE, _LANES):
            word = builder.add(line, index(lane))
            ours, *theirs = (read(builder, row, word, numbers) for row in starts)
            for total, other in zip(totals, theirs, strict=True):
                builder.store(builder.add(builder.load(total), products(ours, other)), total)
    folded = [builder.load(total) for total in totals]
    folded *= 4 // len(folded)
    for run in 1, 2:  # Interleave runs of lanes, within each four: the cheapest shuffles.
        order = (0, _LANES, 1, _LANES + 1) if run == 1 else (0, 1, _LANES, _LANES + 1)
        low = [four + lane for four in range(0, _LANES, 4) for lane in order]
        pairs = zip(folded[::2], folded[1::2], strict=True)
        folded = [added(u, v, low, [lane + 2 for lane in low]) for u, v in pairs]
    (total,) = folded
    while (size := total.type.count) > 4:
        total = added(total, total, range(size // 2), range(size // 2, size))
    return total
