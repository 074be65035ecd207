"""Pointers and vectors, in which the kernels are written.

Most loops of the recursion are a few dozen entries long, too short for the compiler to vectorise
well. So they work on a *strip* of `LANES` numbers, held in LLVM's portable vector type. A strip is
always read and written whole, and every array is padded to allow that.

A kernel first replaces its arrays by pointers, which Numba compiles several times faster than it
does slices. A pointer has no length and takes no index from the end.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_jitable, register_model

LANES = 16  # The votes keep one bit for each lane, in a uint16.

# A part of a kernel allocates nothing, and counting references would cost more than its work.
# Numba compiles it once for calls from kernels, and again if another part calls it.
part = register_jitable(_nrt=False, no_cfunc_wrapper=True, error_model="numpy")

_FUSED = ("contract",)


@intrinsic
def keep_small(typing: Any) -> Any:
    """Tell the compiler not to unroll or vectorise the loops of the calling function."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.void(), generate


class _Strip(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Strip({dtype})")


@register_model(_Strip)
class _StripModel(models.PrimitiveModel):
    def __init__(self, manager: Any, strip: _Strip) -> None:
        number = manager.lookup(strip.dtype).get_value_type()
        super().__init__(manager, strip, ir.VectorType(number, LANES))


@intrinsic
def pointers(typing: Any, arrays: Any) -> Any:
    """Replace a contiguous array, or each one in a tuple, by a pointer to its first entry."""

    def result(kind: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            members = [result(member) for member in kind]
            return types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
        return types.CPointer(kind.dtype) if getattr(kind, "layout", None) == "C" else kind

    def convert(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            members = [
                convert(context, builder, member, builder.extract_value(value, i))
                for i, member in enumerate(kind)
            ]
            return context.make_tuple(builder, result(kind), members)
        if result(kind) != kind:
            return context.make_array(kind)(context, builder, value).data
        return value

    return result(arrays)(arrays), lambda context, builder, _, args: convert(
        context, builder, arrays, args[0]
    )


@intrinsic
def shift(typing: Any, pointer: Any, start: Any) -> Any:
    """Return the pointer whose entry 0 is ``pointer[start]``."""
    return pointer(pointer, types.int64), lambda _, builder, __, args: builder.gep(
        args[0], args[1:]
    )


@intrinsic
def prefetch(typing: Any, pointer: Any, start: Any) -> Any:
    """Start to bring ``pointer[start]`` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        byte, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        address = builder.bitcast(builder.gep(args[0], args[1:]), byte)
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # Read, keep, data.
        return context.get_dummy_value()

    return types.void(pointer, types.int64), generate


def _address(builder: Any, pointer: Any, start: Any, strip: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [start]), strip.as_pointer())


@intrinsic
def load(typing: Any, pointer: Any, start: Any) -> Any:
    """Read the strip that begins at ``pointer[start]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        strip = context.get_value_type(signature.return_type)
        return builder.load(_address(builder, args[0], args[1], strip), align=4)

    return _Strip(pointer.dtype)(pointer, types.int64), generate


@intrinsic
def store(typing: Any, pointer: Any, start: Any, strip: Any) -> Any:
    """Write a strip from ``pointer[start]`` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(builder, args[0], args[1], args[2].type), align=4)
        return context.get_dummy_value()

    return types.void(pointer, types.int64, _Strip(pointer.dtype)), generate


@intrinsic
def gather(typing: Any, pointer: Any, places: Any, step: Any) -> Any:
    """Read the strip whose lane i is ``pointer[step * places[i]]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        strip = context.get_value_type(signature.return_type)(ir.Undefined)
        for lane in map(ir.IntType(32), range(LANES)):
            place = builder.sext(builder.load(builder.gep(args[1], [lane])), args[2].type)
            entry = builder.load(builder.gep(args[0], [builder.mul(place, args[2])]))
            strip = builder.insert_element(strip, entry, lane)
        return strip

    return _Strip(pointer.dtype)(pointer, places, types.int64), generate


def _shuffle(builder: Any, strip: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(strip, strip, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def _repeat(builder: Any, number: Any) -> Any:
    blank = ir.VectorType(number.type, LANES)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(blank, number, ir.IntType(32)(0)), [0] * LANES)


@intrinsic
def repeat(typing: Any, number: Any) -> Any:
    """Return the strip with this number in every lane."""
    return _Strip(number)(number), lambda _, builder, __, args: _repeat(builder, args[0])


@intrinsic
def popcount(typing: Any, words: Any) -> Any:
    """Count the set bits of a 64-bit word, or of each word in a strip."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.ctpop.v{LANES}i64" if isinstance(words, _Strip) else "llvm.ctpop.i64"
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(builder.module.declare_intrinsic(name, fnty=kind), args)

    return (_Strip(types.int64) if isinstance(words, _Strip) else types.int64)(words), generate


@intrinsic
def narrow(typing: Any, integers: Any) -> Any:
    """Convert a 64-bit integer, or a strip of them, to 32 bits."""
    result = _Strip(types.int32) if isinstance(integers, _Strip) else types.int32
    return result(integers), lambda context, builder, _, args: builder.trunc(
        args[0], context.get_value_type(result)
    )


@intrinsic
def positive(typing: Any, strip: Any) -> Any:
    """Return the integer whose bit i is set if lane i is above zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.fcmp_ordered(">", args[0], args[0].type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(strip), generate


@intrinsic
def highest_bit(typing: Any, bits: Any) -> Any:
    """Return the position of the highest set bit. There must be one."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.xor(
        builder.ctlz(args[0], ir.IntType(1)(1)), ir.IntType(64)(63)
    )


@intrinsic
def where(typing: Any, bits: Any, chosen: Any, other: Any) -> Any:
    """Take lane i from the first strip if bit i is set, and from the second if not."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.bitcast(args[0], ir.VectorType(ir.IntType(1), LANES))
        return builder.select(flags, args[1], args[2])

    return chosen(types.uint16, chosen, chosen), generate


Operation = Callable[[Any, Any, Any], Any]


def _lane_by_lane(operation: Operation) -> Any:
    """Make a function of two strips, or of two numbers, of the same type."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda _, builder, __, args: operation(builder, *args)

    return apply


def _across_lanes(operation: Operation) -> Any:
    """Make the function that reduces a strip to one number, by halving it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        strip = args[0]
        while (half := strip.type.count // 2) > 0:
            halves = (_shuffle(builder, strip, [*range(i, i + half)]) for i in (0, half))
            strip = operation(builder, *halves)
        return builder.extract_element(strip, ir.IntType(32)(0))

    return intrinsic(lambda typing, strip: (strip.dtype(strip), generate))


def _holds_floats(value: Any) -> bool:
    return getattr(value.type, "element", value.type) == ir.DoubleType()


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=_FUSED) if _holds_floats(a) else builder.add(a, b)


def _less(builder: Any, a: Any, b: Any) -> Any:
    return (builder.fcmp_ordered if _holds_floats(a) else builder.icmp_signed)("<", a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_less(builder, a, b), a, b)


add = _lane_by_lane(_add)
smaller = _lane_by_lane(_smaller)
larger = _lane_by_lane(lambda builder, a, b: builder.select(_less(builder, a, b), b, a))
multiply = _lane_by_lane(lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))  # Floats only.
subtract = _lane_by_lane(lambda builder, a, b: builder.sub(a, b))  # Integers only.
intersect = _lane_by_lane(lambda builder, a, b: builder.and_(a, b))
sum_of = _across_lanes(_add)
least_of = _across_lanes(_smaller)
