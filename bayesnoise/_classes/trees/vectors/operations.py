"""What each operation on pointers and strips means. Here a strip is a NumPy array."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bayesnoise._base.types import Bools

Strip: TypeAlias = NDArray[Any]

# Sixteen doubles fill two AVX-512 registers or four of AVX2, and a bit for each fills a uint16.
LANES = 16
HALF = LANES // 2
# Below 2 to this power, a weight is negligible even beside the prior of the lightest tree.
LOWEST_POWER = -940.0


def padded(length: int) -> int:
    """Round a length up to whole strips."""
    return math.ceil(length / LANES) * LANES


def pack_bits(bits: Bools, dtype: DTypeLike) -> NDArray[Any]:
    """Pack each line of a matrix into unsigned words, with the first entry in the lowest bit."""
    octets = np.packbits(bits, axis=1, bitorder="little")
    size = np.dtype(dtype).itemsize
    words = np.zeros((len(bits), math.ceil(octets.shape[1] / size)), dtype)
    words.view(np.uint8)[:, : octets.shape[1]] = octets
    return words


@dataclass(frozen=True)
class Pointer:
    """A place in a flat array. Entry i lies i places further on, also if i is negative.

    Numba compiles pointers several times faster than slices. Compiled code checks no bounds, but
    this class does, so a run without the compiler tests the kernels' padding.
    """

    array: NDArray[Any]
    origin: int = 0

    def view(self, start: int, count: int) -> NDArray[Any]:
        """Return `count` entries from `start` on, without copying them."""
        first = self.origin + int(start)
        if not 0 <= first <= len(self.array) - count:
            raise IndexError(f"{count} entries from {first} lie outside {len(self.array)}.")
        return self.array[first : first + count]

    def __getitem__(self, index: int) -> Any:
        return self.view(index, 1)[0]

    def __setitem__(self, index: int, value: Any) -> None:
        self.view(index, 1)[0] = value


def pointers(arrays: Any) -> Any:
    """Replace a contiguous array, or each one in nested tuples, by a pointer to its first entry."""
    if isinstance(arrays, np.ndarray):
        return Pointer(arrays.reshape(-1))
    if isinstance(arrays, tuple):
        members = [pointers(member) for member in arrays]
        return tuple.__new__(type(arrays), members)  # This keeps a named tuple's names.
    return arrays


def shift(pointer: Pointer, start: int) -> Pointer:
    """Return the pointer whose entry 0 is ``pointer[start]``."""
    return Pointer(pointer.array, pointer.origin + int(start))


def prefetch(pointer: Pointer, start: int) -> None:
    """Start to bring ``pointer[start]`` into the cache. This changes no value."""


def load(pointer: Pointer, start: int) -> Strip:
    """Read the strip that begins at ``pointer[start]``."""
    return pointer.view(start, LANES).copy()


def store(pointer: Pointer, start: int, strip: Strip) -> None:
    """Write a strip from ``pointer[start]`` on."""
    pointer.view(start, LANES)[:] = strip


def join(lower: Pointer, upper: Pointer) -> Strip:
    """Read half of a strip from each of two places."""
    return np.append(lower.view(0, HALF), upper.view(0, HALF))


def add_halves(pointer: Pointer, start: int, strip: Strip) -> None:
    """Add both halves of a strip to the `HALF` entries from ``pointer[start]`` on."""
    pointer.view(start, HALF)[:] += strip[:HALF] + strip[HALF:]


def gather(pointer: Pointer, places: Pointer, step: int) -> Strip:
    """Read the strip whose lane i is ``pointer[step * places[i]]``."""
    return np.array([pointer[step * place] for place in load(places, 0)])


def repeat(number: Any) -> Strip:
    """Return the strip with this number in every lane."""
    return np.full(LANES, number)


def narrow(integers: Any) -> Any:
    """Convert a 64-bit integer, or a strip of them, to 32 bits."""
    return np.int32(integers)


def smaller(left: Any, right: Any) -> Any:
    """Return the smaller of two numbers, or of two strips in each lane."""
    return np.minimum(left, right)


def larger(left: Any, right: Any) -> Any:
    """Return the larger of two numbers, or of two strips in each lane."""
    return np.maximum(left, right)


def sum_of(strip: Strip) -> Any:
    """Return the sum of the lanes."""
    return strip.sum()


def least_of(strip: Strip) -> Any:
    """Return the least of the lanes."""
    return strip.min()


def largest_of(strip: Strip) -> Any:
    """Return the largest of the lanes."""
    return strip.max()


def exp(strip: Strip) -> Strip:
    """Return exp(x) for each x below 1, or 0 where that is under 2 to the `LOWEST_POWER`."""
    return np.where(strip > LOWEST_POWER * math.log(2), np.exp(strip), 0.0)


def popcount(words: Any) -> Any:
    """Count the set bits of a 64-bit word, or of each word in a strip."""
    return np.bitwise_count(words).astype(np.int64)


def highest_bit(bits: int) -> int:
    """Return the position of the highest set bit. There must be one."""
    return bits.bit_length() - 1


def positive(strip: Strip) -> int:
    """Return the integer whose bit i is set if lane i is above zero."""
    return int((strip > 0) @ 2 ** np.arange(LANES))


def indicators(bits: int) -> Strip:
    """Return the strip whose lane i is 1.0 if bit i is set, and 0.0 if not."""
    return (int(bits) >> np.arange(LANES) & 1).astype(float)


def where(bits: int, chosen: Strip, other: Strip) -> Strip:
    """Take lane i from `chosen` if bit i is set, and from `other` if not."""
    return np.where(indicators(bits), chosen, other)
