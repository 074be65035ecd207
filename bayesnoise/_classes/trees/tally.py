"""The tally of all trees."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesnoise._base.numerics import log
from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.questions import Question
from bayesnoise._classes.trees import voting
from bayesnoise._classes.trees.descent import descend
from bayesnoise._classes.trees.kernels.layout import Rows
from bayesnoise._classes.trees.nodes import Node, Split
from bayesnoise._classes.trees.recursion import Recursion
from bayesnoise._classes.trees.tree import Tree
from bayesnoise._classes.trees.weights import Weights
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import Hypothesis, Tally
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Table


class _Recursions:
    """The summing and the maximising recursion. Each is run when first needed, and not pickled."""

    def __init__(self, rows: Rows, weights: Weights) -> None:
        self.rows, self.weights = rows, weights

    @cached_property
    def total(self) -> Recursion:
        return Recursion(self.rows, self.weights)

    @cached_property
    def heaviest(self) -> Recursion:
        return Recursion(self.rows, self.weights.heaviest())

    def spectrum(self, **facts: Any) -> Spectrum:
        masses = self.total.spectra[()]
        counts = np.flatnonzero(masses)
        largest = partial(self.log_largest, counts)
        return Spectrum(len(masses) - 1, counts, log(masses[counts]), largest, **facts)

    def log_largest(self, counts: Ints) -> Floats:
        return log(self.heaviest.spectra[()][counts])

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (*self.rows, self.weights)


def _restore(yes: Any, wrong: Any, weights: Weights) -> _Recursions:
    # Copies, since joblib hands large arrays to its workers as read-only maps.
    ask, stumps = np.array(weights.ask), np.array(weights.stumps)
    return _Recursions(Rows(np.array(yes), np.array(wrong)), Weights(ask, weights.leaves, stumps))


class TreeTally(Tally):
    """All trees up to a depth, grouped by their training errors.

    Attributes
    ----------
    questions : tuple of Question
        What a split may ask. Each prints in words.
    n_trees : int
        The number of trees with a positive prior.
    """

    rows: Table

    def __init__(
        self,
        rows: Table,
        labels: Labels,
        questions: Sequence[Question],
        weights: Weights,
        **facts: Any,
    ) -> None:
        self.rows, self.labels, self.questions = rows, labels, tuple(questions)
        self._recursions = _Recursions(Rows.pack(self._answers(rows), labels.bits), weights)
        self.spectrum = self._recursions.spectrum(**facts)

    @property
    def n_trees(self) -> int:
        """The number of trees with a positive prior."""
        trees = 2
        for leaf in self._recursions.weights.leaves[1:]:
            trees = 2 * (leaf > 0) + len(self.questions) * trees**2
        return trees

    def label_mass(self, X: Any, q: Floats) -> Floats:
        """Add up, for each label, the posterior mass of the leaves that each row reaches."""
        answers = self._answers(self.rows.schema.read(X))
        return voting.label_mass(
            self._recursions.total, answers, self._columns(), np.asarray(q, float)
        )

    def sample(self, counts: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw independent trees from the prior given each k in `counts`."""
        return self._trees(descend(self._recursions.total, self._attained(counts), rng))

    def best(self, k: int) -> Hypothesis:
        """Return the tree with `k` errors and the largest prior. Ties go to earlier questions."""
        counts = self._attained([k])
        return self._trees(descend(self._recursions.heaviest, counts, None))[0]

    def feature_mass(self, q: Floats) -> dict[Hashable, float]:
        """Return the mass of the trees that use each column, as all less those that do not."""
        total, fields = self._recursions.total, self.rows.schema.fields
        masses = {field.key: 0.0 for field in fields}
        # A tree and its negation use the same columns, so the lower half of the counts will do.
        counts = self.spectrum.counts[q[self.spectrum.counts] > 0]
        if not len(counts):
            return masses
        folded = np.minimum(counts, self.spectrum.m - counts)
        ceilings, columns = total.ceilings(int(folded.max())), self._columns()
        used = np.unique(columns).tolist()
        for column in with_progress(used, len(used), "Weighing features"):
            weights = total.weights.without(np.append(False, columns == column))
            unused = Recursion(total.rows, weights, ceilings).spectra[()][folded]
            share = np.maximum(1 - unused / total.spectra[()][folded], 0)
            masses[fields[column].key] = float(q[counts] @ share)
        return masses

    def _columns(self) -> Ints:
        return np.array([question.column for question in self.questions], int)

    def _answers(self, table: Table) -> Bools:
        answers = np.ones((len(self.questions) + 1, len(table)), bool)
        for line, question in zip(answers[1:], self.questions, strict=True):
            line[:] = question.ask(table.columns[question.column])
        return answers

    def _attained(self, counts: Any) -> Ints:
        counts = np.asarray(counts)
        if not (attained := np.isin(counts, self.spectrum.counts)).all():
            raise ValueError(f"No hypothesis makes {counts[~attained][0]} errors.")
        return counts.astype(np.int64)

    def _trees(self, choices: Ints) -> list[Hypothesis]:
        weights = self._recursions.weights
        log_ask = log(weights.ask).tolist()

        def build(tree: list[int], position: int, height: int) -> tuple[Node, float]:
            if (choice := tree[position]) < 2:
                return bool(choice), math.log(weights.leaves[height])
            yes, log_yes = build(tree, 2 * position + 1, height - 1)
            no, log_no = build(tree, 2 * position + 2, height - 1)
            return Split(self.questions[choice - 2], yes, no), log_ask[
                choice - 1
            ] + log_yes + log_no

        schema, classes = self.rows.schema, self.labels.classes
        return [Tree(*build(tree, 0, weights.depth), schema, classes) for tree in choices.tolist()]

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        title, facts = super()._summary()
        trees = self.n_trees
        return title, [
            ("trees", f"{trees:,}" if trees < 10**9 else f"{trees:.1e}"),
            ("depth", self._recursions.weights.depth),
            ("cuts", len(self.questions)),
            *facts,
        ]
