"""The recursion downwards, from the children of a node of height 3 to the stumps at its corners.

A node's *spectrum* S[i] is the prior mass of its subtrees that make i errors on its rows. Its
*outside weight* O[j] is the posterior weight of all the rest of a tree, given j errors inside the
node. The vote needs O for the lowest nodes, and gets it from their parents and siblings.

Two questions a and b cut a node's rows into four *corners*, which form their *square*. A corner has
two parents: a child under a, which then asks b, and a child under b, which then asks a. So

    O_corner[j] = sum over both of ask[next question] * sum over i of S_sibling[i] O_parent[i + j].

The posterior mass of the trees that end in stump c at that corner is ``stumps[c] * O_corner[e_c]``,
where e_c is the stump's errors there. `row_sums` then hands these masses out to the rows.

The other terms are these. `layout` numbers the questions, of which question 0 stands for not
splitting, and `squares` and `blocks` describe the structures that hold them.

- A corner's spectrum comes from stumps, so it is a short list of *atoms*: error counts with masses.
- A child's *ceiling* is the largest error count that still has posterior weight.
- A *block* is a run of questions. The rows are visited once for each pair of blocks.
- A *strip* is as many numbers as one vector instruction takes, and a *line* is one corner's masses
  for all the stumps, in whole strips.
- A *weighting* is one posterior over error counts. Several can vote in one pass.

A few weightings are summed *in turn*, with a stump in each lane of a strip. More go *side by side*,
with two stumps in a strip and `BATCH` weightings of each, so that a row is visited once for all.
Of the flags `in_turn` and `side_by_side`, one is True and the other None, because Numba does not
compile a branch that None rules out.
"""

from typing import Any

from bayesnoise._base.jit import kernel
from bayesnoise._classes.trees.kernels.bands import band_of, clear, correlate
from bayesnoise._classes.trees.kernels.blocks import BATCH
from bayesnoise._classes.trees.kernels.layout import Band
from bayesnoise._classes.trees.kernels.row_sums import BlockPair, add_to_rows
from bayesnoise._classes.trees.kernels.squares import atoms_of, fill_square
from bayesnoise._classes.trees.vectors import (
    LANES,
    gather,
    load,
    part,
    pointers,
    shift,
    smaller,
    store,
)


@kernel(_nrt=False)
def add_votes(
    arrays: Any, n_pairs: int, first_questions: int, in_turn: Any, side_by_side: Any
) -> None:
    """Add to each row the leaves below a node of height 3, for some pairs of blocks.

    The arrays are these.

    - `out` receives the masses, as ``out[r, row, label]`` for weighting r. Side by side, the order
      is ``out[row, label, r]``.
    - `outsides` has each child's outside weights, for one weighting after another. They are zero
      above the child's `ceiling`.
    - ``stops[r, child, label]`` is the posterior mass of the trees in which that child is a leaf.
    """
    out, pairs, blocks, sums, outsides, ceiling, stops, square, node = pointers(arrays)
    starts = blocks.questions
    n_children = 2 * node.questions
    for index in range(n_pairs):
        first = pairs[2 * index]
        second = pairs[2 * index + 1]
        n_firsts = smaller(first_questions, starts[first + 1]) - starts[first]
        n_seconds = starts[second + 1] - starts[second]
        n_squares = n_firsts * n_seconds
        has_mass = first == 0  # The first block carries the `stops`.
        for slot in range(n_squares):
            i = slot // n_seconds
            j = slot % n_seconds
            a = starts[first] + i
            b = starts[second] + j
            filled = a <= b and fill_square(square, node, ceiling, a, b, False)
            has_mass |= filled
            for turn in range(4 * sums.batch):
                r = turn >> 2
                corner = turn & 3
                a_answer = corner >> 1
                b_answer = corner & 1
                number = (2 * j + b_answer) * 2 * n_firsts + 2 * i + a_answer
                if side_by_side is None:
                    line = shift(sums.corners, (r * 4 * n_squares + number) * sums.line)
                else:
                    line = shift(sums.corners, number * sums.line + r)

                if filled:
                    # The outside weights are needed only where the corner has a stump.
                    wanted = atoms_of(square, node, corner)
                    low = square.low[corner]
                    outside = Band(sums.outside, low, square.sizes[corner] - low)
                    clear(outside.values, outside.low, outside.high)
                    for order in range(1 if a == b else 2):
                        if order == 0:
                            parent = 2 * a + a_answer
                            prior = node.ask[b]
                            sibling = corner ^ 1
                        else:
                            parent = 2 * b + b_answer
                            prior = node.ask[a]
                            sibling = corner ^ 2
                        source = band_of(outsides, r * n_children + parent)
                        atoms = atoms_of(square, node, sibling)
                        correlate(outside, source, atoms, prior, wanted, False)
                    if in_turn is not None:
                        _weigh_stumps(line, sums.outside, square, node, corner)
                    if side_by_side is not None:
                        _weigh_side_by_side(line, sums.outside, square, node, corner)
                elif side_by_side is None or r == 0:
                    clear(line, 0, sums.line - 1)

                # With question 0 first, corners 0 and 1 have the rows of b's children. A child that
                # is a leaf predicts there as stump 0 does, or as its negation.
                if a == 0 and a_answer == 0:
                    stop = shift(stops, 2 * (r * n_children + 2 * b + b_answer))
                    line[sums.line >> 1] += stop[0]
                    line[0] += stop[1]
        if has_mass:
            pair = BlockPair(first, second, n_firsts, n_seconds)
            add_to_rows(out, sums, blocks, pair, in_turn, side_by_side)


@part
def _weigh_stumps(line: Any, outside: Any, square: Any, node: Any, corner: int) -> None:
    """Write the posterior mass of each stump, and of each negation, at a corner."""
    from_the_end = shift(outside, square.sizes[corner])
    for c in range(0, node.width, LANES):
        errors = shift(square.errors, corner * node.width + c)
        prior = load(node.stumps, c)
        stumps = prior * gather(outside, errors, 1)
        negations = prior * gather(from_the_end, errors, -1)
        store(line, c, stumps)
        store(line, node.width + c, negations)


@part
def _weigh_side_by_side(line: Any, outside: Any, square: Any, node: Any, corner: int) -> None:
    """Do as `_weigh_stumps` does, but write only one lane in `BATCH`."""
    errors = shift(square.errors, corner * node.width)
    size = square.sizes[corner]
    for c in range(node.width):
        k = errors[c]
        prior = node.stumps[c]
        line[BATCH * c] = prior * outside[k]
        line[BATCH * (node.width + c)] = prior * outside[size - k]
