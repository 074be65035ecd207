"""A number for every node of every tree.

The order of a path's answers does not change its rows. So a *path* is a sorted list of questions,
which may repeat, and a *corner* gives each of them an answer: its bit i is 1 for yes to the path's
question i. Questions count from 1, since every row answers yes to question 0.

The paths of one length are numbered in colexicographic order, that is, by their last question
first. In the combinatorial number system, the path q_0 <= q_1 <= ... then has the number

    p = sum over i of binomial(q_i - 1 + i, i + 1),

and the node at its corner a has the number ``p * 2**length + a``. With three questions, the paths
of length 2 are 11, 12, 22, 13, 23 and 33.
"""

import math

import numpy as np

from bayesnoise._base.types import Ints


class Paths:
    """All the paths that are shorter than `depth`.

    Attributes
    ----------
    of_length : list of ndarray
        For each length, the questions of each path.
    terms : ndarray
        A path's number is the sum of ``terms[i, q]`` over its questions q at the positions i.
    offsets : ndarray
        For each length, how many paths are shorter.
    """

    def __init__(self, questions: int, depth: int) -> None:
        self.terms = np.zeros((depth, questions + 1), np.int64)
        for i in range(depth - 1):
            self.terms[i, 1:] = [math.comb(q + i, i + 1) for q in range(questions)]

        self.of_length = [np.zeros((1, 0), np.int32)]
        for length in range(depth - 1):
            # The paths that end in a question extend those that have no later one.
            n_extended = [math.comb(q + length, length) for q in range(questions)]
            last = np.repeat(np.arange(1, questions + 1, dtype=np.int32), n_extended)
            numbers_without_last = np.arange(len(last)) - self.terms[length, last]
            earlier = self.of_length[length][numbers_without_last]
            self.of_length.append(np.column_stack([earlier, last]))

        self.offsets = np.cumsum([0, *map(len, self.of_length)])
        self._extended = [self._extend(paths) for paths in self.of_length[:-1]]

    def children(self, length: int, nodes: Ints) -> tuple[Ints, Ints]:
        """Return the yes and the no child of these nodes, with a column for each question."""
        paths = nodes >> length
        corners = nodes[:, None] % 2**length
        first_nodes, new_bits = self._extended[length]
        new_bit = new_bits[paths]
        # The answers to later questions move up by one bit, to make room for the new answer.
        later_answers = corners & -new_bit
        no = first_nodes[paths] + corners + later_answers
        return no + new_bit, no

    def _extend(self, paths: Ints) -> tuple[Ints, Ints]:
        """Add each question to each path. Return the first node, and the new answer's bit."""
        n_paths, length = paths.shape
        questions = np.arange(1, self.terms.shape[1])
        number = np.zeros((n_paths, len(questions)), np.int64)
        position = np.zeros_like(number)
        for i in range(length):
            old = paths[:, i, None]
            stays = old <= questions  # Or else the new question pushes it one place on.
            number += np.where(stays, self.terms[i, old], self.terms[i + 1, old])
            position += stays
        number += self.terms[position, questions]
        return number << (length + 1), 1 << position
