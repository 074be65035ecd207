"""How rows, priors and spectra are laid out for the kernels.

Question 0 is always answered yes, so a stump on it is a constant. The two children of a node
under question c are numbered 2 c (yes) and 2 c + 1 (no). "Stump c" gives the second label to the
rows that answer yes to question c, and its negation gives it to the others.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.trees.kernels.lanes import LANES

Words = NDArray[np.uint64]

# The most questions in a block. Their answers fit in a byte.
_BLOCK = 8
# The most weightings that are voted at once. Their masses for the two labels fill a strip.
BATCH = LANES // 2


class Rows(NamedTuple):
    """Training rows as bit sets: `yes[c]` answer yes to c, and stump c errs on `wrong[:, c]`."""

    yes: Words
    wrong: Words

    @classmethod
    def pack(cls, answers: Bools, bits: Bools) -> Rows:
        """Pack answers of shape (questions, rows) and the labels."""
        yes = _words(answers)
        return cls(yes, (yes ^ _words(bits[None])).T)

    def wrong_by_strip(self) -> Words:
        """Return `wrong` with shape (strips, words, LANES). The last stump fills the last strip."""
        stumps = np.minimum(np.arange(padded(len(self.yes))), len(self.yes) - 1)
        return self.wrong[:, stumps.reshape(-1, LANES)].transpose(1, 0, 2).copy()


class Counts(NamedTuple):
    """A node's `rows` as a bit set, each child's number of rows, and each stump's errors there.

    `errors` has shape (children, `width`), which is the `questions` padded to whole strips. `yes`
    and `wrong` describe all training rows, as in `Rows`, and `ask` and `stumps` are the prior, the
    latter padded with zeros.
    """

    rows: Words
    sizes: Ints
    errors: NDArray[np.int32]
    yes: Words
    wrong: Words
    ask: Floats
    stumps: Floats
    words: int
    questions: int
    width: int


class Bands(NamedTuple):
    """Several arrays over error counts, end to end with zeros between.

    Each has a row (origin, low, high) of `bounds`. Its entry j is ``values[origin + j]``, for j in
    low..high.
    """

    values: Floats
    bounds: Ints

    @classmethod
    def zeros(cls, low: Ints, high: Ints) -> Bands:
        """Allocate these ranges."""
        lengths = np.maximum(high - low + 1, 0) + 2 * LANES
        ends = np.cumsum(lengths)
        bounds = np.column_stack([ends - lengths + LANES - low, low, high])
        return cls(np.zeros(ends[-1]), bounds)

    @property
    def low(self) -> Ints:
        """The first count of each array."""
        return self.bounds[:, 1]

    @property
    def high(self) -> Ints:
        """The last count of each array, which is below the first if it is empty."""
        return self.bounds[:, 2]

    def entries(self, index: int) -> Floats:
        """Return a view of one array's entries, from low to high."""
        origin, low, high = self.bounds[index].tolist()
        return self.values[origin + low : origin + max(low, high + 1)]

    def take(self, indices: Ints) -> Bands:
        """Return some of the arrays, without copying their values."""
        return Bands(self.values, self.bounds[indices])


class Square(NamedTuple):
    """Room for the four nodes that two questions make, each of which may split once more.

    Corner 2 i + j gives answer i to the first question and j to the second, with 0 for yes. Each
    array but `mask` has a row for each corner. `folded` is the smaller of the `errors` of a stump
    and of its negation, and `low` the least of those. A corner's spectrum is kept twice: `dense`,
    from position `LANES`, and as sorted error counts (`places`) with their `masses`, of which there
    are `n_atoms` on each side of the middle of the row.
    """

    mask: Words
    sizes: Ints
    errors: NDArray[np.int32]
    folded: NDArray[np.int32]
    low: Ints
    dense: Floats
    n_atoms: Ints
    places: Ints
    masses: Floats
    dense_width: int

    @classmethod
    def empty(cls, node: Counts) -> Square:
        """Allocate for the squares of a node."""
        dense_width = int(node.sizes[0]) + 1 + 3 * LANES
        return cls(
            mask=np.empty_like(node.rows),
            sizes=np.empty(4, np.int64),
            errors=np.empty((4, node.width), np.int32),
            folded=np.empty((4, node.width), np.int32),
            low=np.empty(4, np.int64),
            dense=np.empty((4, dense_width)),
            n_atoms=np.zeros(4, np.int64),
            places=np.empty((4, 2 * node.width), np.int64),
            masses=np.empty((4, 2 * node.width)),
            dense_width=dense_width,
        )


class Blocks(NamedTuple):
    """The rows to vote on. Questions come in blocks, and a row's answers in one are its *state*.

    Block i has the questions from `questions[i]` and the states from `states[i]`, up to the next
    block's. Bit j of `patterns[state]` is set if the block's question j is answered no.
    `rows[row, i]` is the row's state, counted from the block's first. `yes[row]` has a bit for each
    question, set if the row answers yes.
    """

    questions: Ints
    states: Ints
    patterns: Ints
    rows: NDArray[np.uint8]
    yes: NDArray[np.uint16]

    @classmethod
    def of(cls, answers: Bools, columns: Ints, most_states: float) -> Blocks:
        """Group neighbouring questions, so that each group can be answered in only a few ways."""
        starts, earlier, latest = [0], 1, 1
        for c, same_column in enumerate((np.diff(columns, prepend=-1) == 0).tolist(), 1):
            # Within a column each question adds one state. Across columns the states multiply.
            earlier, latest = (earlier, latest + 1) if same_column else (earlier * latest, 2)
            if c - starts[-1] == _BLOCK or earlier * latest > most_states:
                starts.append(c)
                earlier, latest = 1, 2
        starts.append(len(answers))
        rows, patterns = np.empty((len(starts) - 1, answers.shape[1]), np.uint8), []
        for block, (start, stop) in enumerate(pairwise(starts)):
            bits = np.arange(stop - start, dtype=np.uint8)[:, None]
            codes = np.bitwise_or.reduce((~answers[start:stop]).view(np.uint8) << bits)
            present = np.bincount(codes, minlength=1) > 0
            rows[block] = (np.cumsum(present) - 1)[codes]
            patterns.append(np.flatnonzero(present))
        states = np.cumsum([0, *map(len, patterns)])
        yes = np.zeros((answers.shape[1], padded(len(answers))), bool)
        yes[:, : len(answers)] = answers.T
        packed = np.packbits(yes, axis=1, bitorder="little").view(np.uint16)
        return cls(np.array(starts), states, np.concatenate(patterns), rows.T.copy(), packed)

    def take(self, rows: Ints) -> Blocks:
        """Keep these rows."""
        return self._replace(rows=self.rows[rows], yes=self.yes[rows])


class Sums(NamedTuple):
    """Room for the weights of the stumps under one pair of blocks, as they are summed.

    A `line` has the stumps and then their negations, each padded. `corners` has a line for each
    weighting, each child under the second block and each child under the first. Summing over the
    second block leaves `halves`, and over the first block as well leaves `whole`. Only the `strips`
    of a line that hold any weight are summed. `order` has the rows sorted by their `pair` of
    states, and the group of each pair lies between two `edges`.
    """

    outside: Floats
    corners: Floats
    halves: Floats
    whole: Floats
    table: Floats
    strips: Ints
    pair: NDArray[np.uint16]
    order: Ints
    edges: Ints
    line: int
    n_rows: int
    n_blocks: int
    batch: int

    @classmethod
    def empty(
        cls, blocks: Blocks, node: Counts, first_questions: int, batch: int, side_by_side: bool
    ) -> Sums:
        """Allocate for a batch of weightings, where only some questions may be asked first."""
        line, n_rows = 2 * node.width * (BATCH if side_by_side else 1), len(blocks.yes)
        firsts = 2 * min(first_questions, _BLOCK)
        return cls(
            outside=np.zeros(node.sizes[0] + 1 + LANES),
            corners=_aligned((1 if side_by_side else batch) * 2 * _BLOCK * firsts * line),
            halves=_aligned(firsts * line),
            whole=_aligned(line),
            table=_aligned(2 * max(line, len(blocks.patterns))),
            strips=np.empty(line // LANES, np.int64),
            pair=np.empty(n_rows, np.uint16),
            order=np.zeros(n_rows + LANES, np.int64),
            edges=np.empty(np.diff(blocks.states).max() ** 2 + 2, np.int64),
            line=line,
            n_rows=n_rows,
            n_blocks=blocks.rows.shape[1],
            batch=batch,
        )


def padded(length: int) -> int:
    """Round up to whole strips."""
    return -(-length // LANES) * LANES


def _aligned(length: int) -> Floats:
    """Return zeros that start a cache line, with a spare strip on each side."""
    room = np.zeros(length + 3 * LANES)
    return room[LANES + -room.ctypes.data % 64 // 8 :][:length]


def _words(bits: Bools) -> Words:
    packed = np.zeros((len(bits), -(-bits.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-bits.shape[1] // 8)] = np.packbits(bits, axis=1)
    return packed.view(np.uint64)
