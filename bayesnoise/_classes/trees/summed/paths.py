"""Numbering the nodes of all trees.

The order of a path's answers does not change its rows. So a *path* is a sorted list of questions,
which may repeat, and a *corner* gives each an answer: bit i is 1 for yes to the path's i-th
question. The paths of one length are numbered in colexicographic order, and the node at corner a of
path p has the number ``p * 2**length + a``. Questions count from 1, since 0 is always answered yes.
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
        for i in range(depth - 1):
            # The paths that end in a question extend those that have no later one.
            sizes = [math.comb(q + i, i) for q in range(questions)]
            last = np.repeat(np.arange(1, questions + 1, dtype=np.int32), sizes)
            shorter = self.of_length[i][np.arange(len(last)) - self.terms[i, last]]
            self.of_length.append(np.column_stack([shorter, last]))
        self.offsets = np.cumsum([0, *map(len, self.of_length)])
        self._extended = [self._extend(paths) for paths in self.of_length[:-1]]

    def children(self, length: int, nodes: Ints) -> tuple[Ints, Ints]:
        """Return the yes and the no child of these nodes, with a column for each question."""
        paths, corners = nodes >> length, nodes[:, None] % 2**length
        first_child, new_bit = (table[paths] for table in self._extended[length])
        # The answers to later questions move up by one bit, to make room for the new answer.
        no = first_child + corners + (corners & -new_bit)
        return no + new_bit, no

    def _extend(self, paths: Ints) -> tuple[Ints, Ints]:
        """Add each question to each path. Return the first node, and the new answer's bit."""
        questions = np.arange(1, self.terms.shape[1])
        number, position = np.zeros((2, len(paths), len(questions)), np.int64)
        for i, old in enumerate(paths.T[:, :, None]):
            stays = old <= questions
            number += np.where(stays, self.terms[i, old], self.terms[i + 1, old])
            position += stays
        number += self.terms[position, questions]
        return number << (paths.shape[1] + 1), 1 << position
