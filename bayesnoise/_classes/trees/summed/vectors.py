"""The innermost loops, written in LLVM's vector operations on `BLOCK` floats at a time.

Numba does not vectorise a maximum, an exponential or a masked sum by itself. LLVM maps a block to
whatever registers the processor has. All arrays must be contiguous, and those over questions or
options must hold whole blocks.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bayesnoise._classes.trees.cost import BLOCK

# An LLVM value, or the Numba type of one.
Value: TypeAlias = Any

# A row's vote is collected in this many separate sums.
LANES = 8

_FLOATS = ir.VectorType(ir.DoubleType(), BLOCK)
_INTEGERS = ir.VectorType(ir.IntType(64), BLOCK)
# Below 2^-940, an option is negligible even beside the lightest tree.
_LOWEST_POWER = -940.0
# The series of 2^x, highest term first. For |x| <= 1/2 its error is below 1e-14.
_SERIES = [math.log(2) ** k / math.factorial(k) for k in range(11, -1, -1)]
# Adding this rounds a float to a whole number, and leaves that plus 1023 in its low bits.
_ROUNDER = 2.0**52 + 1023
_TABLE = "bits_of_each_byte"


@intrinsic
def largest(typing: Any, values: Value, size: Value) -> Any:
    """Return the largest of the first `size` values."""

    def emit(builder: Any, values: Value, size: Value) -> Value:
        larger = partial(_larger, builder)
        top = cgutils.alloca_once_value(builder, _constant(-math.inf))
        with _blocks(builder, size) as loop:
            builder.store(larger(_read(builder, values, loop.index), builder.load(top)), top)
        return _reduce(builder, builder.load(top), larger)

    return types.float64(values, size), _on_pointers(emit)


@intrinsic
def exp_terms(typing: Any, x: Value, factors: Value, size: Value) -> Any:
    """Replace x, which is below 1, with ``factors * exp(x)``, and return the sum."""

    def emit(builder: Any, x: Value, factors: Value, size: Value) -> Value:
        total = cgutils.alloca_once_value(builder, _constant(0))
        with _blocks(builder, size) as loop:
            powers = _exp(builder, _read(builder, x, loop.index))
            terms = builder.fmul(powers, _read(builder, factors, loop.index))
            _write(builder, x, loop.index, terms)
            builder.store(builder.fadd(builder.load(total), terms), total)
        return _reduce(builder, builder.load(total), builder.fadd)

    return types.float64(x, factors, size), _on_pointers(emit)


@intrinsic
def exp_pairs(
    typing: Any, x: Value, signs: Value, product: Value, factors: Value, size: Value
) -> Any:
    """As `exp_terms`, but give exp(x) a partner, ``product / exp(x)``, with the same factor.

    Of each pair, one goes to x and the other `size` places later. A positive sign puts exp(x)
    first.
    """

    def emit(
        builder: Any, x: Value, signs: Value, product: Value, factors: Value, size: Value
    ) -> Value:
        total, later = cgutils.alloca_once_value(builder, _constant(0)), builder.gep(x, [size])
        with _blocks(builder, size) as loop:
            high = _exp(builder, _read(builder, x, loop.index))
            divisor = _larger(builder, high, _constant(2**_LOWEST_POWER))
            low = builder.fdiv(_repeat(builder, product), divisor)
            factor = _read(builder, factors, loop.index)
            high, low = builder.fmul(high, factor), builder.fmul(low, factor)
            positive = builder.fcmp_ordered(">", _read(builder, signs, loop.index), _constant(0))
            _write(builder, x, loop.index, builder.select(positive, high, low))
            _write(builder, later, loop.index, builder.select(positive, low, high))
            builder.store(builder.fadd(builder.load(total), builder.fadd(high, low)), total)
        return _reduce(builder, builder.load(total), builder.fadd)

    return types.float64(x, signs, product, factors, size), _on_pointers(emit)


@intrinsic
def sum_block(typing: Any, rows: Value, count: Value, masks: Value, u: Value, sums: Value) -> Any:
    """Set ``sums[c]`` to the sum of u over the first `count` of `rows` whose mask has bit c."""

    def emit(builder: Any, rows: Value, count: Value, masks: Value, u: Value, sums: Value) -> None:
        total = cgutils.alloca_once_value(builder, _constant(0))
        with cgutils.for_range(builder, count) as loop:
            row = _entry(builder, rows, loop.index)
            value, bits = _repeat(builder, _entry(builder, u, row)), _bits(builder, masks, row)
            builder.store(_multiply_add(builder, value, bits, builder.load(total)), total)
        _write(builder, sums, count.type(0), builder.load(total))

    return types.none(rows, count, masks, u, sums), _on_pointers(emit)


@intrinsic
def add_block(typing: Any, rows: Value, count: Value, masks: Value, gain: Value, out: Value) -> Any:
    """Add ``gain[c]`` to ``out[row, c % LANES]``, for the same rows and bits as `sum_block`."""

    def emit(
        builder: Any, rows: Value, count: Value, masks: Value, gain: Value, out: Value
    ) -> None:
        gains = _read(builder, gain, count.type(0))
        lines = builder.bitcast(out, ir.VectorType(ir.DoubleType(), LANES).as_pointer())
        with cgutils.for_range(builder, count) as loop:
            row = _entry(builder, rows, loop.index)
            kept = builder.fmul(_bits(builder, masks, row), gains)
            line, folded = builder.gep(lines, [row]), _fold(builder, kept, builder.fadd, LANES)
            builder.store(builder.fadd(builder.load(line, align=8), folded), line, align=8)

    return types.none(rows, count, masks, gain, out), _on_pointers(emit)


def _exp(builder: Any, x: Value) -> Value:
    """Write exp(x) as 2 to a whole power, times the series for the fraction that is left."""
    power = builder.fmul(x, _constant(1 / math.log(2)))
    matters = builder.fcmp_ordered(">", power, _constant(_LOWEST_POWER))
    power = builder.select(matters, power, _constant(0))
    rounded = builder.fadd(power, _constant(_ROUNDER))
    fraction = builder.fsub(power, builder.fsub(rounded, _constant(_ROUNDER)))
    series = _constant(_SERIES[0])
    for coefficient in _SERIES[1:]:
        series = _multiply_add(builder, series, fraction, _constant(coefficient))
    exponent_bits = builder.shl(builder.bitcast(rounded, _INTEGERS), _INTEGERS([52] * BLOCK))
    value = builder.fmul(series, builder.bitcast(exponent_bits, _FLOATS))
    return builder.select(matters, value, _constant(0))


def _on_pointers(emit: Callable[..., Value]) -> Callable[..., Value]:
    """Adapt `emit` to Numba, which passes whole arrays where it needs their first addresses."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Value:
        plain = (
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        return emit(builder, *plain)

    return generate


def _constant(value: float) -> Value:
    return _FLOATS([float(value)] * BLOCK)


def _entry(builder: Any, array: Value, index: Value) -> Value:
    return builder.load(builder.gep(array, [index]))


def _address(builder: Any, array: Value, block: Value) -> Value:
    return builder.gep(builder.bitcast(array, _FLOATS.as_pointer()), [block])


def _read(builder: Any, array: Value, block: Value) -> Value:
    return builder.load(_address(builder, array, block), align=8)


def _write(builder: Any, array: Value, block: Value, vector: Value) -> None:
    builder.store(vector, _address(builder, array, block), align=8)


def _blocks(builder: Any, size: Value) -> Any:
    return cgutils.for_range(builder, builder.udiv(size, size.type(BLOCK)))


def _larger(builder: Any, a: Value, b: Value) -> Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _multiply_add(builder: Any, a: Value, b: Value, c: Value) -> Value:
    return builder.fadd(builder.fmul(a, b, flags=("contract",)), c, flags=("contract",))


def _bits(builder: Any, masks: Value, row: Value) -> Value:
    """Return a row's mask as floats. Looking each byte up is far quicker than testing its bits."""
    table = builder.module.globals.get(_TABLE)
    if table is None:
        line = ir.VectorType(ir.DoubleType(), 8)
        lines = [line([float(byte >> bit & 1) for bit in range(8)]) for byte in range(256)]
        table = cgutils.global_constant(builder, _TABLE, ir.ArrayType(line, 256)(lines))
    mask = builder.zext(_entry(builder, masks, row), row.type)
    shifted = (builder.lshr(mask, row.type(shift)) for shift in range(0, BLOCK, 8))
    places = (builder.and_(value, row.type(255)) for value in shifted)
    pieces = [builder.load(builder.gep(table, [row.type(0), place])) for place in places]
    while len(pieces) > 1:
        both, pairs = range(2 * pieces[0].type.count), zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [_take(builder, low, both, high) for low, high in pairs]
    return pieces[0]


def _take(builder: Any, vector: Value, places: Iterable[int], following: Value = None) -> Value:
    chosen = list(places)
    return builder.shuffle_vector(
        vector, following or vector, ir.VectorType(ir.IntType(32), len(chosen))(chosen)
    )


def _repeat(builder: Any, value: Value) -> Value:
    return _take(
        builder, builder.insert_element(_constant(0), value, ir.IntType(32)(0)), [0] * BLOCK
    )


def _reduce(builder: Any, vector: Value, combine: Callable[..., Value]) -> Value:
    return builder.extract_element(_fold(builder, vector, combine, 1), ir.IntType(32)(0))


def _fold(builder: Any, vector: Value, combine: Callable[..., Value], length: int) -> Value:
    """Combine a vector's two halves until it has this length."""
    while (half := vector.type.count // 2) >= length:
        low, high = range(half), range(half, 2 * half)
        vector = combine(_take(builder, vector, low), _take(builder, vector, high))
    return vector
