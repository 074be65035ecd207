"""Adding up the leaves that each row reaches.

A row reaches one leaf for every three questions, which is too many to add one by one. So the
questions come in blocks, and a row's answers within a block are one of a few *states*. The leaves
are summed over one block at a time into a table of three states, in which each row looks itself up.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.trees.kernels.lanes import LANES, copy_strip, part, set_strip
from bayesnoise._classes.trees.kernels.layout import aligned_zeros

# The most questions in a block. Their answers fit in a byte.
_BLOCK = 8
# Lines are added in runs that are long enough to be prefetched, and short enough to stay cached.
_RUN = 1024


class Blocks(NamedTuple):
    """The rows to vote on.

    Block i has the questions from `questions[i]` and the states from `states[i]`, up to the next
    block's. Bit j of `patterns[state]` is set if the block's question j is answered no, and
    `rows[row, i]` is the row's state.
    """

    questions: Ints
    states: Ints
    patterns: Ints
    rows: NDArray[np.int32]

    @classmethod
    def of(cls, answers: Bools, columns: Ints) -> Blocks:
        """Group neighbouring questions, so that each group can be answered in only a few ways."""
        starts, earlier, latest = [0], 1, 1
        for c in range(1, len(answers)):
            # Within a column each question adds one state. Across columns the states multiply.
            same = c > 1 and columns[c - 1] == columns[c - 2]
            earlier, latest = (earlier, latest + 1) if same else (earlier * latest, 2)
            if c - starts[-1] == _BLOCK or earlier * latest > _BLOCK + 1:
                starts.append(c)
                earlier, latest = 1, 2
        starts.append(len(answers))
        rows = np.empty((answers.shape[1], len(starts) - 1), np.int32)
        states, patterns = [0], []
        for block, (start, stop) in enumerate(pairwise(starts)):
            bits = np.arange(stop - start, dtype=np.uint8)[:, None]
            codes = np.bitwise_or.reduce((~answers[start:stop]).view(np.uint8) << bits)
            present = np.bincount(codes, minlength=1) > 0
            rows[:, block] = (states[-1] + np.cumsum(present) - 1)[codes]
            patterns.append(np.flatnonzero(present))
            states.append(states[-1] + len(patterns[-1]))
        return cls(np.array(starts), np.array(states), np.concatenate(patterns), rows)


class Sums(NamedTuple):
    """Room for the leaves' weights under one pair of blocks, as they are summed.

    A `line` has an entry for each last question and each label for its answer yes. `leaves` has a
    line for each corner of each of the `seconds`, and `once` has one for each answer to each of the
    `firsts` and each second state. `twice` has one block's part of the line for each pair of
    states, and `turned` is its transpose. `table` has a `shelf` for each third state and label,
    with an entry for each pair of states.
    """

    line: int
    shelf: int
    worth: Floats
    leaves: Floats
    once: Floats
    twice: Floats
    turned: Floats
    table: Floats
    firsts: Ints
    seconds: Ints
    places: NDArray[np.int32]
    ones: Floats

    @classmethod
    def empty(cls, blocks: Blocks, size: int, batch: int) -> Sums:
        """Allocate for a node of `size` rows and a batch of weightings."""
        states = int(np.diff(blocks.states).max())
        line, shelf = _padded(2 * int(blocks.questions[-1]) * batch), _padded(states**2 * batch)
        return cls(
            line,
            shelf,
            aligned_zeros((size + 1) * batch + LANES),
            aligned_zeros(4 * _BLOCK * line),
            aligned_zeros(2 * _BLOCK * states * line),
            aligned_zeros(states**2 * _padded(2 * _BLOCK * batch)),
            aligned_zeros(2 * _BLOCK * shelf),
            aligned_zeros(2 * len(blocks.patterns) * shelf),
            np.zeros(_BLOCK, np.int64),
            np.zeros(_BLOCK, np.int64),
            np.zeros((2, max(2, states) * states, _BLOCK), np.int32),
            np.ones(max(_BLOCK, len(blocks.questions))),
        )


@part
def _padded(length: int) -> int:
    """Leave room for one more strip. An odd number of cache lines spreads over the whole cache."""
    return (length // LANES + 2) * LANES + 8


@part
def _n_states(blocks: Any, block: int) -> int:
    return blocks.states[block + 1] - blocks.states[block]


@part
def _answer(blocks: Any, block: int, state: int, question: int) -> int:
    return blocks.patterns[blocks.states[block] + state] >> (question - blocks.questions[block]) & 1


@part
def _add_lines(out: Any, source: Any, strides: Any, length: int, places: Any, weights: Any) -> None:
    """Set each line of `out` to the weighted sum of those of `source` that its `places` name."""
    for start in range(0, length, _RUN):
        for j in range(len(places)):
            chosen, line = places[j, : len(weights)], j * strides[0]
            for at in range(start, min(start + _RUN, length), LANES):
                set_strip(out, line + at, source, at, strides[1], chosen, weights, 1.0)


@part
def sum_over_seconds(sums: Any, blocks: Any, second: int, slot: int, n_seconds: int) -> None:
    """Sum `leaves` into the lines of `once` for the first question in this slot."""
    n_states, line, places = _n_states(blocks, second), sums.line, sums.places[0]
    for state in range(n_states):
        for i in range(n_seconds):
            places[state, i] = 4 * i + _answer(blocks, second, state, sums.seconds[i])
            places[n_states + state, i] = places[state, i] + 2
    out, ones = sums.once[2 * slot * n_states * line :], sums.ones[:n_seconds]
    _add_lines(out, sums.leaves, (line, line), line - LANES - 8, places[: 2 * n_states], ones)


@part
def tabulate(
    sums: Any, blocks: Any, first: int, second: int, n_firsts: int, stumps: Any, batch: int
) -> None:
    """Sum `once` over the first and the last questions into `table`."""
    n_states, shelf, twice, turned = _n_states(blocks, second), sums.shelf, sums.twice, sums.turned
    pairs, thirds = sums.places[0, : _n_states(blocks, first) * n_states], sums.places[1]
    for pair in range(len(pairs)):
        for i in range(n_firsts):
            answer = _answer(blocks, first, pair // n_states, sums.firsts[i])
            pairs[pair, i] = (2 * i + answer) * n_states + pair % n_states
    for block in range(len(blocks.questions) - 1):
        start, stop = blocks.questions[block], blocks.questions[block + 1]
        entries, source = 2 * (stop - start), sums.once[2 * start * batch :]
        step = _padded(entries * batch)
        _add_lines(twice, source, (step, sums.line), entries * batch, pairs, sums.ones[:n_firsts])
        for entry in range(entries):
            if batch == 1:
                for pair in range(len(pairs)):
                    turned[np.uint64(entry * shelf + pair)] = twice[np.uint64(pair * step + entry)]
            else:
                for pair in range(len(pairs)):
                    at = entry * shelf + pair * batch
                    copy_strip(turned, at, twice, pair * step + entry * batch)
        outcomes = thirds[: 2 * _n_states(blocks, block)]
        for j in range(len(outcomes)):
            for i in range(stop - start):
                outcomes[j, i] = 2 * i + (j % 2 ^ _answer(blocks, block, j // 2, start + i))
        out = sums.table[2 * blocks.states[block] * shelf :]
        _add_lines(out, turned, (shelf, shelf), len(pairs) * batch, outcomes, stumps[start:stop])


@part
def look_up(out: Any, sums: Any, blocks: Any, first: int, second: int, batch: int) -> None:
    """Add to each row the entries of `table` for its states."""
    table, shelf, n_states = sums.table, sums.shelf, _n_states(blocks, second)
    for row in range(len(out)):
        states = blocks.rows[row]
        pair = (states[first] - blocks.states[first]) * n_states
        pair += states[second] - blocks.states[second]
        if batch == 1:
            zero = one = 0.0
            for block in range(len(states)):
                at = 2 * shelf * states[block] + pair
                zero += table[np.uint64(at)]
                one += table[np.uint64(at + shelf)]
            out[row, 0, 0] += zero
            out[row, 1, 0] += one
            continue
        for label in range(2):
            base = label * shelf + pair * batch
            set_strip(sums.twice, 0, table, base, 2 * shelf, states, sums.ones, 1.0)
            for i in range(batch):
                out[row, label, i] += sums.twice[i]
