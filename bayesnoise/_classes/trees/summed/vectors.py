"""Three operations that Numba does not turn into vector instructions by itself, in LLVM's terms.

A row's answers to `BLOCK` questions are the bits of one word, which masks as many additions.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bayesnoise._classes.trees.cost import BLOCK

# A row's vote is collected in this many separate sums.
LANES = 8

_BLOCK = ir.VectorType(ir.DoubleType(), BLOCK)


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """Return the larger of two floats, neither of which is NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double = ir.DoubleType()
        kind = ir.FunctionType(double, [double, double])
        maximum = builder.module.declare_intrinsic("llvm.maxnum", [double], kind)
        return builder.call(maximum, arguments, fastmath=("nnan", "nsz"))

    return types.float64(types.float64, types.float64), generate


@intrinsic
def sum_block(typing: Any, rows: Any, count: Any, masks: Any, u: Any, sums: Any) -> Any:
    """Set ``sums[c]`` to the sum of u over the first `count` of `rows` whose mask has bit c."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, count, masks, u, sums = _unpack(context, builder, signature, arguments)
        total = cgutils.alloca_once(builder, _BLOCK)
        builder.store(_BLOCK(None), total)
        with cgutils.for_range(builder, count) as loop:
            row = _load(builder, rows, loop.index)
            one = builder.insert_element(_BLOCK(None), _load(builder, u, row), ir.IntType(32)(0))
            repeated = _shuffle(builder, one, [0] * BLOCK)
            old = builder.load(total)
            new = builder.select(_mask(builder, masks, row), builder.fadd(old, repeated), old)
            builder.store(new, total)
        builder.store(builder.load(total), builder.bitcast(sums, _BLOCK.as_pointer()), align=8)

    return types.none(rows, count, masks, u, sums), generate


@intrinsic
def add_block(typing: Any, rows: Any, count: Any, masks: Any, gains: Any, votes: Any) -> Any:
    """Add ``gains[c]`` to ``votes[row, c % LANES]`` for the same rows and bits as `sum_block`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, count, masks, gains, votes = _unpack(context, builder, signature, arguments)
        gains = builder.load(builder.bitcast(gains, _BLOCK.as_pointer()), align=8)
        lines = builder.bitcast(votes, ir.VectorType(ir.DoubleType(), LANES).as_pointer())
        with cgutils.for_range(builder, count) as loop:
            row = _load(builder, rows, loop.index)
            kept = builder.select(_mask(builder, masks, row), gains, _BLOCK(None))
            line = builder.gep(lines, [row])
            total = builder.load(line, align=8)
            for start in range(0, BLOCK, LANES):
                total = builder.fadd(total, _shuffle(builder, kept, range(start, start + LANES)))
            builder.store(total, line, align=8)

    return types.none(rows, count, masks, gains, votes), generate


def _unpack(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Replace each array, which must be contiguous, by a pointer to its first entry."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _load(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.load(builder.gep(pointer, [index]))


def _mask(builder: Any, masks: Any, row: Any) -> Any:
    return builder.bitcast(_load(builder, masks, row), ir.VectorType(ir.IntType(1), BLOCK))


def _shuffle(builder: Any, vector: Any, places: Any) -> Any:
    chosen = ir.VectorType(ir.IntType(32), len(places))(list(places))
    return builder.shuffle_vector(vector, vector, chosen)
