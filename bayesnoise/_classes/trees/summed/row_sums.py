"""Sums over rows for the inside pass, and their transposes for the vote.

The last level needs, for every node and question c, the sum of u over the node's rows that answer
yes to c. Only the corner of all yeses is read from the rows:

    yes_sum[path, c] = sum of u[i] over the rows i that answer yes to the whole path and to c.

The other corners follow by inclusion and exclusion, since "no" is "either answer" less "yes", and
either answer to a question is the path without that question.

All of this is linear in u, and a row's vote is the derivative of the log evidence in its u. So the
vote runs the same steps transposed, from the *gain*, or derivative, of each sum.
"""

from typing import Any

import numpy as np

from bayesnoise._base.jit import kernel
from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.trees.cost import BLOCK
from bayesnoise._classes.trees.summed.layout import Answers, Bottom
from bayesnoise._classes.trees.vectors import (
    HALF,
    LANES,
    add_halves,
    indicators,
    load,
    part,
    pointers,
    popcount,
    repeat,
    store,
)


@part
def _list_rows(path: Ints, answers: Answers, rows: Ints) -> int:
    """Write the rows that answer yes to all of a path's questions, and return their number."""
    one = np.uint64(1)
    count = 0
    for w in range(answers.words.shape[1]):
        word = answers.words[0, w]
        for i in range(len(path)):
            word &= answers.words[path[i], w]
        while word:
            rest = word & (word - one)
            lowest_bit = word ^ rest
            rows[count] = 64 * w + popcount(lowest_bit - one)
            count += 1
            word = rest
    return count


@part
def _sum_block(arrays: Any, count: int) -> None:
    """Sum u over those of the listed rows that answer yes, for each question of one block."""
    rows, masks, u, sums = pointers(arrays)
    lower = repeat(0.0)  # A block is two strips.
    upper = repeat(0.0)
    for i in range(count):
        row = rows[i]
        value = repeat(u[row])
        lower += value * indicators(masks[row])
        upper += value * indicators(masks[row] >> LANES)
    store(sums, 0, lower)
    store(sums, LANES, upper)


@part
def _add_block(arrays: Any, count: int) -> None:
    """Add to each listed row the gains of the questions of one block to which it answers yes."""
    rows, masks, gains, votes = pointers(arrays)
    lower = load(gains, 0)
    upper = load(gains, LANES)
    for i in range(count):
        row = rows[i]
        gained = lower * indicators(masks[row]) + upper * indicators(masks[row] >> LANES)
        add_halves(votes, HALF * row, gained)


@part
def _sum_rows(path: Ints, answers: Answers, u: Floats, rows: Ints, sums: Floats) -> None:
    """Write one path's yes sums, with shape (parts, width). `rows` is room."""
    count = _list_rows(path, answers, rows)
    for k in range(len(u)):
        for block in range(len(answers.masks)):
            _sum_block((rows, answers.masks[block], u[k], sums[k, block * BLOCK :]), count)


@kernel()
def yes_sums(paths: Ints, answers: Answers, u: Floats, sums: Floats) -> None:
    """For each path and question, sum u over the rows that answer yes to both."""
    rows = np.empty(u.shape[1], np.int64)
    for i in range(len(paths)):
        _sum_rows(paths[i], answers, u, rows, sums[i])


@kernel()
def add_votes(paths: Ints, answers: Answers, gains: Floats, votes: Floats) -> None:
    """Give each path's gain for each question to the rows that answer yes to both.

    This is the transpose of `yes_sums`. A row's vote is the sum of its `HALF` entries of `votes`,
    which are added up only at the end.
    """
    rows = np.empty(len(votes), np.int64)
    for i in range(len(paths)):
        count = _list_rows(paths[i], answers, rows)
        for block in range(len(answers.masks)):
            _add_block((rows, answers.masks[block], gains[i, block * BLOCK :], votes), count)


@part
def _subpath(path: Ints, kept: int, terms: Ints, offsets: Ints) -> int:
    """Return the place among all paths of the one with just the questions at the bits `kept`."""
    number = 0
    length = 0
    for i in range(len(path)):
        if kept >> i & 1:
            number += terms[length, path[i]]
            length += 1
    return offsets[length] + number


@part
def corner_sums(path: Ints, bottom: Bottom, rows: Ints, sums: Floats) -> None:
    """Sum u over each corner's rows that answer yes to each question. `rows` is room."""
    corners, parts, width = sums.shape
    all_yes = corners - 1
    _sum_rows(path, bottom.answers, bottom.u, rows, sums[all_yes])
    # To begin with, a corner's zero bits stand for either answer.
    for corner in range(all_yes):
        shorter = _subpath(path, corner, bottom.terms, bottom.offsets)
        for k in range(parts):
            for c in range(width):
                sums[corner, k, c] = bottom.shorter[shorter, k, c]
    # One question at a time, taking away the yes turns either answer into no.
    for i in range(len(path)):
        bit = 1 << i
        for corner in range(corners):
            if not corner & bit:
                for k in range(parts):
                    no = sums[corner, k]
                    yes = sums[corner | bit, k]
                    for c in range(width):
                        no[c] -= yes[c]


@kernel(fastmath={"reassoc"})  # So that the sum over the negations is vectorised.
def stump_gains(
    numbers: Ints,
    bottom: Bottom,
    weights: Floats,
    scale: Floats,
    settled: Floats,
    own: Floats,
    shorter: Floats,
) -> None:
    """Turn the stumps' weights at the corners of these paths into the gains of `add_votes`.

    A weight times its node's `scale` is a posterior probability, and `settled` is each node's vote
    from leaves above it. The gains of each path go to `own`, and those of its subpaths are added
    to `shorter`. This is the transpose of `corner_sums`.
    """
    corners = 1 << bottom.paths.shape[1]
    all_yes = corners - 1
    width = own.shape[1]
    gains = np.empty((corners, width))
    for i in range(len(numbers)):
        path = bottom.paths[numbers[i]]
        # A row that answers no throughout gets the second label from every negation. Each yes
        # exchanges a negation for its stump, and question 0 carries what all rows get.
        for corner in range(corners):
            node = i * corners + corner
            stumps = weights[node, :width]
            negations = weights[node, width:]
            factor = scale[node]
            if_all_no = 0.0
            for c in range(width):
                gains[corner, c] = factor * (stumps[c] - negations[c])
                if_all_no += negations[c]
            gains[corner, 0] += factor * if_all_no + settled[node]

        for j in range(len(path)):
            bit = 1 << j
            for corner in range(corners):
                if not corner & bit:
                    no = gains[corner]
                    yes = gains[corner | bit]
                    for c in range(width):
                        yes[c] -= no[c]

        for c in range(width):
            own[i, c] = gains[all_yes, c]
        for corner in range(all_yes):
            place = _subpath(path, corner, bottom.terms, bottom.offsets)
            for c in range(width):
                shorter[place, c] += gains[corner, c]
