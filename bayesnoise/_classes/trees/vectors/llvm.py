"""How Numba compiles each of the `operations`: as LLVM's portable vector instructions.

LLVM maps a strip to whatever registers the processor has, so nothing here names a processor.
Each function below emits the instructions of one operation, given its arguments' LLVM values.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

from bayesnoise._classes.trees.vectors import operations
from bayesnoise._classes.trees.vectors.operations import HALF, LANES, LOWEST_POWER

Builder: TypeAlias = Any
Value: TypeAlias = Any
Emitter: TypeAlias = Callable[..., Value]

# The decorator of a part of a kernel. A part allocates nothing, and counting references to its
# arrays would cost more than its work.
part = register_jitable(_nrt=False, no_cfunc_wrapper=True, error_model="numpy")

_BIT = ir.IntType(1)
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(_INT64, LANES)
# This flag lets a product and a sum become one fused instruction.
_FUSED = ("contract",)
# A strip may begin at any entry, and the smallest entries have four bytes.
_ALIGNMENT = 4


class _Strip(types.Type):
    """Numba's type for a strip."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Strip({dtype})")


@register_model(_Strip)
class _StripModel(models.PrimitiveModel):
    def __init__(self, manager: Any, strip: _Strip) -> None:
        number = manager.lookup(strip.dtype).get_value_type()
        super().__init__(manager, strip, ir.VectorType(number, LANES))


def _compiles(
    operation: Callable[..., Any], signature: Callable[..., Any], accepted: Any = types.Any
) -> Callable[[Emitter], Emitter]:
    """Register an emitter for an operation. `signature` maps argument types to a signature."""

    def register(emit: Emitter) -> Emitter:
        def lower(context: Any, builder: Builder, _: Any, arguments: list[Value]) -> Value:
            # The caller is vectorised by hand. Unrolling its loops would only slow the compiler.
            builder.function.attributes.add("optsize")
            result = emit(builder, *arguments)
            return context.get_dummy_value() if result is None else result

        type_callable(operation)(lambda _: signature)
        lower_builtin(operation, accepted, types.VarArg(types.Any))(lower)
        return emit

    return register


# Helpers of the emitters.


def _call(builder: Builder, name: str, result: Any, *arguments: Value) -> Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), arguments)


def _constant(number: float) -> Value:
    return _FLOATS([float(number)] * LANES)


def _is_strip(value: Value) -> bool:
    return isinstance(value.type, ir.VectorType)


def _holds_floats(value: Value) -> bool:
    return (value.type.element if _is_strip(value) else value.type) == ir.DoubleType()


def _address(builder: Builder, pointer: Value, start: Value, count: int) -> Value:
    """Return the address of ``pointer[start]``, as that of a vector of `count` entries."""
    vector = ir.VectorType(pointer.type.pointee, count)
    return builder.bitcast(builder.gep(pointer, [start]), vector.as_pointer())


def _take(builder: Builder, first: Value, second: Value, lanes: Iterable[int]) -> Value:
    """Return the chosen lanes of two vectors laid end to end."""
    chosen = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(chosen))(chosen))


def _halves(builder: Builder, vector: Value) -> tuple[Value, Value]:
    count = vector.type.count
    lower = _take(builder, vector, vector, range(count // 2))
    upper = _take(builder, vector, vector, range(count // 2, count))
    return lower, upper


# Pointers.


def _pointer_types(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        members = [_pointer_types(member) for member in kind]
        return types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    if isinstance(kind, types.Array) and kind.layout == "C":
        return types.CPointer(kind.dtype)
    return kind


type_callable(operations.pointers)(lambda _: _pointer_types)


@lower_builtin(operations.pointers, types.Any)
def _pointers(context: Any, builder: Builder, signature: Any, arguments: list[Value]) -> Value:
    def convert(kind: Any, value: Value) -> Value:
        if isinstance(kind, types.BaseTuple):
            values = cgutils.unpack_tuple(builder, value)
            members = list(map(convert, kind, values))
            return context.make_tuple(builder, _pointer_types(kind), members)
        if _pointer_types(kind) != kind:
            return context.data_model_manager[kind].get(builder, value, "data")
        return value

    return convert(signature.args[0], arguments[0])


@_compiles(operations.shift, lambda pointer, start: pointer(pointer, types.int64))
def _shift(builder: Builder, pointer: Value, start: Value) -> Value:
    return builder.gep(pointer, [start])


@_compiles(operations.prefetch, lambda pointer, start: types.void(pointer, types.int64))
def _prefetch(builder: Builder, pointer: Value, start: Value) -> None:
    address = builder.bitcast(builder.gep(pointer, [start]), cgutils.voidptr_t)
    for_reading = _INT32(0)
    into_every_cache = _INT32(3)
    as_data = _INT32(1)
    options = for_reading, into_every_cache, as_data
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *options)


# Reading and writing strips.


@_compiles(operations.load, lambda pointer, start: _Strip(pointer.dtype)(pointer, types.int64))
def _load(builder: Builder, pointer: Value, start: Value, count: int = LANES) -> Value:
    return builder.load(_address(builder, pointer, start, count), align=_ALIGNMENT)


def _writing(pointer: Any, start: Any, strip: Any) -> Any:
    return types.void(pointer, types.int64, _Strip(pointer.dtype))


@_compiles(operations.store, _writing)
def _store(builder: Builder, pointer: Value, start: Value, vector: Value) -> None:
    builder.store(vector, _address(builder, pointer, start, vector.type.count), align=_ALIGNMENT)


@_compiles(operations.join, lambda lower, upper: _Strip(lower.dtype)(lower, lower))
def _join(builder: Builder, lower: Value, upper: Value) -> Value:
    first = _load(builder, lower, _INT64(0), HALF)
    second = _load(builder, upper, _INT64(0), HALF)
    return _take(builder, first, second, range(LANES))


@_compiles(operations.add_halves, _writing)
def _add_halves(builder: Builder, pointer: Value, start: Value, strip: Value) -> None:
    folded = _add(builder, *_halves(builder, strip))
    stored = _load(builder, pointer, start, HALF)
    _store(builder, pointer, start, _add(builder, stored, folded))


@_compiles(
    operations.gather,
    lambda pointer, places, step: _Strip(pointer.dtype)(pointer, places, types.int64),
)
def _gather(builder: Builder, pointer: Value, places: Value, step: Value) -> Value:
    strip = ir.VectorType(pointer.type.pointee, LANES)(ir.Undefined)
    for lane in map(_INT32, range(LANES)):
        place = builder.sext(builder.load(builder.gep(places, [lane])), _INT64)
        entry = builder.load(builder.gep(pointer, [builder.mul(place, step)]))
        strip = builder.insert_element(strip, entry, lane)
    return strip


@_compiles(operations.repeat, lambda number: _Strip(number)(number))
def _repeat(builder: Builder, number: Value) -> Value:
    blank = ir.VectorType(number.type, LANES)(ir.Undefined)
    first = builder.insert_element(blank, number, _INT32(0))
    return _take(builder, first, first, [0] * LANES)


# Arithmetic.


def _add(builder: Builder, left: Value, right: Value) -> Value:
    if _holds_floats(left):
        return builder.fadd(left, right, flags=_FUSED)
    return builder.add(left, right)


def _subtract(builder: Builder, left: Value, right: Value) -> Value:
    return builder.fsub(left, right) if _holds_floats(left) else builder.sub(left, right)


def _multiply(builder: Builder, left: Value, right: Value) -> Value:
    return builder.fmul(left, right, flags=_FUSED)


def _of_two_strips(left: Any, right: Any) -> Any:
    return left(left, left) if isinstance(left, _Strip) else None


for _operator, _emit in {
    operator.add: _add,
    operator.iadd: _add,
    operator.sub: _subtract,
    operator.mul: _multiply,
    operator.truediv: ir.IRBuilder.fdiv,
    operator.and_: ir.IRBuilder.and_,
}.items():
    _compiles(_operator, _of_two_strips, _Strip)(_emit)


def _less(builder: Builder, left: Value, right: Value) -> Value:
    compare = builder.fcmp_ordered if _holds_floats(left) else builder.icmp_signed
    return compare("<", left, right)


@_compiles(operations.smaller, lambda left, right: left(left, left))
def _smaller(builder: Builder, left: Value, right: Value) -> Value:
    return builder.select(_less(builder, left, right), left, right)


@_compiles(operations.larger, lambda left, right: left(left, left))
def _larger(builder: Builder, left: Value, right: Value) -> Value:
    return builder.select(_less(builder, left, right), right, left)


def _reduction(combine: Emitter) -> Emitter:
    """Return the emitter that combines a strip's halves until one number is left."""

    def emit(builder: Builder, vector: Value) -> Value:
        while vector.type.count > 1:
            vector = combine(builder, *_halves(builder, vector))
        return builder.extract_element(vector, _INT32(0))

    return emit


for _operation, _combine in {
    operations.sum_of: _add,
    operations.least_of: _smaller,
    operations.largest_of: _larger,
}.items():
    _compiles(_operation, lambda strip: strip.dtype(strip))(_reduction(_combine))

# The series of 2^x, highest term first. For |x| <= 1/2 its error is below 1e-14.
_SERIES = [math.log(2) ** k / math.factorial(k) for k in range(11, -1, -1)]
# A double has this many bits below its exponent, which it stores with this bias.
_FRACTION_BITS = 52
_EXPONENT_BIAS = 1023
# Adding this rounds a double to a whole number, and leaves that, with the bias, in its low bits.
_ROUNDER = 2.0**_FRACTION_BITS + _EXPONENT_BIAS


@_compiles(operations.exp, lambda strip: strip(strip))
def _exp(builder: Builder, strip: Value) -> Value:
    """Write exp(x) as 2 to a whole power, times the series for the fraction that is left."""
    power = builder.fmul(strip, _constant(1 / math.log(2)))
    matters = _less(builder, _constant(LOWEST_POWER), power)
    power = builder.select(matters, power, _constant(0))

    rounded = builder.fadd(power, _constant(_ROUNDER))
    whole = builder.fsub(rounded, _constant(_ROUNDER))
    fraction = builder.fsub(power, whole)
    series = _constant(_SERIES[0])
    for coefficient in _SERIES[1:]:
        series = _add(builder, _multiply(builder, series, fraction), _constant(coefficient))

    bits = builder.bitcast(rounded, _INTEGERS)
    exponent = builder.shl(bits, _INTEGERS([_FRACTION_BITS] * LANES))
    value = builder.fmul(series, builder.bitcast(exponent, _FLOATS))
    return builder.select(matters, value, _constant(0))


# Integers and bits.


def _giving(dtype: Any) -> Callable[[Any], Any]:
    """Return the typing of an operation that makes a `dtype` of a number, or of each lane."""
    return lambda given: (_Strip(dtype) if isinstance(given, _Strip) else dtype)(given)


@_compiles(operations.narrow, _giving(types.int32))
def _narrow(builder: Builder, integers: Value) -> Value:
    return builder.trunc(integers, ir.VectorType(_INT32, LANES) if _is_strip(integers) else _INT32)


@_compiles(operations.popcount, _giving(types.int64))
def _popcount(builder: Builder, words: Value) -> Value:
    name = f"llvm.ctpop.v{LANES}i64" if _is_strip(words) else "llvm.ctpop.i64"
    return _call(builder, name, words.type, words)


@_compiles(operations.highest_bit, lambda bits: types.int64(types.int64))
def _highest_bit(builder: Builder, bits: Value) -> Value:
    never_zero = _BIT(1)
    leading_zeros = builder.ctlz(bits, never_zero)
    return builder.xor(leading_zeros, _INT64(63))  # The same as 63 less that.


@_compiles(operations.positive, lambda strip: types.int64(strip))
def _positive(builder: Builder, strip: Value) -> Value:
    flags = _less(builder, _constant(0), strip)
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), _INT64)


@_compiles(operations.where, lambda bits, chosen, other: chosen(types.uint16, chosen, chosen))
def _where(builder: Builder, bits: Value, chosen: Value, other: Value) -> Value:
    flags = builder.bitcast(bits, ir.VectorType(_BIT, LANES))
    return builder.select(flags, chosen, other)


@_compiles(operations.indicators, lambda bits: _Strip(types.float64)(types.int64))
def _indicators(builder: Builder, bits: Value) -> Value:
    """Look each byte up in a table, which is far quicker than testing its bits."""
    table = _table_of_bytes(builder)
    halves = []
    for first_bit in (0, HALF):
        byte = builder.and_(builder.lshr(bits, _INT64(first_bit)), _INT64(255))
        halves.append(builder.load(builder.gep(table, [_INT64(0), byte])))
    return _take(builder, halves[0], halves[1], range(LANES))


def _table_of_bytes(builder: Builder) -> Value:
    """Return a constant that holds the eight bits of every byte as floats."""
    name = "bits_of_each_byte"
    if name not in builder.module.globals:
        line = ir.VectorType(ir.DoubleType(), HALF)
        lines = [line([float(byte >> bit & 1) for bit in range(HALF)]) for byte in range(256)]
        cgutils.global_constant(builder, name, ir.ArrayType(line, 256)(lines))
    return builder.module.globals[name]
