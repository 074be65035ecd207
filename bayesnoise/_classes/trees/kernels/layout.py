"""How rows, priors and spectra are laid out for the kernels.

The kernels share these conventions.

- Questions count from 1. Question 0 is answered yes by every row.
- The *children* of a node under question c are numbered 2 c for yes and 2 c + 1 for no. So child 0
  is the node itself, and ``child ^ 1`` is a child's sibling.
- *Stump c* gives the second label to the rows that answer yes to question c, and the first label
  to the others. Its *negation* does the opposite. Stump 0 and its negation are the two constants.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.trees.vectors import LANES, pack_bits, padded

# A set of rows, with one bit for each.
Words = NDArray[np.uint64]


class Rows(NamedTuple):
    """The training rows, as sets.

    Attributes
    ----------
    yes : ndarray of shape (questions, words)
        The rows that answer yes to each question.
    wrong : ndarray of shape (words, questions)
        The rows on which each stump errs.
    """

    yes: Words
    wrong: Words

    @classmethod
    def pack(cls, answers: Bools, labels: Bools) -> Rows:
        """Pack answers of shape (questions, rows), and labels that are True for the second."""
        yes = pack_bits(answers, np.uint64)
        second = pack_bits(labels[None], np.uint64)
        return cls(yes, (yes ^ second).T)

    def wrong_by_strip(self) -> Words:
        """Return `wrong` with shape (strips, words, LANES). The last stump fills the last strip."""
        questions = len(self.yes)
        stumps = np.minimum(np.arange(padded(questions)), questions - 1)
        by_word = self.wrong[:, stumps.reshape(-1, LANES)]
        return by_word.transpose(1, 0, 2).copy()


class Counts(NamedTuple):
    """One node, with all that the kernels need to know of the rows and the prior.

    Attributes
    ----------
    rows : ndarray of shape (words,)
        The rows that reach the node.
    sizes : ndarray of shape (children,)
        The number of rows of each child.
    errors : ndarray of shape (children, width)
        The errors of each stump on each child's rows.
    yes, wrong : ndarray
        `Rows.yes` and `Rows.wrong_by_strip`, for all the training rows.
    ask, stumps : ndarray
        The prior, as in `Weights`. `stumps` is padded with zeros to `width`.
    words, questions, width : int
        The lengths, which a pointer does not carry. `width` is `questions` in whole strips.
    """

    rows: Words
    sizes: Ints
    errors: NDArray[np.int32]
    yes: Words
    wrong: Words
    ask: Floats
    stumps: Floats
    words: int
    questions: int
    width: int

    def leaf_errors(self) -> Ints:
        """Return the errors of each child, if it is a leaf with the first or the second label."""
        all_second = self.errors[:, 0]
        return np.column_stack([self.sizes - all_second, all_second])


class Bands(NamedTuple):
    """Several arrays over error counts, each of which is zero outside a range, its *band*.

    They lie end to end in `values`, with a strip of zeros on both sides of each. Each has a row
    (origin, low, high) of `bounds`, and its entry k is ``values[origin + k]`` for k in low..high.
    """

    values: Floats
    bounds: Ints

    @classmethod
    def zeros(cls, low: Ints, high: Ints) -> Bands:
        """Allocate an array for each range low..high."""
        lengths = np.maximum(high - low + 1, 0) + 2 * LANES
        ends = np.cumsum(lengths)
        first_entries = ends - lengths + LANES
        bounds = np.column_stack([first_entries - low, low, high])
        return cls(np.zeros(ends[-1]), bounds)

    @classmethod
    def up_to(cls, sizes: Ints) -> Bands:
        """Allocate a spectrum for each node with one of these numbers of rows."""
        return cls.zeros(np.zeros_like(sizes), sizes)

    @property
    def origin(self) -> Ints:
        """The place in `values` that count 0 of each array has, or would have."""
        return self.bounds[:, 0]

    @property
    def low(self) -> Ints:
        """The first count of each array."""
        return self.bounds[:, 1]

    @property
    def high(self) -> Ints:
        """The last count of each array, which is below the first if it is empty."""
        return self.bounds[:, 2]

    def entries(self, index: int) -> Floats:
        """Return a view of one array's entries, from low to high."""
        origin, low, high = self.bounds[index].tolist()
        end = max(low, high + 1)
        return self.values[origin + low : origin + end]

    def take(self, indices: Ints) -> Bands:
        """Return some of the arrays, without copying their values."""
        return Bands(self.values, self.bounds[indices])

    def moved_up(self, steps: Ints) -> Bands:
        """Return the arrays with what was at k now at k + step, without copying their values."""
        return Bands(self.values, self.bounds + np.outer(steps, [-1, 1, 1]))


class Band(NamedTuple):
    """Inside a kernel, one array over error counts: ``values[k]``, for k in low..high."""

    values: Any
    low: int
    high: int


class Atoms(NamedTuple):
    """Inside a kernel, a spectrum without its zeros: ``masses[i]`` at the sorted ``places[i]``."""

    places: Any
    masses: Any
    number: int


class Square(NamedTuple):
    """Room for the four nodes, or *corners*, into which two questions cut a node.

    Corner 2 i + j gives answer i to the first question and j to the second, with 0 for yes. Every
    array but `mask` has a row for each corner.

    Attributes
    ----------
    mask : ndarray
        The rows of corner 0.
    sizes : ndarray
        The number of rows.
    errors : ndarray
        The errors of each stump.
    folded : ndarray
        The errors of each stump or of its negation, whichever are fewer.
    low : ndarray
        The least of those.
    dense : ndarray
        The spectrum, with count k at position ``LANES + k`` of a row of length `dense_width`.
    n_atoms, places, masses : ndarray
        The spectrum again, as `Atoms`. They lie `n_atoms` on each side of the middle of the row.
    """

    mask: Words
    sizes: Ints
    errors: NDArray[np.int32]
    folded: NDArray[np.int32]
    low: Ints
    dense: Floats
    n_atoms: Ints
    places: Ints
    masses: Floats
    dense_width: int

    @classmethod
    def empty(cls, node: Counts) -> Square:
        """Allocate for the squares of a node."""
        # One strip of margin lies before the counts, and clearing may run two strips past them.
        dense_width = int(node.sizes[0]) + 1 + 3 * LANES
        return cls(
            mask=np.empty_like(node.rows),
            sizes=np.empty(4, np.int64),
            errors=np.empty((4, node.width), np.int32),
            folded=np.empty((4, node.width), np.int32),
            low=np.empty(4, np.int64),
            dense=np.empty((4, dense_width)),
            n_atoms=np.zeros(4, np.int64),
            places=np.empty((4, 2 * node.width), np.int64),
            masses=np.empty((4, 2 * node.width)),
            dense_width=dense_width,
        )
