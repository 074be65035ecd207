"""From the posterior masses of the stumps at the corners to each row's vote.

A row x reaches one corner of every square, and its mass for a label is

    sum over a <= b, and over the stumps c that give x that label, of mass[corner of x, c].

That is C^3 / 2 terms a row, for C questions, which is too many to add one by one. But rows with
the same state in a block answer all its questions alike. So for each pair of blocks:

1. Sort the rows into groups by their pair of states.
2. For each group, sum the lines of the corners that it reaches: over the second block's
   questions, and then over the first's. This leaves one line, `whole`.
3. For each row of the group, *split* that line by the label that each stump gives the row.

Both labels' masses are summed, rather than one taken from the total, so that a tiny one keeps its
relative accuracy.
"""

from typing import Any, NamedTuple

from bayesnoise._classes.trees.kernels.bands import clear
from bayesnoise._classes.trees.kernels.blocks import BATCH
from bayesnoise._classes.trees.vectors import (
    LANES,
    join,
    load,
    part,
    positive,
    prefetch,
    repeat,
    shift,
    store,
    sum_of,
    where,
)

# A group's rows lie far apart in memory, so each is fetched this many rows early.
_AHEAD = 8
# Measured costs, in look-ups of a table, by which a way to split is chosen: of one strip and one
# row in `_split`, and of filling one entry of the table.
_STRIP_COST = 4
_ROW_COST = 16
_ENTRY_COST = 6
# Shifting right by this divides by `LANES`, without the check of the sign that `//` makes.
_LANE_BITS = LANES.bit_length() - 1
_BATCH_BITS = BATCH.bit_length() - 1


class BlockPair(NamedTuple):
    """Two blocks, and how many questions of each are asked."""

    first: int
    second: int
    n_firsts: int
    n_seconds: int


@part
def add_to_rows(
    out: Any, sums: Any, blocks: Any, pair: BlockPair, in_turn: Any, side_by_side: Any
) -> None:
    """Add to each row the stumps of the corners that it reaches, under one pair of blocks."""
    first, second, n_firsts, n_seconds = pair
    first_patterns = shift(blocks.patterns, blocks.states[first])
    second_patterns = shift(blocks.patterns, blocks.states[second])
    first_states = blocks.states[first + 1] - blocks.states[first]
    second_states = blocks.states[second + 1] - blocks.states[second]
    n_groups = first_states * second_states
    _sort_rows(sums, blocks.rows, pair, first_states, n_groups)

    # The length of the lines that share a child under the second block.
    length = 2 * n_firsts * sums.line
    for r in range(sums.batch if side_by_side is None else 1):
        corners = shift(sums.corners, r * 2 * n_seconds * length)
        masses = shift(out, r * 2 * sums.n_rows)
        n_strips = _list_strips(sums, corners, 4 * n_firsts * n_seconds)
        if n_strips == 0:
            continue
        held = sums.strips, n_strips, sums.line >> 1
        saved_a_row = _STRIP_COST * n_strips + _ROW_COST - sums.n_blocks
        table_cost = _ENTRY_COST * blocks.states[sums.n_blocks]
        by_table = saved_a_row * sums.n_rows > table_cost * n_groups
        clear(sums.whole, 0, sums.line - 1)
        for j in range(second_states):
            _sum_lines(sums.halves, corners, second_patterns[j], n_seconds, length, held)
            for i in range(first_states):
                group = shift(sums.edges, j * first_states + i)
                if group[0] == group[1]:
                    continue
                _sum_lines(sums.whole, sums.halves, first_patterns[i], n_firsts, sums.line, held)
                if side_by_side is not None:
                    _split_side_by_side(masses, sums, blocks, group, n_strips)
                if in_turn is not None:
                    if by_table:
                        _split_by_table(masses, sums, blocks, group)
                    else:
                        _split(masses, sums, blocks, group, n_strips)


@part
def _sort_rows(sums: Any, states: Any, pair: BlockPair, first_states: int, n_groups: int) -> None:
    """Fill in `order` and `edges`, by a counting sort of the rows' pairs of states."""
    edges = sums.edges
    for group in range(n_groups + 2):
        edges[group] = 0
    for row in range(sums.n_rows):
        own = shift(states, row * sums.n_blocks)
        group = own[pair.second] * first_states + own[pair.first]
        sums.pair[row] = group
        edges[group + 2] += 1
    # Each group's start is now put one place on, and it moves to the group's end as that fills.
    for group in range(n_groups):
        edges[group + 2] += edges[group + 1]
    for row in range(sums.n_rows):
        end = shift(edges, sums.pair[row] + 1)
        sums.order[end[0]] = row
        end[0] += 1


@part
def _list_strips(sums: Any, lines: Any, n_lines: int) -> int:
    """List the strips of stumps at which any of these lines has mass. Return their number."""
    width = sums.line >> 1
    number = 0
    for c in range(0, width, LANES):
        for at in range(c, n_lines * sums.line, width):
            if positive(load(lines, at)):
                sums.strips[number] = c
                number += 1
                break
    return number


@part
def _sum_lines(out: Any, source: Any, pattern: int, questions: int, length: int, held: Any) -> None:
    """Add up, over a block's questions, the lines of the child to which a state's `pattern` leads.

    `source` has `length` entries for each child, which are one line or several.
    """
    strips, n_strips, width = held
    for start in range(0, length, 2 * width):
        for strip in range(n_strips):
            at = start + strips[strip]
            stumps = repeat(0.0)
            negations = repeat(0.0)
            for i in range(questions):
                child = 2 * i + (pattern >> i & 1)
                line = shift(source, child * length + at)
                stumps += load(line, 0)
                negations += load(line, width)
            store(out, at, stumps)
            store(out, at + width, negations)


@part
def _split(masses: Any, sums: Any, blocks: Any, group: Any, n_strips: int) -> None:
    """Add the `whole` line to each row of a group, under the label that each stump gives it."""
    width = sums.line >> 1
    for place in range(group[0], group[1]):
        row = sums.order[place]
        ahead = sums.order[place + _AHEAD]
        prefetch(blocks.yes, (ahead * width) >> _LANE_BITS)
        prefetch(masses, 2 * ahead)
        first_label = repeat(0.0)
        second_label = repeat(0.0)
        for strip in range(n_strips):
            c = sums.strips[strip]
            stumps = load(sums.whole, c)
            negations = load(sums.whole, width + c)
            yes = blocks.yes[(row * width + c) >> _LANE_BITS]
            first_label += where(yes, negations, stumps)
            second_label += where(yes, stumps, negations)
        masses[2 * row] += sum_of(first_label)
        masses[2 * row + 1] += sum_of(second_label)


@part
def _split_by_table(masses: Any, sums: Any, blocks: Any, group: Any) -> None:
    """Do as `_split` does for a large group, from a table of each block's sums in each state."""
    width = sums.line >> 1
    for block in range(sums.n_blocks):
        stumps = shift(sums.whole, blocks.questions[block])
        questions = blocks.questions[block + 1] - blocks.questions[block]
        for state in range(blocks.states[block], blocks.states[block + 1]):
            first_label = 0.0
            second_label = 0.0
            for i in range(questions):
                # After a no, the second label comes from the negation, which lies `width` on.
                offset = width * (blocks.patterns[state] >> i & 1)
                first_label += stumps[i + width - offset]
                second_label += stumps[i + offset]
            sums.table[2 * state] = first_label
            sums.table[2 * state + 1] = second_label

    for place in range(group[0], group[1]):
        row = sums.order[place]
        ahead = sums.order[place + _AHEAD]
        prefetch(blocks.rows, ahead * sums.n_blocks)
        prefetch(blocks.rows, (ahead + 1) * sums.n_blocks - 1)
        prefetch(masses, 2 * ahead)
        states = shift(blocks.rows, row * sums.n_blocks)
        first_label = 0.0
        second_label = 0.0
        for block in range(sums.n_blocks):
            entry = shift(sums.table, 2 * (blocks.states[block] + states[block]))
            first_label += entry[0]
            second_label += entry[1]
        masses[2 * row] += first_label
        masses[2 * row + 1] += second_label


@part
def _split_side_by_side(masses: Any, sums: Any, blocks: Any, group: Any, n_strips: int) -> None:
    """Do as `_split` does, from a table of the four ways to answer each strip's two questions."""
    width = sums.line >> 1
    for strip in range(n_strips):
        one = shift(sums.whole, sums.strips[strip])
        one_negated = shift(one, width)
        other = shift(one, BATCH)
        other_negated = shift(other, width)
        # The lower lanes are for the first label, and the upper ones for the second.
        one_no = join(one, one_negated)
        one_yes = join(one_negated, one)
        other_no = join(other, other_negated)
        other_yes = join(other_negated, other)
        table = shift(sums.table, 4 * LANES * strip)
        store(table, 0, one_no + other_no)
        store(table, LANES, one_yes + other_no)
        store(table, 2 * LANES, one_no + other_yes)
        store(table, 3 * LANES, one_yes + other_yes)

    words_a_row = width >> (_BATCH_BITS + _LANE_BITS)
    for place in range(group[0], group[1]):
        row = sums.order[place]
        ahead = sums.order[place + _AHEAD]
        prefetch(masses, LANES * ahead)
        prefetch(masses, LANES * ahead + BATCH)
        yes = shift(blocks.yes, row * words_a_row)
        total = repeat(0.0)
        for strip in range(n_strips):
            question = sums.strips[strip] >> _BATCH_BITS
            word = yes[question >> _LANE_BITS]
            two_answers = word >> (question & (LANES - 1)) & 0b11
            total += load(sums.table, LANES * (4 * strip + two_answers))
        store(masses, LANES * row, load(masses, LANES * row) + total)
