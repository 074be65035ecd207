"""The compiled loops: sums over a node's rows, and the weights of its options.

An *option* is what a node does next. It has a score, in the parts of `RowScores`, and a factor, and
its weight is ``factor * exp(score - best)`` for the node's best score. The options of a node with
one level below it are the stumps: first those that give the second label for yes, then for no.

Arrays over questions are padded with zeros to a whole number of blocks.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.jit import kernel
from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.trees.cost import BLOCK
from bayesnoise._classes.trees.kernels.lanes import popcount
from bayesnoise._classes.trees.summed.vectors import (
    add_block,
    exp_pairs,
    exp_terms,
    largest,
    sum_block,
)

# For loops that allocate nothing: counting references to arrays would take much of their time.
_inner = kernel(_nrt=False)
# Past this many nats, the worse of a stump and its negation is negligible beside the best stump.
_WIDEST_SPREAD = 300.0


class Answers(NamedTuple):
    """Who answers yes: as a bit set for each question, and as a mask for each block and row."""

    words: NDArray[np.uint64]
    masks: NDArray[np.uint32]

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self.masks.shape[1]


class Nodes(NamedTuple):
    """The evidence of each node is ``mass * exp(best)``, and `total` is its rows' sum of u."""

    mass: Floats
    best: Floats
    total: Floats


class Bottom(NamedTuple):
    """What the nodes of the last level are computed from.

    `shorter` holds the `yes_sums` of all the shorter paths, which `terms` and `offsets` locate.
    """

    paths: Ints
    terms: Ints
    offsets: Ints
    answers: Answers
    u: Floats
    shorter: Floats
    factors: Floats


@_inner
def _find_gaps(scores: Floats, best: Floats, gaps: Floats) -> None:
    """Find the best of the scores (parts by options), and write each score less the best."""
    parts, options = scores.shape
    if parts == 1:
        top = best[0] = largest(scores, options)
        for j in range(options):
            gaps[j] = scores[0, j] - top
        return
    better = 0
    # Rounding can hide the best option. Each pass settles one more part of its score.
    while True:
        for j in range(options):
            gaps[j] = 0.0
        for k in range(parts):
            reference = best[k] = scores[k, better]
            for j in range(options):
                gaps[j] += scores[k, j] - reference
        top = largest(gaps, options)
        if top < 1e-3:
            return
        better = 0
        while gaps[better] < top:
            better += 1


@_inner
def _weigh_pairs(
    sums: Floats, factors: Floats, signs: Floats, sizes: Floats, best: Floats, weights: Floats
) -> float:
    """Write the weights of a node's stumps and return their sum. `signs` and `sizes` are scratch.

    The scores of a stump and its negation lie equally far on each side of half the node's total,
    so only the better one has to be compared with the rest.
    """
    parts, width = sums.shape
    for c in range(width):
        signs[c] = 0.0
    for k in range(parts):
        half = sums[k, 0] / 2
        for c in range(width):
            signs[c] += sums[k, c] - half
    for k in range(parts):
        half = sums[k, 0] / 2
        for c in range(width):
            offset = sums[k, c] - half
            sizes[k, c] = offset if signs[c] > 0 else -offset
    _find_gaps(sizes, best, weights)
    spread = 0.0
    for k in range(parts):
        spread += best[k]
        best[k] += sums[k, 0] / 2
    product = math.exp(-2 * spread) if spread < _WIDEST_SPREAD else 0.0
    return exp_pairs(weights, signs, product, factors, width)


@kernel()
def weigh_splits(
    yes: Ints, no: Ints, below: Nodes, ask: Floats, leaf: float, out: Nodes, weights: Floats
) -> None:
    """Weigh the options of nodes with these children: the two leaves, then each question."""
    parts, questions = below.best.shape[1], yes.shape[1]
    scores, factors = np.zeros((parts, weights.shape[1])), np.zeros(weights.shape[1])
    factors[0] = factors[1] = leaf
    for i in range(len(yes)):
        for c in range(questions):
            factors[c + 2] = ask[c + 1] * below.mass[yes[i, c]] * below.mass[no[i, c]]
        for k in range(parts):
            scores[k, 1] = out.total[i, k] = below.total[yes[i, 0], k] + below.total[no[i, 0], k]
            for c in range(questions):
                scores[k, c + 2] = below.best[yes[i, c], k] + below.best[no[i, c], k]
        _find_gaps(scores, out.best[i], weights[i])
        out.mass[i] = exp_terms(weights[i], factors, len(factors))


@_inner
def _list_rows(path: Ints, answers: Answers, rows: Ints) -> int:
    """Write the rows that answer yes to all of a path's questions, and return their number."""
    count = 0
    for w in range(answers.words.shape[1]):
        word = answers.words[0, w]
        for i in range(len(path)):
            word &= answers.words[path[i], w]
        while word:
            rest = word & (word - np.uint64(1))
            rows[count] = 64 * w + popcount((word ^ rest) - np.uint64(1))
            count, word = count + 1, rest
    return count


@_inner
def _sum_rows(path: Ints, answers: Answers, u: Floats, rows: Ints, sums: Floats) -> None:
    count = _list_rows(path, answers, rows)
    for k in range(len(u)):
        for block in range(len(answers.masks)):
            sum_block(rows, count, answers.masks[block], u[k], sums[k, block * BLOCK :])


@kernel()
def yes_sums(paths: Ints, answers: Answers, u: Floats, sums: Floats) -> None:
    """For each path and question, sum u over the rows that answer yes to it and to the path."""
    rows = np.empty(u.shape[1], np.int64)
    for i in range(len(paths)):
        _sum_rows(paths[i], answers, u, rows, sums[i])


@kernel()
def add_votes(paths: Ints, answers: Answers, gains: Floats, votes: Floats) -> None:
    """Give each path's gain for each question to the rows that answer yes to both.

    This is the transpose of `yes_sums`. A row's vote is the sum of its line of `votes`.
    """
    rows = np.empty(len(votes), np.int64)
    for i in range(len(paths)):
        count = _list_rows(paths[i], answers, rows)
        for block in range(len(answers.masks)):
            add_block(rows, count, answers.masks[block], gains[i, block * BLOCK :], votes)


@_inner
def _subpath(path: Ints, kept: int, terms: Ints, offsets: Ints) -> int:
    """Return the place among all paths of the one with just the questions at the bits `kept`."""
    number = length = 0
    for i in range(len(path)):
        if kept >> i & 1:
            number += terms[length, path[i]]
            length += 1
    return offsets[length] + number


@_inner
def _corner_sums(path: Ints, bottom: Bottom, rows: Ints, sums: Floats) -> None:
    """Sum u over each corner's rows that answer yes to each question.

    Only the corner of all yeses is read from the rows. The others follow from shorter paths by
    inclusion and exclusion: no to a question is either answer, less yes.
    """
    corners, parts, width = sums.shape
    _sum_rows(path, bottom.answers, bottom.u, rows, sums[corners - 1])
    for corner in range(corners - 1):
        shorter = _subpath(path, corner, bottom.terms, bottom.offsets)
        for k in range(parts):
            for c in range(width):
                sums[corner, k, c] = bottom.shorter[shorter, k, c]
    for i in range(len(path)):
        for corner in range(corners):
            if not corner >> i & 1:
                for k in range(parts):
                    no, yes = sums[corner, k], sums[corner | 1 << i, k]
                    for c in range(width):
                        no[c] -= yes[c]


@kernel()
def weigh_stumps(numbers: Ints, bottom: Bottom, out: Nodes, weights: Floats) -> None:
    """Weigh the stumps at every corner of these paths. `weights` may have one line for all."""
    corners, parts, width = 1 << bottom.paths.shape[1], len(bottom.u), len(bottom.factors) // 2
    rows = np.empty(bottom.u.shape[1], np.int64)
    sums = np.empty((corners, parts, width))
    signs, sizes = np.empty(width), np.empty((parts, width))
    for i in range(len(numbers)):
        _corner_sums(bottom.paths[numbers[i]], bottom, rows, sums)
        for corner in range(corners):
            node = i * corners + corner
            line, best = weights[min(node, len(weights) - 1)], out.best[node]
            for k in range(parts):
                out.total[node, k] = sums[corner, k, 0]
            out.mass[node] = _weigh_pairs(sums[corner], bottom.factors, signs, sizes, best, line)


@kernel(fastmath={"reassoc"})
def stump_gains(
    numbers: Ints,
    bottom: Bottom,
    weights: Floats,
    scale: Floats,
    settled: Floats,
    own: Floats,
    shorter: Floats,
) -> None:
    """Turn the stumps' weights, times each node's `scale`, into the gains of `add_votes`.

    `settled` is each node's vote from leaves above it. The gains of each path go to `own`, and
    those of its subpaths are added to `shorter`. This is the transpose of `_corner_sums`.
    """
    corners, width = 1 << bottom.paths.shape[1], own.shape[1]
    gains = np.empty((corners, width))
    for i in range(len(numbers)):
        path = bottom.paths[numbers[i]]
        for corner in range(corners):
            node = i * corners + corner
            for_yes, for_no, factor = weights[node, :width], weights[node, width:], scale[node]
            if_all_no = 0.0
            for c in range(width):
                gains[corner, c] = factor * (for_yes[c] - for_no[c])
                if_all_no += for_no[c]
            gains[corner, 0] += factor * if_all_no + settled[node]
        for j in range(len(path)):
            for corner in range(corners):
                if not corner >> j & 1:
                    no, yes = gains[corner], gains[corner | 1 << j]
                    for c in range(width):
                        yes[c] -= no[c]
        for c in range(width):
            own[i, c] = gains[corners - 1, c]
        for corner in range(corners - 1):
            place = _subpath(path, corner, bottom.terms, bottom.offsets)
            for c in range(width):
                shorter[place, c] += gains[corner, c]
