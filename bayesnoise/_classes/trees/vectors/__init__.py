"""Pointers and vectors, in which the kernels of both tree recursions are written.

Most loops of the recursions are a few dozen entries long, too short for the compiler to vectorise
well, and Numba does not vectorise a maximum, an exponential or a masked sum at all. So the kernels
work on a *strip* of `LANES` numbers at a time, which is 2 to 7 times as fast. A strip is always
read and written whole, and every array is padded to allow that. The operators ``+ - * / &`` act on
strips lane by lane.

`operations` says what each operation means, in plain NumPy. That code is also what runs under
``NUMBA_DISABLE_JIT=1``. `llvm` tells Numba how to compile each one, and a reader of the algorithms
can skip it.
"""

from bayesnoise._classes.trees.vectors.llvm import part
from bayesnoise._classes.trees.vectors.operations import (
    HALF,
    LANES,
    LOWEST_POWER,
    add_halves,
    exp,
    gather,
    highest_bit,
    indicators,
    join,
    larger,
    largest_of,
    least_of,
    load,
    narrow,
    pack_bits,
    padded,
    pointers,
    popcount,
    positive,
    prefetch,
    repeat,
    shift,
    smaller,
    store,
    sum_of,
    where,
)

__all__ = [
    "HALF",
    "LANES",
    "LOWEST_POWER",
    "add_halves",
    "exp",
    "gather",
    "highest_bit",
    "indicators",
    "join",
    "larger",
    "largest_of",
    "least_of",
    "load",
    "narrow",
    "pack_bits",
    "padded",
    "part",
    "pointers",
    "popcount",
    "positive",
    "prefetch",
    "repeat",
    "shift",
    "smaller",
    "store",
    "sum_of",
    "where",
]
