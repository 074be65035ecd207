"""The recursion downwards: the weight of every leaf, and its sum over the leaves that a row reaches.

A node's *worth* at j is the total weight of all the ways to complete the tree around it, if it
makes j errors. A child's worth is its parent's, correlated with its sibling's spectrum.

A row reaches one leaf for every three questions, which is too many to add one by one. So the
questions come in blocks, and a row's answers within a block are one of a few *states*. The leaves
are summed over one block at a time into a table of three states, in which each row looks itself up.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.jit import kernel
from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.trees.kernels.lanes import LANES, correlate, part, set_strip
from bayesnoise._classes.trees.kernels.spectra import band_of, list_atoms
from bayesnoise._classes.trees.kernels.squares import (
    atoms_of,
    count_corners,
    reaches,
    side_of,
    spread_corners,
)

BLOCK = 8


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


class Sums(NamedTuple):
    """Room for the leaves' weights under one pair of blocks, as they are summed.

    A *line* has an entry for each last question and each label for its answer yes. `leaves` has a
    line for each second question and corner. `once` has one for each first question, its answer and
    each second state, and `twice` for each pair of states. `turned` is that, transposed, and
    `table` has an entry for each third state, label, and pair of states.
    """

    line: int
    worth: Floats
    leaves: Floats
    once: Floats
    twice: Floats
    turned: Floats
    table: Floats
    live: Ints
    places: NDArray[np.int32]
    ones: Floats

    @classmethod
    def empty(cls, blocks: Blocks, size: int, batch: int) -> Sums:
        """Allocate for a node of `size` rows and a batch of weightings."""
        entries, states = 2 * int(blocks.questions[-1]), int(np.diff(blocks.states).max())
        line, pairs = _whole_strips(entries * batch), _whole_strips(states**2 * batch)
        return cls(
            line,
            np.zeros((size + 1) * batch + LANES),
            np.zeros(4 * BLOCK * line),
            np.empty(2 * BLOCK * states * line),
            np.empty(line),
            np.zeros(entries * pairs),
            np.zeros(2 * len(blocks.patterns) * pairs + LANES),
            np.zeros((2, BLOCK), np.int64),
            np.zeros(BLOCK, np.int32),
            np.ones(max(BLOCK, len(blocks.questions))),
        )


@part
def _whole_strips(length: int) -> int:
    return -(-length // LANES) * LANES


@kernel(_nrt=False)
def hand_down(
    worths: Any, worth: Any, children: Any, ask: Any, span: Any, room: Any, batch: int
) -> None:
    """Find the `worths` of the children under a range of questions from their parent's `worth`."""
    for child in range(2 * span[0], 2 * span[1]):
        if worths.low[child] <= worths.high[child]:
            atoms = list_atoms(children, child ^ 1, room[0], room[1])
            wanted = list_atoms(children, child, room[2], room[3])[0]
            target, band, scale = band_of(worths, child), band_of(worth, 0), ask[child // 2]
            correlate(worths.values, target, worth.values, band, atoms, wanted, batch, scale, False)


@part
def _weigh_leaves(
    leaves: Any, sums: Any, square: Any, worths: Any, ask: Any, a: int, b: int, batch: int
) -> None:
    """Write each corner's line: its worth at the errors of each stump and of its negation."""
    worth, index = sums.worth, np.uint64
    for corner in range(4):
        errors, wanted = square.counts[corner], atoms_of(square, corner)[0]
        size, line = errors[-1], leaves[corner * sums.line :]
        if batch == 1:
            for i in range(len(wanted)):
                worth[index(wanted[i])] = 0.0
        else:
            for i in range(len(wanted)):
                _fill_zeros(worth[wanted[i] * batch :], batch)
        for order in range(1 if a == b else 2):
            child, question, one, other = side_of(a, b, 2 + corner % 2 if order else corner // 2)
            if ask[question] > 0 and worths.low[child] <= worths.high[child]:
                target, band = (
                    (0, np.int64(wanted[0]), np.int64(wanted[-1])),
                    band_of(worths, child),
                )
                atoms, scale = atoms_of(square, one + other - corner), ask[question]
                correlate(worth, target, worths.values, band, atoms, wanted, batch, scale, False)
        if batch == 1:
            for c in range(len(errors) - 1):
                line[index(2 * c)] = worth[index(size - errors[c])]
                line[index(2 * c + 1)] = worth[index(errors[c])]
        else:
            for c in range(len(errors) - 1):
                _copy(line, 2 * c * batch, worth, (size - errors[c]) * batch, batch)
                _copy(line, (2 * c + 1) * batch, worth, errors[c] * batch, batch)


@part
def _fill_zeros(values: Any, length: int) -> None:
    for i in range(length):
        values[i] = 0.0


@part
def _copy(out: Any, at: int, source: Any, start: int, length: int) -> None:
    for i in range(length):
        out[np.uint64(at + i)] = source[np.uint64(start + i)]


@part
def _weigh_stops(
    leaves: Any, line: int, worths: Any, counts: Any, b: int, share: float, batch: int
) -> None:
    """Add the children under `b` that are leaves to the constants of the square (0, b)."""
    for answer in range(2):
        child = 2 * b + answer
        for label in range(2):
            k = counts[child, 0] if label else counts[child, -1] - counts[child, 0]
            if worths.low[child] <= k <= worths.high[child]:
                for i in range(batch):
                    weight = worths.values[worths.origin[child] + k * batch + i]
                    leaves[answer * line + label * batch + i] += share * weight


@part
def _add_lines(
    out: Any, at: int, source: Any, base: int, length: int, places: Any, weights: Any, n: int
) -> None:
    for i in range(0, length, LANES):
        set_strip(out, at + i, source, base + i, length, places, weights, 0, n, 1.0)


@part
def _answer(blocks: Any, block: int, state: int, question: int) -> int:
    return blocks.patterns[blocks.states[block] + state] >> (question - blocks.questions[block]) & 1


@part
def _tabulate(
    sums: Any, blocks: Any, first: int, second: int, n_live: int, stumps: Any, batch: int
) -> int:
    """Sum `once` over the first and last questions into `table`, and return its row length."""
    line, places = sums.line, sums.places
    n_first = blocks.states[first + 1] - blocks.states[first]
    n_second = blocks.states[second + 1] - blocks.states[second]
    length = _whole_strips(n_first * n_second * batch)
    for pair in range(n_first * n_second):
        for i in range(n_live):
            answer = _answer(blocks, first, pair // n_second, sums.live[0, i])
            places[i] = (2 * i + answer) * n_second + pair % n_second
        _add_lines(sums.twice, 0, sums.once, 0, line, places, sums.ones, n_live)
        if batch == 1:
            for entry in range(2 * len(stumps)):
                sums.turned[np.uint64(entry * length + pair)] = sums.twice[entry]
        else:
            for entry in range(2 * len(stumps)):
                _copy(sums.turned, entry * length + pair * batch, sums.twice, entry * batch, batch)
    for block in range(len(blocks.questions) - 1):
        start, stop = blocks.questions[block], blocks.questions[block + 1]
        for state in range(blocks.states[block + 1] - blocks.states[block]):
            for label in range(2):
                for c in range(start, stop):
                    places[c - start] = 2 * c + (label ^ _answer(blocks, block, state, c))
                at, weights = (2 * (blocks.states[block] + state) + label) * length, stumps[start:]
                _add_lines(sums.table, at, sums.turned, 0, length, places, weights, stop - start)
    return length


@part
def _look_up(
    out: Any, sums: Any, blocks: Any, first: int, second: int, length: int, batch: int
) -> None:
    table, n_second = sums.table, blocks.states[second + 1] - blocks.states[second]
    for row in range(len(out)):
        states = blocks.rows[row]
        pair = (states[first] - blocks.states[first]) * n_second
        pair += states[second] - blocks.states[second]
        if batch == 1:
            zero = one = 0.0
            for block in range(len(states)):
                at = 2 * length * states[block] + pair
                zero += table[np.uint64(at)]
                one += table[np.uint64(at + length)]
            out[row, 0, 0] += zero
            out[row, 1, 0] += one
            continue
        for label in range(2):
            base = label * length + pair * batch
            set_strip(
                sums.twice, 0, table, base, 2 * length, states, sums.ones, 0, len(states), 1.0
            )
            for i in range(batch):
                out[row, label, i] += sums.twice[i]


@kernel(_nrt=False)
def add_votes(
    out: Any,
    pairs: Any,
    blocks: Any,
    sums: Any,
    worths: Any,
    square: Any,
    node: Any,
    rows: Any,
    counts: Any,
    ask: Any,
    stumps: Any,
    leaf: float,
) -> None:
    """Add to `out[row, label]` the leaves below a node of height 3, for some pairs of blocks."""
    batch, line, asked = out.shape[2], sums.line, len(counts) // 2
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        n_states, n_firsts = blocks.states[second + 1] - blocks.states[second], 0
        for a in range(blocks.questions[first], min(asked, blocks.questions[first + 1])):
            n_seconds = 0
            for b in range(
                max(a, blocks.questions[second]), min(asked, blocks.questions[second + 1])
            ):
                stops = a == 0 and max(worths.high[2 * b], worths.high[2 * b + 1]) >= 0
                if not (stops or reaches(square, ask, worths.high, a, b, False)):
                    continue
                count_corners(square, node, rows, counts, a, b)
                if not (stops or reaches(square, ask, worths.high, a, b, True)):
                    continue
                spread_corners(square, stumps, False)
                leaves = sums.leaves[4 * n_seconds * line :]
                _weigh_leaves(leaves, sums, square, worths, ask, a, b, batch)
                if stops:
                    _weigh_stops(leaves, line, worths, counts, b, leaf / stumps[0], batch)
                sums.live[1, n_seconds] = b
                n_seconds += 1
            if not n_seconds:
                continue
            for state in range(n_states):
                for i in range(n_seconds):
                    sums.places[i] = 4 * i + _answer(blocks, second, state, sums.live[1, i])
                for answer in range(2):
                    at, base = (
                        ((2 * n_firsts + answer) * n_states + state) * line,
                        2 * answer * line,
                    )
                    _add_lines(
                        sums.once, at, sums.leaves, base, line, sums.places, sums.ones, n_seconds
                    )
            sums.live[0, n_firsts] = a
            n_firsts += 1
        if n_firsts:
            length = _tabulate(sums, blocks, first, second, n_firsts, stumps, batch)
            _look_up(out, sums, blocks, first, second, length, batch)
