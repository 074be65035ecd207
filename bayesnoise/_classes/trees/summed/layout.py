"""The arrays that the kernels of the summed-out trees take.

Question 0 is answered yes by every row. Arrays over questions are padded with zeros to `width`,
a whole number of blocks. Sums of log-likelihoods come in the *parts* of `RowScores`, of which
there is one unless some log-likelihoods are huge.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.trees.vectors import pack_bits


class Answers(NamedTuple):
    """Who answers yes, in two forms.

    Attributes
    ----------
    words : ndarray of shape (questions, words)
        For each question, a bit for each row.
    masks : ndarray of shape (blocks, rows)
        For each block and row, a bit for each of the block's questions.
    """

    words: NDArray[np.uint64]
    masks: NDArray[np.uint32]

    @classmethod
    def pack(cls, answers: Bools) -> Answers:
        """Pack answers of shape (questions, rows)."""
        masks = pack_bits(answers.T, np.uint32)
        return cls(pack_bits(answers, np.uint64), np.ascontiguousarray(masks.T))

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self.masks.shape[1]


class Nodes(NamedTuple):
    """Some nodes, each with the evidence ``mass * exp(best)``.

    Attributes
    ----------
    mass : ndarray of shape (nodes,)
        The evidence, relative to the best subtree's likelihood.
    best : ndarray of shape (nodes, parts)
        The best score of any subtree.
    total : ndarray of shape (nodes, parts)
        U, the sum of u over the node's rows.
    """

    mass: Floats
    best: Floats
    total: Floats

    @classmethod
    def empty(cls, nodes: int, parts: int) -> Nodes:
        """Allocate for this many nodes."""
        return cls(np.empty(nodes), np.empty((nodes, parts)), np.empty((nodes, parts)))

    def view(self, nodes: slice) -> Nodes:
        """Return some of the nodes, without copying them."""
        return Nodes(self.mass[nodes], self.best[nodes], self.total[nodes])


class Bottom(NamedTuple):
    """What the nodes of the last level are computed from.

    Attributes
    ----------
    paths : ndarray of shape (paths, depth - 1)
        The questions of each path to that level.
    terms, offsets : ndarray
        The tables of `Paths` that give a shorter path its place in `shorter`.
    answers : Answers
        The training rows' answers.
    u : ndarray of shape (parts, rows)
        What each row adds to the score if it gets the second label.
    shorter : ndarray of shape (shorter paths, parts, width)
        The `yes_sums` of all the shorter paths.
    factors : ndarray of shape (2 * width,)
        The prior of each stump, and then of each negation.
    """

    paths: Ints
    terms: Ints
    offsets: Ints
    answers: Answers
    u: Floats
    shorter: Floats
    factors: Floats
