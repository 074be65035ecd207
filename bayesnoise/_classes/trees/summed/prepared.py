"""Trees under the protocol of `given`: rows prepared once, and a posterior for each noise model."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Bools, Floats, Ints, TableLike
from bayesnoise._classes.questions import Question
from bayesnoise._classes.trees.cuts import answer_all
from bayesnoise._classes.trees.summed import draws, outside
from bayesnoise._classes.trees.summed.inside import Inside
from bayesnoise._classes.trees.summed.layout import Answers
from bayesnoise._classes.trees.summed.paths import Paths
from bayesnoise._classes.trees.tree import build_trees
from bayesnoise._classes.trees.weights import Weights
from bayesnoise._core.conditional import Conditional, Prepared
from bayesnoise._core.scores import RowScores
from bayesnoise._core.tally import Hypothesis
from bayesnoise._inputs.table import Table


class PreparedTrees(Prepared):
    """All trees on some rows.

    The kernels visit only rows that answer yes. So they see a question *reversed* if most of the
    training rows answer yes to it, which the prior allows since it treats both sides alike.
    """

    rows: Table

    def __init__(
        self, rows: Table, classes: NDArray[Any], questions: Sequence[Question], weights: Weights
    ) -> None:
        self.rows = rows
        self.classes = classes
        self.questions = tuple(questions)
        self.weights = weights
        answers = answer_all(questions, rows)
        self.reversed = 2 * np.count_nonzero(answers, axis=1) > len(rows)
        self.reversed[0] = False
        self._answers = Answers.pack(answers ^ self.reversed[:, None])
        self._paths = Paths(len(questions), weights.depth)

    def read(self, X: TableLike) -> Table:
        """Read new rows as the training rows were read."""
        return self.rows.schema.read(X)

    def answers(self, X: TableLike) -> Answers:
        """Return the answers of some rows, as the kernels see them."""
        if X is self.rows:
            return self._answers
        answers = answer_all(self.questions, self.read(X))
        return Answers.pack(answers ^ self.reversed[:, None])

    def condition(self, loglik: Floats) -> TreeConditional:
        """Run the inside pass."""
        scores = RowScores.split(loglik)
        inside = Inside(self._paths, self._answers, self.weights, scores.u)
        root = inside.levels[0]
        best_log_likelihood = scores.log_likelihood(root.best[0])
        terms = (*best_log_likelihood, math.log(root.mass[0]))
        return TreeConditional(self, loglik, math.fsum(terms), terms, inside)

    def _identity(self) -> Iterator[Any]:
        yield from ("trees", self.weights.depth, self.weights.ask)
        for question in self.questions:
            yield from (question.field.key, question.field.categories)
            yield np.array([question.value, question.missing])
        for column in sorted({question.column for question in self.questions}):
            yield self.rows.columns[column]


@dataclass(frozen=True, eq=False, repr=False)
class TreeConditional(Conditional):
    """The posterior over all trees."""

    prepared: PreparedTrees
    _terms: tuple[float, ...]
    _inside: Inside

    def label_mass(self, X: TableLike) -> Floats:
        """Add up the probability of the leaves that each row reaches."""
        second = outside.vote(self._inside, self.prepared.answers(X))
        return np.column_stack([1 - second, second])

    def draw(self, n: int, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw trees."""
        prepared = self.prepared
        heaps = _unreversed(draws.draw(self._inside, n, rng), prepared.reversed)
        schema = prepared.rows.schema
        return build_trees(heaps, prepared.questions, prepared.weights, schema, prepared.classes)

    def draw_labels(self, n: int, rng: np.random.Generator) -> Bools:
        """Draw h(X) on the training rows, without building the trees."""
        words = self._inside.bottom.answers.words
        heaps = draws.draw(self._inside, n, rng).tolist()
        second = np.empty((n, words.shape[1]), words.dtype)
        for heap, out in zip(heaps, second, strict=True):
            out[:] = _second_label(heap, 0, words)
        bits = np.unpackbits(second.view(np.uint8), 1, self.prepared.m, bitorder="little")
        return bits.view(bool)

    def _evidence_terms(self) -> tuple[float, ...]:
        return self._terms

    def _facts(self) -> list[tuple[str, Any]]:
        return [("depth", self.prepared.weights.depth), ("cuts", len(self.prepared.questions))]


def _second_label(heap: list[int], position: int, words: NDArray[np.uint64]) -> Any:
    """Return the set of rows to which the subtree at a position gives the second label."""
    choice = heap[position]
    if choice < 2:
        return words[0] if choice else np.uint64(0)  # Every row, or none.
    yes = words[choice - 1]
    if_yes = _second_label(heap, 2 * position + 1, words)
    if_no = _second_label(heap, 2 * position + 2, words)
    return (yes & if_yes) | (~yes & if_no)


def _unreversed(heaps: Ints, is_reversed: Bools) -> Ints:
    """Swap the two subtrees below each split on a reversed question."""
    n, size = heaps.shape
    # Where each node of the current level of the result lies in `heaps`.
    positions = np.zeros((n, 1), np.int64)
    levels = [heaps[:, :1]]
    while 2 * positions.shape[1] < size:
        questions = np.maximum(levels[-1] - 1, 0)  # A leaf gets question 0, never reversed.
        swapped = is_reversed[questions]
        yes = 2 * positions + 1 + swapped
        no = 2 * positions + 2 - swapped
        positions = np.stack([yes, no], axis=2).reshape(n, -1)
        levels.append(np.take_along_axis(heaps, positions, axis=1))
    return np.hstack(levels)
