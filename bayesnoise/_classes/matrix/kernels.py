"""One pass over a large boolean matrix, at the speed of memory, for its errors and a checksum.

The error count of hypothesis j is k_j = sum_i (P[i, j] XOR y_i). A checksum of row i has the same
form, sum_j (P[i, j] XOR r_j), with a random byte r_j for each column. So one kernel gives both.

It sees the matrix as *lines* that are contiguous in memory: rows in C order, and columns in
Fortran order. Each cell is spread to the byte 0 or 255, and XORed once with its line's key, for a
sum across the lines, and once with its own position's key, for a sum along the line. The labels,
as 0 and 255, are one set of keys, and the random bytes are the other.

A disagreement with a label then gives the byte 255, which is -1 modulo 2^8. Across the lines,
subtracting it from a byte counts one. Along a line, the sum is 255 k_j, and is divided by 255
modulo 2^16. Narrow counters let one vector instruction take 32 or 64 cells.

NumPy and zlib take three to four times as long, as benchmarks/counting.py shows.
"""

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.jit import kernel

Bytes = NDArray[np.uint8]

# Taking four lines at once loads and stores the counters a quarter as often.
_GROUP = 4
# Byte-sized counters hold this many lines: below 256, and a multiple of the group.
_LINES = 252
_INVERSE_OF_255 = pow(255, -1, 2**16)


@kernel()
def _add_four(
    a: Bytes, b: Bytes, c: Bytes, d: Bytes, line_keys: Bytes, cell_keys: Bytes, across: Bytes
) -> tuple[int, int, int, int]:
    """Do what `_add_one` does, for the four lines `a` to `d` at once."""
    key_a, key_b, key_c, key_d = line_keys[0], line_keys[1], line_keys[2], line_keys[3]
    sum_a = sum_b = sum_c = sum_d = np.uint16(0)
    for j in range(len(across)):
        cell_a = np.uint8(-a[j])
        cell_b = np.uint8(-b[j])
        cell_c = np.uint8(-c[j])
        cell_d = np.uint8(-d[j])
        keyed = (cell_a ^ key_a) + (cell_b ^ key_b) + (cell_c ^ key_c) + (cell_d ^ key_d)
        across[j] -= np.uint8(keyed)
        key = cell_keys[j]
        sum_a = np.uint16(sum_a + np.uint8(cell_a ^ key))
        sum_b = np.uint16(sum_b + np.uint8(cell_b ^ key))
        sum_c = np.uint16(sum_c + np.uint8(cell_c ^ key))
        sum_d = np.uint16(sum_d + np.uint8(cell_d ^ key))
    return sum_a, sum_b, sum_c, sum_d  # type: ignore[return-value]


@kernel()
def _add_one(line: Bytes, line_key: np.uint8, cell_keys: Bytes, across: Bytes) -> np.uint16:
    """Add one line to the counters `across`, and return the sum along it."""
    total = np.uint16(0)
    for j in range(len(across)):
        cell = np.uint8(-line[j])  # The casts keep Numba from widening to 64 bits.
        across[j] -= np.uint8(cell ^ line_key)
        total = np.uint16(total + np.uint8(cell ^ cell_keys[j]))
    return total


@kernel()
def keyed_sums(
    lines: Bytes, start: int, line_keys: Bytes, cell_keys: Bytes
) -> tuple[NDArray[np.int32], NDArray[np.uint16]]:
    """Return the sums across the lines and along each line, for the cells from `start` onward.

    `cell_keys` has a key for each of those cells, of which there may be at most 65,535.
    """
    width = len(cell_keys)
    stop = start + width
    across = np.zeros(width, np.int32)
    along = np.zeros(len(lines), np.uint16)
    recent = np.zeros(width, np.uint8)
    for first in range(0, len(lines), _LINES):
        end = min(first + _LINES, len(lines))
        end_of_groups = end - (end - first) % _GROUP
        for i in range(first, end_of_groups, _GROUP):
            along[i], along[i + 1], along[i + 2], along[i + 3] = _add_four(
                lines[i, start:stop],
                lines[i + 1, start:stop],
                lines[i + 2, start:stop],
                lines[i + 3, start:stop],
                line_keys[i : i + _GROUP],
                cell_keys,
                recent,
            )
        for i in range(end_of_groups, end):
            along[i] = _add_one(lines[i, start:stop], line_keys[i], cell_keys, recent)
        # Empty the byte-sized counters before they overflow.
        for j in range(width):
            across[j] += recent[j]
            recent[j] = 0
    for i in range(len(along)):
        along[i] *= _INVERSE_OF_255
    return across, along
