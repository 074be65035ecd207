"""The recursion downwards through the lowest three levels, and the sum of each row's leaves.

A corner's outside weight at a stump's errors, times that stump's prior, is the posterior mass of
the trees that end in that stump there. A row reaches one corner of every square, which is too many
to add one by one. So for each pair of blocks of questions, the corners are summed once for each
pair of states. Each row then splits that sum by the label that each stump gives it.

A few weightings are summed one after another, with a stump in each lane. More go *side by side*,
with two stumps in a strip and `BATCH` weightings of each, so that a row is visited once for all.
One of `in_turn` and `side_by_side` is None: Numba does not compile a branch that None rules out.
"""

from typing import Any

from bayesnoise._base.jit import kernel
from bayesnoise._classes.trees.kernels import lanes
from bayesnoise._classes.trees.kernels.lanes import LANES, load, part, repeat, shift, store
from bayesnoise._classes.trees.kernels.layout import BATCH
from bayesnoise._classes.trees.kernels.spectra import (
    atoms_of,
    band_of,
    clear,
    correlate,
    fill_square,
)

# A group's rows lie far apart in memory, so each is fetched this many rows early.
_AHEAD = 8


@part
def _weigh_stumps(line: Any, outside: Any, square: Any, node: Any, corner: int) -> None:
    """Write the posterior mass of each stump, and of each negation, at a corner."""
    lanes.keep_small()
    mirrored = shift(outside, square.sizes[corner])
    for c in range(0, node.width, LANES):
        errors, prior = shift(square.errors, corner * node.width + c), load(node.stumps, c)
        store(line, c, lanes.multiply(prior, lanes.gather(outside, errors, 1)))
        store(line, node.width + c, lanes.multiply(prior, lanes.gather(mirrored, errors, -1)))


@part
def _weigh_side_by_side(line: Any, outside: Any, square: Any, node: Any, corner: int) -> None:
    """Do as `_weigh_stumps` does, but write only one lane in `BATCH`."""
    lanes.keep_small()
    errors, size = shift(square.errors, corner * node.width), square.sizes[corner]
    for c in range(node.width):
        k, prior = errors[c], node.stumps[c]
        line[BATCH * c] = prior * outside[k]
        line[BATCH * (node.width + c)] = prior * outside[size - k]


@part
def _list_strips(sums: Any, lines: Any, n_lines: int) -> int:
    """List the strips of questions at which any of these lines has weight. Return their number."""
    lanes.keep_small()
    width, number = sums.line >> 1, 0
    for c in range(0, width, LANES):
        for at in range(c, n_lines * sums.line, width):
            if lanes.positive(load(lines, at)):
                sums.strips[number] = c
                number += 1
                break
    return number


@part
def _sum_lines(out: Any, source: Any, state: Any, length: int, held: Any) -> None:
    """Add up, over a block's questions, the `source` of the child to which a state leads."""
    lanes.keep_small()
    (pattern, questions), (strips, n_strips, width) = state, held
    for strip in range(n_strips):
        for at in range(strips[strip], length, 2 * width):
            stumps = negations = repeat(0.0)
            for i in range(questions):
                line = shift(source, (2 * i + (pattern >> i & 1)) * length + at)
                stumps = lanes.add(stumps, load(line, 0))
                negations = lanes.add(negations, load(line, width))
            store(out, at, stumps)
            store(out, at + width, negations)


@part
def _split(masses: Any, sums: Any, blocks: Any, group: Any, n_strips: int) -> None:
    """Add the `whole` line to each row of a group, under the label that each stump gives it."""
    lanes.keep_small()
    width = sums.line >> 1
    for place in range(group[0], group[1]):
        row, ahead = sums.order[place], sums.order[place + _AHEAD]
        lanes.prefetch(blocks.yes, (ahead * width) >> 4)
        lanes.prefetch(masses, 2 * ahead)
        zeros = ones = repeat(0.0)
        for strip in range(n_strips):
            c = sums.strips[strip]
            stumps, negations = load(sums.whole, c), load(sums.whole, width + c)
            yes = blocks.yes[(row * width + c) >> 4]
            zeros = lanes.add(zeros, lanes.where(yes, negations, stumps))
            ones = lanes.add(ones, lanes.where(yes, stumps, negations))
        masses[2 * row] += lanes.sum_of(zeros)
        masses[2 * row + 1] += lanes.sum_of(ones)


@part
def _split_by_table(masses: Any, sums: Any, blocks: Any, group: Any) -> None:
    """Do as `_split` does for a large group, from a table of each block's sums in each state."""
    lanes.keep_small()
    width, table = sums.line >> 1, sums.table
    for block in range(sums.n_blocks):
        start = blocks.questions[block]
        for state in range(blocks.states[block], blocks.states[block + 1]):
            zeros = ones = 0.0
            for i in range(blocks.questions[block + 1] - start):
                swap = width * (blocks.patterns[state] >> i & 1)
                zeros += sums.whole[start + i + width - swap]
                ones += sums.whole[start + i + swap]
            table[2 * state], table[2 * state + 1] = zeros, ones
    for place in range(group[0], group[1]):
        row, ahead = sums.order[place], sums.order[place + _AHEAD]
        lanes.prefetch(blocks.rows, ahead * sums.n_blocks)
        lanes.prefetch(blocks.rows, (ahead + 1) * sums.n_blocks - 1)
        lanes.prefetch(masses, 2 * ahead)
        states = shift(blocks.rows, row * sums.n_blocks)
        zeros = ones = 0.0
        for block in range(sums.n_blocks):
            entry = shift(table, 2 * (blocks.states[block] + states[block]))
            zeros += entry[0]
            ones += entry[1]
        masses[2 * row] += zeros
        masses[2 * row + 1] += ones


@part
def _split_side_by_side(masses: Any, sums: Any, blocks: Any, group: Any, n_strips: int) -> None:
    """Do as `_split` does, from a table of the four ways to answer each strip's two questions."""
    lanes.keep_small()
    width, lower = sums.line >> 1, (1 << BATCH) - 1
    for strip in range(n_strips):
        stumps = shift(sums.whole, sums.strips[strip])
        negations = shift(stumps, width)
        # The lower lanes are for the first label, and the upper ones for the second.
        first_no = lanes.where(lower, load(stumps, 0), load(negations, -BATCH))
        first_yes = lanes.where(lower, load(negations, 0), load(stumps, -BATCH))
        second_no = lanes.where(lower, load(stumps, BATCH), load(negations, 0))
        second_yes = lanes.where(lower, load(negations, BATCH), load(stumps, 0))
        table = shift(sums.table, 4 * LANES * strip)
        store(table, 0, lanes.add(first_no, second_no))
        store(table, LANES, lanes.add(first_yes, second_no))
        store(table, 2 * LANES, lanes.add(first_no, second_yes))
        store(table, 3 * LANES, lanes.add(first_yes, second_yes))
    for place in range(group[0], group[1]):
        row, ahead = sums.order[place], sums.order[place + _AHEAD]
        lanes.prefetch(masses, LANES * ahead)
        lanes.prefetch(masses, LANES * ahead + BATCH)
        total, yes = repeat(0.0), shift(blocks.yes, row * (width // (BATCH * LANES)))
        for strip in range(n_strips):
            c = sums.strips[strip] >> 3
            answers = yes[c >> 4] >> (c & 15) & 3
            total = lanes.add(total, load(sums.table, LANES * (4 * strip + answers)))
        store(masses, LANES * row, lanes.add(load(masses, LANES * row), total))


@part
def _add_rows(out: Any, sums: Any, blocks: Any, pair: Any, in_turn: Any, side_by_side: Any) -> None:
    """Add to each row the stumps of the corners that it reaches, under one pair of blocks."""
    lanes.keep_small()
    (first, second, n_firsts, n_seconds), line, n_rows = pair, sums.line, sums.n_rows
    first_states = blocks.states[first + 1] - blocks.states[first]
    second_states = blocks.states[second + 1] - blocks.states[second]
    for states in range(first_states * second_states + 2):
        sums.edges[states] = 0
    # A counting sort. Each group's start is kept one place on, and moves to its end as it fills.
    for row in range(n_rows):
        own = shift(blocks.rows, row * sums.n_blocks)
        sums.pair[row] = states = own[second] * first_states + own[first]
        sums.edges[states + 2] += 1
    for states in range(first_states * second_states):
        sums.edges[states + 2] += sums.edges[states + 1]
    for row in range(n_rows):
        end = shift(sums.edges, sums.pair[row] + 1)
        sums.order[end[0]] = row
        end[0] += 1
    width, length = line >> 1, 2 * n_firsts * line
    for r in range(sums.batch if side_by_side is None else 1):
        corners, masses = (
            shift(sums.corners, r * 2 * n_seconds * length),
            shift(out, r * 2 * n_rows),
        )
        n_strips = _list_strips(sums, corners, 4 * n_firsts * n_seconds)
        held = sums.strips, n_strips, width
        # In units of one look-up: what a table saves on each row, and what it costs to fill.
        saved, cost = 4 * n_strips + 16 - sums.n_blocks, 6 * blocks.states[sums.n_blocks]
        by_table = saved * n_rows > cost * first_states * second_states
        clear(sums.whole, 0, line - 1)
        for j in range(second_states if n_strips else 0):
            state = blocks.patterns[blocks.states[second] + j], n_seconds
            _sum_lines(sums.halves, corners, state, length, held)
            for i in range(first_states):
                group = shift(sums.edges, j * first_states + i)
                if group[0] == group[1]:
                    continue
                state = blocks.patterns[blocks.states[first] + i], n_firsts
                _sum_lines(sums.whole, sums.halves, state, line, held)
                if side_by_side is not None:
                    _split_side_by_side(masses, sums, blocks, group, n_strips)
                if in_turn is not None:
                    if by_table:
                        _split_by_table(masses, sums, blocks, group)
                    else:
                        _split(masses, sums, blocks, group, n_strips)


@kernel(_nrt=False)
def add_votes(
    arrays: Any, n_pairs: int, first_questions: int, in_turn: Any, side_by_side: Any
) -> None:
    """Add to `out[r, row, label]` the leaves below a node of height 3, for some pairs of blocks.

    Side by side, the order is `out[row, label, r]`.
    `outsides` has each child's outside weights for each weighting r, and none above `ceiling`.
    `stops[r, child, label]` is the posterior mass of the trees in which that child is a leaf.
    """
    lanes.keep_small()
    out, pairs, blocks, sums, outsides, ceiling, stops, square, node = lanes.pointers(arrays)
    line, children, starts = sums.line, 2 * node.questions, blocks.questions
    for pair in range(n_pairs):
        first, second = pairs[2 * pair], pairs[2 * pair + 1]
        n_firsts = lanes.smaller(first_questions, starts[first + 1]) - starts[first]
        n_seconds = starts[second + 1] - starts[second]
        reached = first == 0
        for slot in range(n_firsts * n_seconds):
            i, j = slot // n_seconds, slot % n_seconds
            a, b = starts[first] + i, starts[second] + j
            filled = a <= b and fill_square(square, node, ceiling, a, b, False)
            reached |= filled
            for turn in range(4 * sums.batch):
                corner, r = divmod(turn, sums.batch)
                at = (2 * j + (corner & 1)) * 2 * n_firsts + 2 * i + (corner >> 1)
                if side_by_side is None:
                    stumps = shift(sums.corners, (at + r * 4 * n_firsts * n_seconds) * line)
                else:
                    stumps = shift(sums.corners, at * line + r)
                if not filled:
                    if side_by_side is None or r == 0:
                        clear(stumps, 0, line - 1)
                else:
                    places, _, number = atoms_of(square, node, corner)
                    low = square.low[corner]
                    target = sums.outside, low, square.sizes[corner] - low
                    clear(*target)
                    for order in range(1 if a == b else 2):
                        if order == 0:
                            parent, question, sibling = 2 * a + (corner >> 1), b, corner ^ 1
                        else:
                            parent, question, sibling = 2 * b + (corner & 1), a, corner ^ 2
                        band = band_of(outsides, r * children + parent)
                        atoms = atoms_of(square, node, sibling)
                        correlate(target, band, atoms, node.ask[question], (places, number), False)
                    if in_turn is not None:
                        _weigh_stumps(stumps, sums.outside, square, node, corner)
                    if side_by_side is not None:
                        _weigh_side_by_side(stumps, sums.outside, square, node, corner)
                if a == 0 and corner < 2:
                    stop = shift(stops, 2 * (r * children + 2 * b + corner))
                    stumps[line >> 1] += stop[0]
                    stumps[0] += stop[1]
        if reached:
            _add_rows(
                out, sums, blocks, (first, second, n_firsts, n_seconds), in_turn, side_by_side
            )
