"""The innermost loops, on vector registers.

Nearly all the arithmetic has one shape: add up shifted copies of an array, each with a weight.
Most copies are a few dozen entries long, too short for the compiler's own vectoriser, so the
loop is spelled out in LLVM's portable vector type. It keeps a strip of `LANES` sums in registers.
A strip is always read and written whole, and every array is padded to allow that.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

LANES = 16

# A part of a kernel allocates nothing, and counting references would cost more than its work.
part = register_jitable(_nrt=False, error_model="numpy")

_STRIP = ir.VectorType(ir.DoubleType(), LANES)
_FLOATS, _INDEX = types.float64[::1], types.int64


@intrinsic
def popcount(typing: Any, word: Any) -> Any:
    """Count the set bits of a 64-bit word."""
    return types.int64(types.uint64), lambda context, builder, _, args: builder.ctpop(args[0])


def _add(builder: Any, total: Any, weight: Any, values: Any) -> Any:
    fused = ("contract",)
    return builder.fadd(total, builder.fmul(weight, values, flags=fused), flags=fused)


def _keep_larger(builder: Any, total: Any, weight: Any, values: Any) -> Any:
    product = builder.fmul(weight, values)
    return builder.select(builder.fcmp_ordered(">", total, product), total, product)


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_STRIP(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _strip(builder: Any, data: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), _STRIP.as_pointer())


def _strip_loop(merge: Callable[..., Any], *, overwrite: bool = False) -> Any:
    """Make the loop that merges some strips of `source` into one strip of `out`.

    It is called as ``loop(out, at, source, base, stride, places, weights, scale)``, and does
    ``out[at + lane] += scale * weights[i] * source[base + stride * places[i] + lane]`` for each i.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, at, _, base, stride, _, _, scale = args
        out, source, places, weights = (
            context.make_array(signature.args[j])(context, builder, args[j]) for j in (0, 2, 5, 6)
        )

        def add_term(total: Any, i: Any) -> None:
            place = builder.sext(builder.load(builder.gep(places.data, [i])), base.type)
            weight = _repeat(builder, builder.load(builder.gep(weights.data, [i])))
            start = _strip(builder, source.data, builder.add(base, builder.mul(stride, place)))
            values = builder.load(start, align=8)
            builder.store(merge(builder, builder.load(total), weight, values), total)

        # With two running totals, one addition need not wait for the last.
        n, one = places.nitems, base.type(1)
        even, odd = (cgutils.alloca_once_value(builder, _STRIP(None)) for _ in range(2))
        with cgutils.for_range_slice(builder, one, n, base.type(2)) as (i, _):
            add_term(even, builder.sub(i, one))
            add_term(odd, i)
        with builder.if_then(builder.trunc(n, ir.IntType(1))):
            add_term(even, builder.sub(n, one))
        total = merge(builder, builder.load(even), _STRIP([1.0] * LANES), builder.load(odd))
        into = _strip(builder, out.data, at)
        before = _STRIP(None) if overwrite else builder.load(into, align=8)
        builder.store(merge(builder, before, _repeat(builder, scale), total), into, align=8)
        return context.get_dummy_value()

    def declare(
        typing: Any,
        out: Any,
        at: Any,
        source: Any,
        base: Any,
        stride: Any,
        places: Any,
        weights: Any,
        scale: Any,
    ) -> Any:
        arguments = _FLOATS, _INDEX, _FLOATS, _INDEX, _INDEX, types.int32[::1], _FLOATS
        return types.void(*arguments, types.float64), generate

    return intrinsic(declare)


@intrinsic
def copy_strip(typing: Any, out: Any, at: Any, source: Any, start: Any) -> Any:
    """Copy one strip, from `source[start]` on to `out[at]` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        into, origin = (
            _strip(builder, context.make_array(_FLOATS)(context, builder, array).data, index)
            for array, index in (args[:2], args[2:])
        )
        builder.store(builder.load(origin, align=8), into, align=8)
        return context.get_dummy_value()

    return types.void(_FLOATS, _INDEX, _FLOATS, _INDEX), generate


add_strip = _strip_loop(_add)
max_strip = _strip_loop(_keep_larger)
set_strip = _strip_loop(_add, overwrite=True)


@part
def correlate(
    out: Any,
    target: Any,
    source: Any,
    band: Any,
    atoms: Any,
    wanted: Any,
    batch: int,
    scale: float,
    largest: bool,
) -> None:
    """Add to out[j] the sum over the atoms (i, mass) of scale * mass * source[i + j].

    `target` and `band` are (origin, low, high): where entry 0 of each array lies, and the range of
    entries to write or that are not zero. An entry is `batch` numbers long. If `wanted` lists any
    entries, the others may be skipped. With `largest`, a maximum takes the place of the sum.
    """
    places, masses = atoms
    floor, ceiling = band[1] * batch, (band[2] + 1) * batch
    at = max(target[1], band[1] - places[-1]) * batch
    stop = (min(target[2], band[2] - places[0]) + 1) * batch
    # Only the atoms from `first` to `end` bring a strip into the band.
    end = len(places)
    first, upcoming = end * (places[0] * batch + at + LANES <= floor), 0
    sparse = len(wanted) > 0 and 2 * (stop - at) > LANES * len(wanted)
    while at < stop:
        if sparse:
            while upcoming < len(wanted) - 1 and (wanted[upcoming] + 1) * batch <= at:
                upcoming += 1
            at = max(at, wanted[upcoming] * batch)
            if at >= stop:
                return
        while first > 0 and places[first - 1] * batch + at + LANES > floor:
            first -= 1
        while places[end - 1] * batch + at >= ceiling:
            end -= 1
        into, base, near = target[0] + at, band[0] + at, places[first:end]
        if largest:
            max_strip(out, into, source, base, batch, near, masses[first:], scale)
        else:
            add_strip(out, into, source, base, batch, near, masses[first:], scale)
        at += LANES
