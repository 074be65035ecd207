"""One pass over a large boolean matrix, at the speed of memory, for its errors and a checksum.

NumPy and zlib give both in several times as long, as benchmarks/counting.py shows.
"""

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.jit import kernel

Bytes = NDArray[np.uint8]

# Byte-sized counters hold this many lines: below 256, and a multiple of the four taken at once.
_LINES = 252


@kernel()
def _add_four(
    a: Bytes, b: Bytes, c: Bytes, d: Bytes, line_keys: Bytes, cell_keys: Bytes, across: Bytes
) -> tuple[int, int, int, int]:
    ka, kb, kc, kd = line_keys[0], line_keys[1], line_keys[2], line_keys[3]
    sa = sb = sc = sd = np.uint16(0)
    for j in range(len(across)):
        pa, pb, pc, pd = np.uint8(-a[j]), np.uint8(-b[j]), np.uint8(-c[j]), np.uint8(-d[j])
        across[j] -= np.uint8((pa ^ ka) + (pb ^ kb) + (pc ^ kc) + (pd ^ kd))
        key = cell_keys[j]
        sa, sb = np.uint16(sa + np.uint8(pa ^ key)), np.uint16(sb + np.uint8(pb ^ key))
        sc, sd = np.uint16(sc + np.uint8(pc ^ key)), np.uint16(sd + np.uint8(pd ^ key))
    return sa, sb, sc, sd  # type: ignore[return-value]


@kernel()
def _add_one(a: Bytes, line_key: np.uint8, cell_keys: Bytes, across: Bytes) -> np.uint16:
    total = np.uint16(0)
    for j in range(len(across)):
        spread = np.uint8(-a[j])
        across[j] -= np.uint8(spread ^ line_key)
        total = np.uint16(total + np.uint8(spread ^ cell_keys[j]))
    return total


@kernel()
def keyed_sums(
    lines: Bytes, start: int, line_keys: Bytes, cell_keys: Bytes
) -> tuple[NDArray[np.int32], NDArray[np.uint16]]:
    """Compare cells `start` onward of each line with a key for the line and a key for the cell.

    A cell is spread to the byte 0 or 255, and XORed with the key. Keys of 0 and 255 so count
    disagreements with labels, and random keys give a checksum. Returns the sums across lines and
    the sums along each line, which takes at most 65,535 cells.
    """
    stop = start + len(cell_keys)
    across, along = np.zeros(len(cell_keys), np.int32), np.zeros(len(lines), np.uint16)
    recent = np.zeros(len(cell_keys), np.uint8)
    for first in range(0, len(lines), _LINES):
        end = min(first + _LINES, len(lines))
        for i in range(first, end - 3, 4):
            along[i], along[i + 1], along[i + 2], along[i + 3] = _add_four(
                lines[i, start:stop],
                lines[i + 1, start:stop],
                lines[i + 2, start:stop],
                lines[i + 3, start:stop],
                line_keys[i : i + 4],
                cell_keys,
                recent,
            )
        for i in range(end - (end - first) % 4, end):
            along[i] = _add_one(lines[i, start:stop], line_keys[i], cell_keys, recent)
        for j in range(len(recent)):
            across[j] += recent[j]
            recent[j] = 0
    for i in range(len(along)):
        along[i] *= 65279  # The inverse of 255, modulo 2^16.
    return across, along
