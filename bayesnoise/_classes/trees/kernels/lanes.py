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


def _strip_loop(merge: Callable[..., Any], *, overwrite: bool = False) -> Any:
    """Make the loop that merges, over i in first..end, the strips of `source` into one of `out`.

    out[at + lane] += scale * weights[i] * source[base + stride * places[i] + lane]
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, at, _, base, stride, _, _, first, end, scale = args
        out, source, places, weights = (
            context.make_array(signature.args[j])(context, builder, args[j]).data
            for j in (0, 2, 5, 6)
        )

        def strip(data: Any, index: Any) -> Any:
            return builder.bitcast(builder.gep(data, [index]), _STRIP.as_pointer())

        total = cgutils.alloca_once_value(builder, _STRIP(None))
        with cgutils.for_range(builder, end, start=first) as loop:
            place = builder.sext(builder.load(builder.gep(places, [loop.index])), base.type)
            weight = _repeat(builder, builder.load(builder.gep(weights, [loop.index])))
            values = builder.load(
                strip(source, builder.add(base, builder.mul(stride, place))), align=8
            )
            builder.store(merge(builder, builder.load(total), weight, values), total)
        before = _STRIP(None) if overwrite else builder.load(strip(out, at), align=8)
        after = merge(builder, before, _repeat(builder, scale), builder.load(total))
        builder.store(after, strip(out, at), align=8)
        return context.get_dummy_value()

    def declare(  # type: ignore[no-untyped-def]
        typing,
        out,
        at,
        source,
        base,
        stride,
        places,
        weights,
        first,
        end,
        scale,  # noqa: ANN001
    ) -> Any:
        floats, index = types.float64[::1], types.int64
        arguments = floats, index, floats, index, index, types.int32[::1], floats, index, index
        return types.void(*arguments, types.float64), generate

    return intrinsic(declare)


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
    first = end = len(places)
    floor, ceiling = band[1] * batch, (band[2] + 1) * batch
    at = max(target[1], band[1] - places[end - 1]) * batch
    stop = (min(target[2], band[2] - places[0]) + 1) * batch
    upcoming = 0
    while at < stop:
        if len(wanted):
            while upcoming < len(wanted) - 1 and (wanted[upcoming] + 1) * batch <= at:
                upcoming += 1
            at = max(at, wanted[upcoming] * batch)
            if at >= stop:
                return
        while first > 0 and places[first - 1] * batch + at + LANES > floor:
            first -= 1
        while places[end - 1] * batch + at >= ceiling:
            end -= 1
        into, base = target[0] + at, band[0] + at
        if largest:
            max_strip(out, into, source, base, batch, places, masses, first, end, scale)
        else:
            add_strip(out, into, source, base, batch, places, masses, first, end, scale)
        at += LANES
