"""How rows, priors and spectra are laid out for the kernels.

Question 0 is always answered yes, so a stump on it is a constant. The two children of a node
under question c are numbered 2 c (yes) and 2 c + 1 (no).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.trees.kernels.lanes import LANES

Words = NDArray[np.uint64]


class Rows(NamedTuple):
    """Training rows as bit sets.

    `yes[c]` holds the rows that answer yes to question c. `wrong[:, c]` holds those that the stump
    "second label if yes" gets wrong, and one more column holds all rows. Counting a node's rows
    in each column gives its *counts*: the errors of every stump, and then its size.
    """

    yes: Words
    wrong: Words

    @classmethod
    def pack(cls, answers: Bools, bits: Bools) -> Rows:
        """Pack answers of shape (questions, rows) and the labels."""
        yes = _words(answers)
        return cls(yes, np.ascontiguousarray(np.vstack([yes ^ _words(bits[None]), yes[:1]]).T))


class Bands(NamedTuple):
    """One array over error counts for each child of a node, end to end with zeros between.

    Entry j of child i starts at ``values[origin[i] + j * batch]``, for j in low[i]..high[i].
    """

    values: Floats
    origin: Ints
    low: Ints
    high: Ints

    @classmethod
    def zeros(cls, low: Ints, high: Ints, batch: int = 1) -> Bands:
        """Allocate these ranges, with `batch` numbers an entry."""
        lengths = np.maximum(high - low + 1, 0) * batch + 2 * LANES
        ends = np.cumsum(lengths)
        origin = ends - lengths + LANES - low * batch
        return cls(aligned_zeros(ends[-1]), origin, low.astype(np.int64), high.astype(np.int64))

    def entries(self, child: int, batch: int = 1) -> Floats:
        """Return a view of one child's entries, of shape (high - low + 1, batch)."""
        start, stop = self.origin[child] + np.array([self.low[child], self.high[child] + 1]) * batch
        return self.values[start : max(start, stop)].reshape(-1, batch)


class Square(NamedTuple):
    """Room for the four nodes that two questions make, each of which may split once more.

    Corner 2 i + j gives answer i to the first question and j to the second, with 0 for yes. Its
    spectrum is kept twice: `dense`, from position `LANES`, and as a sorted list of `n_atoms`
    error counts (`places`) with their `masses`. It has no mass below `low`.
    """

    mask: Words
    counts: NDArray[np.int32]
    low: Ints
    dense: Floats
    n_atoms: Ints
    places: NDArray[np.int32]
    masses: Floats

    @classmethod
    def empty(cls, rows: Rows, size: int) -> Square:
        """Allocate for corners of up to `size` rows."""
        questions, words = rows.yes.shape
        return cls(
            np.zeros(words, np.uint64),
            np.zeros((4, questions + 1), np.int32),
            np.zeros(4, np.int64),
            np.zeros((4, size + 1 + 2 * LANES)),
            np.zeros(4, np.int64),
            np.zeros((4, 2 * questions + 1), np.int32),
            np.zeros((4, 2 * questions + 1)),
        )


def aligned_zeros(length: int) -> Floats:
    """Return zeros that start a cache line, where a strip is read fastest."""
    room = np.zeros(length + 8)
    return room[-room.ctypes.data % 64 // 8 :][:length]


def _words(bits: NDArray[Any]) -> Words:
    packed = np.zeros((len(bits), -(-bits.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-bits.shape[1] // 8)] = np.packbits(bits, axis=1)
    return packed.view(np.uint64)
