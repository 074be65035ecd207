"""How the rows to vote on, and the sums over their leaves, are laid out for the kernels."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.trees.kernels.layout import Counts
from bayesnoise._classes.trees.vectors import HALF, LANES, pack_bits

# The most questions in a block, so that a row's answers to them fit in a byte.
_MOST_QUESTIONS = 8
# The most weightings that are voted at once, so that their masses for both labels fill a strip.
BATCH = HALF
_CACHE_LINE_BYTES = 64


class Blocks(NamedTuple):
    """The rows to vote on. Questions come in *blocks*, and a row's answers in one are its *state*.

    Attributes
    ----------
    questions, states : ndarray of shape (blocks + 1,)
        The number of each block's first question and first state.
    patterns : ndarray of shape (states,)
        Bit j is set if the state answers no to its block's question j.
    rows : ndarray of shape (rows, blocks)
        Each row's state in each block, counted from that block's first.
    yes : ndarray of shape (rows, strips)
        A bit for each question, set if the row answers yes.
    """

    questions: Ints
    states: Ints
    patterns: Ints
    rows: NDArray[np.uint8]
    yes: NDArray[np.uint16]

    @classmethod
    def of(cls, answers: Bools, columns: Ints, most_states: float) -> Blocks:
        """Make blocks of answers of shape (questions, rows), with at most so many states each."""
        starts = _block_starts(columns, most_states)
        rows = np.empty((len(starts) - 1, answers.shape[1]), np.uint8)
        patterns = []
        for block, (start, stop) in enumerate(pairwise(starts)):
            no = (~answers[start:stop]).view(np.uint8)
            bits = np.arange(stop - start, dtype=np.uint8)[:, None]
            row_patterns = np.bitwise_or.reduce(no << bits)
            # Only the patterns that occur become states.
            occurs = np.bincount(row_patterns, minlength=1) > 0
            state_of_pattern = np.cumsum(occurs) - 1
            rows[block] = state_of_pattern[row_patterns]
            patterns.append(np.flatnonzero(occurs))
        return cls(
            questions=np.array(starts),
            states=np.cumsum([0, *map(len, patterns)]),
            patterns=np.concatenate(patterns),
            rows=rows.T.copy(),
            yes=pack_bits(np.ascontiguousarray(answers.T), np.uint16),
        )

    def take(self, rows: Ints) -> Blocks:
        """Keep these rows."""
        return self._replace(rows=self.rows[rows], yes=self.yes[rows])


def _block_starts(columns: Ints, most_states: float) -> list[int]:
    """Return each block's first question, and the end. `columns` has those of questions 1 on."""
    starts = [0]
    # Within a column each question adds one state. Across columns the states multiply.
    earlier_states = 1
    column_states = 1
    continues_column = np.diff(columns, prepend=-1) == 0
    for question, continues in enumerate(continues_column.tolist(), 1):
        if continues:
            column_states += 1
        else:
            earlier_states *= column_states
            column_states = 2
        is_full = question - starts[-1] == _MOST_QUESTIONS
        if is_full or earlier_states * column_states > most_states:
            starts.append(question)
            earlier_states = 1
            column_states = 2
    return [*starts, len(columns) + 1]


class Sums(NamedTuple):
    """Room for the posterior masses of the stumps under one pair of blocks, as they are summed.

    A *line* has the mass of each stump and then of each negation, both padded to whole strips.

    Attributes
    ----------
    outside : ndarray
        The outside weights of one corner.
    corners : ndarray
        A line for each weighting, each child under the second block and each under the first.
    halves : ndarray
        Those lines summed over the second block's questions, for one of its states.
    whole : ndarray
        The line that is left after summing over the first block's questions too.
    table : ndarray
        Partial sums of `whole`, which the rows of a large group look up.
    strips : ndarray
        The strips of a line that hold any mass. The others are skipped.
    pair : ndarray
        Each row's pair of states, as one number.
    order, edges : ndarray
        The rows sorted by `pair`. Those of pair p are ``order[edges[p]:edges[p + 1]]``.
    line, n_rows, n_blocks, batch : int
        The length of a line, and the numbers of rows, blocks and weightings.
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
        n_rows, n_blocks = blocks.rows.shape
        first_children = 2 * min(first_questions, _MOST_QUESTIONS)
        second_children = 2 * _MOST_QUESTIONS
        if side_by_side:
            line = 2 * node.width * BATCH
            n_lines = second_children * first_children
        else:
            line = 2 * node.width
            n_lines = batch * second_children * first_children
        most_states = np.diff(blocks.states).max()
        corners = _aligned_empty(n_lines * line)
        if side_by_side:
            corners[:] = 0  # The lanes past the last weighting are never written.
        return cls(
            outside=np.zeros(node.sizes[0] + 1 + LANES),
            corners=corners,
            halves=_aligned_empty(first_children * line),
            whole=_aligned_empty(line),
            table=_aligned_empty(2 * max(line, len(blocks.patterns))),
            strips=np.empty(line // LANES, np.int64),
            pair=np.empty(n_rows, np.uint16),
            order=np.zeros(n_rows + LANES, np.int64),  # Prefetching looks a few rows past the end.
            edges=np.empty(most_states**2 + 2, np.int64),
            line=line,
            n_rows=n_rows,
            n_blocks=n_blocks,
            batch=batch,
        )


def _aligned_empty(length: int) -> Floats:
    """Return room that starts a cache line, so that no read of a register straddles two."""
    room = np.empty(length + LANES)
    skipped_bytes = -room.ctypes.data % _CACHE_LINE_BYTES
    start = skipped_bytes // room.itemsize
    return room[start : start + length]
