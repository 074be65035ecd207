"""The evidence of all trees, from the leaves up: the inside pass.

A node is the set of rows that its path lets through. With U the sum of u over them, its evidence is

    V = leaf * (1 + exp(U)) + sum over c of ask[c] * V_yes(c) * V_no(c).

V would overflow, so a node keeps the best score of any subtree, exactly, and V / exp(best). That
lies between the prior of the best subtree and 1.

Most of the work is in the last level, whose nodes need U on each side of each question. A path's
corners share their sums, and only the rows that answer yes to the whole path are visited.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.trees import cost, schedule
from bayesnoise._classes.trees.summed import kernels
from bayesnoise._classes.trees.summed.kernels import Answers, Bottom, Nodes
from bayesnoise._classes.trees.summed.paths import Paths
from bayesnoise._classes.trees.weights import Weights

R = TypeVar("R")

_TITLE = "Summing over trees"
# In the units of `cost`: a piece should be worth a thread's start, and short enough for Ctrl-C.
_SMALLEST_PIECE, _LARGEST_PIECE, _ENOUGH_PIECES = 3e7, 2e9, 32
# The weights of this many options fit in a core's cache.
_BATCH_OPTIONS = 2**16


def pack(answers: Bools) -> Answers:
    """Lay out answers of shape (questions, rows) for the kernels."""
    masks = np.ascontiguousarray(_words(answers.T, cost.BLOCK).T)
    return Answers(_words(answers, 64), masks)


def _words(bits: Bools, size: int) -> NDArray[Any]:
    """Pack each line into words of `size` bits, with the first entry in the lowest bit."""
    packed = np.zeros((len(bits), -(-bits.shape[1] // size) * size // 8), np.uint8)
    packed[:, : -(-bits.shape[1] // 8)] = np.packbits(bits, axis=1, bitorder="little")
    return packed.view(f"<u{size // 8}")


def in_pieces(
    work: Callable[[slice], R], length: int, cost_of_each: float, title: str, least: float = 0
) -> Iterator[R]:
    """Yield `work` on slices of range(length), in order. The slices ignore the thread count."""
    total = length * cost_of_each
    size = max(least, _SMALLEST_PIECE, min(total / _ENOUGH_PIECES, _LARGEST_PIECE))
    pieces = [slice(*span) for span in schedule.spans(length, int(total / size))]
    return schedule.in_order(work, pieces, title if len(pieces) > 1 else None)


def batches(piece: slice, options_of_each: int) -> Iterator[slice]:
    """Cut a piece into slices whose weights stay in the cache."""
    step = max(1, _BATCH_OPTIONS // options_of_each)
    for start in range(piece.start, piece.stop, step):
        yield slice(start, min(start + step, piece.stop))


class Inside:
    """The evidence of every node. `levels` has the nodes of each path length, from the root."""

    def __init__(self, paths: Paths, answers: Answers, weights: Weights, u: Floats) -> None:
        self.paths, self.weights, self.last = paths, weights, weights.depth - 1
        width = cost.padded(len(weights.ask))
        factors = np.zeros((2, width))
        factors[:, : len(weights.stumps)] = weights.stumps
        shorter = np.empty((paths.offsets[self.last], len(u), width))
        self.bottom = Bottom(
            paths.of_length[-1], paths.terms, paths.offsets, answers, u, shorter, factors.ravel()
        )
        self.levels = [self._empty(len(each) << i) for i, each in enumerate(paths.of_length)]
        for length, each in enumerate(paths.of_length[:-1]):
            self._run(self._sum_rows, length, len(each), self.path_cost(length, answers.n_rows))
        self._run(self._fill_last, self.last, len(self.bottom.paths), self.stumps_cost)
        for length in reversed(range(self.last)):
            self._run(self._fill_upper, length, len(self.levels[length].mass), self.splits_cost)

    def path_cost(self, length: int, n_rows: int) -> float:
        """Return the cost of visiting the rows of one path."""
        return cost.path_cost(length, len(self.weights.ask), n_rows)

    @property
    def stumps_cost(self) -> float:
        """The cost of all the corners of one path of the last level."""
        return cost.stumps_cost(self.last, len(self.weights.ask), self.bottom.answers.n_rows)

    @property
    def splits_cost(self) -> float:
        """The cost of one node above the last level."""
        return cost.split_options_cost(len(self.weights.ask))

    def weigh_splits(self, length: int, nodes: Ints) -> tuple[Nodes, Floats, Ints, Ints]:
        """Return these upper nodes, their options' weights, and their yes and no children."""
        yes, no = self.paths.children(length, nodes)
        options = yes.shape[1] + 2
        found, weights = self._empty(len(nodes)), np.empty((len(nodes), cost.padded(options)))
        leaf = self.weights.leaves[self.weights.depth - length]
        kernels.weigh_splits(
            yes, no, self.levels[length + 1], self.weights.ask, leaf, found, weights
        )
        return found, weights[:, :options], yes, no

    def weigh_stumps(self, numbers: Ints) -> tuple[Nodes, Floats]:
        """Return the nodes at all the corners of these last paths, and their stumps' weights."""
        found = self._empty(len(numbers) << self.last)
        weights = np.empty((len(found.mass), len(self.bottom.factors)))
        kernels.weigh_stumps(numbers, self.bottom, found, weights)
        return found, weights

    def _run(
        self, fill: Callable[[int, slice], None], length: int, count: int, cost_of_each: float
    ) -> None:
        list(in_pieces(partial(fill, length), count, cost_of_each, _TITLE))

    def _sum_rows(self, length: int, piece: slice) -> None:
        sums = self.bottom.shorter[self.paths.offsets[length] :][piece]
        paths = self.paths.of_length[length][piece]
        kernels.yes_sums(paths, self.bottom.answers, self.bottom.u, sums)

    def _fill_last(self, length: int, piece: slice) -> None:
        nodes = slice(piece.start << length, piece.stop << length)
        out = Nodes(*(values[nodes] for values in self.levels[length]))
        unused = np.empty((1, len(self.bottom.factors)))
        kernels.weigh_stumps(np.arange(piece.start, piece.stop), self.bottom, out, unused)

    def _fill_upper(self, length: int, piece: slice) -> None:
        for batch in batches(piece, len(self.weights.ask)):
            found = self.weigh_splits(length, np.arange(batch.start, batch.stop))[0]
            for stored, values in zip(self.levels[length], found, strict=True):
                stored[batch] = values

    def _empty(self, nodes: int) -> Nodes:
        shape = nodes, len(self.bottom.u)
        return Nodes(np.empty(nodes), np.empty(shape), np.empty(shape))
