"""The evidence of all trees, from the leaves up: the inside pass.

A noise model gives row i the log-likelihoods loglik[i, 0] and loglik[i, 1] under the two clean
labels. With u[i] = loglik[i, 1] - loglik[i, 0], the *score* of a tree h is the sum of u over the
rows to which it gives the second label, and the evidence is

    Z = exp(sum of loglik[i, 0]) * sum over h of pi(h) * exp(score of h).

A node is the set of rows that its path lets through, and U is the sum of u over them. Under the
prior a node's two subtrees are independent, and their scores add. So the sum V over a node's
subtrees is

    V = leaf * (1 + exp(U)) + sum over c of ask[c] * V_yes(c) * V_no(c),

with the factors of `Weights`, and the root's V is the sum in Z.

V would overflow. So a node keeps the `best` score of any subtree, exactly, and its `mass`,
V / exp(best), which lies between the prior of the best subtree and 1.

Most of the work is in the last level, whose nodes need U on each side of each question. The pass
has three steps: sum u under each shorter path, weigh the stumps of each last node, and then weigh
the splits of each level above, up to the root.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.trees import cost, schedule
from bayesnoise._classes.trees.summed import options, row_sums
from bayesnoise._classes.trees.summed.layout import Answers, Bottom, Nodes
from bayesnoise._classes.trees.summed.paths import Paths
from bayesnoise._classes.trees.weights import Weights

R = TypeVar("R")

_TITLE = "Summing over trees"
# In multiply-adds: a piece should be worth a thread's start, and short enough for Ctrl-C.
_SMALLEST_PIECE = 3e7
_LARGEST_PIECE = 2e9
# Between those limits, this many pieces keep the threads evenly busy.
_ENOUGH_PIECES = 32
# The weights of this many options fit in a core's cache.
_BATCH_OPTIONS = 2**16


class Splits(NamedTuple):
    """Some upper nodes, the weights of their options, and their children under each question."""

    nodes: Nodes
    weights: Floats
    yes: Ints
    no: Ints


class Inside:
    """The evidence of every node.

    Attributes
    ----------
    last : int
        The length of the paths to the last level, whose nodes are stumps.
    levels : list of Nodes
        The nodes of each path length, from the root.
    """

    def __init__(self, paths: Paths, answers: Answers, weights: Weights, u: Floats) -> None:
        self.paths = paths
        self.weights = weights
        self.last = weights.depth - 1
        self.levels = [
            Nodes.empty(len(level) * 2**length, len(u))
            for length, level in enumerate(paths.of_length)
        ]
        width = cost.whole_blocks(len(weights.ask))
        factors = np.zeros((2, width))
        factors[:, : len(weights.stumps)] = weights.stumps
        self.bottom = Bottom(
            paths=paths.of_length[self.last],
            terms=paths.terms,
            offsets=paths.offsets,
            answers=answers,
            u=u,
            shorter=np.empty((paths.offsets[self.last], len(u), width)),
            factors=factors.ravel(),
        )

        for length in range(self.last):
            n_paths = len(paths.of_length[length])
            _run(partial(self._sum_rows, length), n_paths, self.path_cost(length, answers.n_rows))
        _run(self._fill_last, len(self.bottom.paths), self.stumps_cost)
        splits_cost = cost.split_options_cost(len(weights.ask))
        for length in reversed(range(self.last)):
            _run(partial(self._fill_upper, length), len(self.levels[length].mass), splits_cost)

    def path_cost(self, length: int, n_rows: int) -> float:
        """Return the cost of visiting the rows of one path."""
        return cost.path_cost(length, len(self.weights.ask), n_rows)

    @property
    def stumps_cost(self) -> float:
        """The cost of all the corners of one path of the last level."""
        return cost.stumps_cost(self.last, len(self.weights.ask), self.bottom.answers.n_rows)

    def weigh_splits(self, length: int, nodes: Ints) -> Splits:
        """Weigh the options of these upper nodes: the two leaves, and then each question."""
        yes, no = self.paths.children(length, nodes)
        n_options = 2 + yes.shape[1]
        found = Nodes.empty(len(nodes), len(self.bottom.u))
        weights = np.empty((len(nodes), cost.whole_blocks(n_options)))
        below = self.levels[length + 1]
        leaf = self.weights.leaves[self.weights.depth - length]
        options.weigh_splits(yes, no, below, self.weights.ask, leaf, found, weights)
        return Splits(found, weights[:, :n_options], yes, no)

    def weigh_stumps(self, numbers: Ints) -> Floats:
        """Return the weights of the stumps and negations at every corner of these last paths."""
        n_nodes = len(numbers) * 2**self.last
        found = Nodes.empty(n_nodes, len(self.bottom.u))
        weights = np.empty((n_nodes, len(self.bottom.factors)))
        options.weigh_stumps(numbers, self.bottom, found, weights)
        return weights

    def _sum_rows(self, length: int, piece: slice) -> None:
        paths = self.paths.of_length[length][piece]
        sums = self.bottom.shorter[self.paths.offsets[length] :][piece]
        row_sums.yes_sums(paths, self.bottom.answers, self.bottom.u, sums)

    def _fill_last(self, piece: slice) -> None:
        corners = 2**self.last
        nodes = self.levels[self.last].view(slice(piece.start * corners, piece.stop * corners))
        one_line = np.empty((1, len(self.bottom.factors)))
        options.weigh_stumps(np.arange(piece.start, piece.stop), self.bottom, nodes, one_line)

    def _fill_upper(self, length: int, piece: slice) -> None:
        for batch in batches(piece, len(self.weights.ask)):
            found = self.weigh_splits(length, np.arange(batch.start, batch.stop)).nodes
            for stored, values in zip(self.levels[length], found, strict=True):
                stored[batch] = values


def in_pieces(
    work: Callable[[slice], R], length: int, cost_of_each: float, title: str, least: float = 0
) -> Iterator[R]:
    """Yield `work` on slices of range(length), in order, each of which costs at `least` so much.

    The slices do not depend on the number of threads.
    """
    total = length * cost_of_each
    if total < _SMALLEST_PIECE:  # A sampler comes here several times a step.
        return iter([work(slice(0, length))])
    even_share = min(total / _ENOUGH_PIECES, _LARGEST_PIECE)
    piece_cost = max(least, _SMALLEST_PIECE, even_share)
    pieces = [slice(*span) for span in schedule.spans(length, int(total / piece_cost))]
    return schedule.in_order(work, pieces, title if len(pieces) > 1 else None)


def batches(piece: slice, options_of_each: int) -> Iterator[slice]:
    """Cut a piece into slices whose weights stay in the cache."""
    step = max(1, _BATCH_OPTIONS // options_of_each)
    for start in range(piece.start, piece.stop, step):
        yield slice(start, min(start + step, piece.stop))


def _run(fill: Callable[[slice], None], length: int, cost_of_each: float) -> None:
    list(in_pieces(fill, length, cost_of_each, _TITLE))
