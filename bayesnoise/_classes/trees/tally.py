"""The tally of all trees: the recursion, the vote and the descent behind the `Tally` protocol."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesnoise._base.numerics import log
from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Floats, Ints, TableLike
from bayesnoise._classes.questions import Question
from bayesnoise._classes.trees import voting
from bayesnoise._classes.trees.cuts import answer_all
from bayesnoise._classes.trees.descent import descend
from bayesnoise._classes.trees.kernels.layout import Rows
from bayesnoise._classes.trees.recursion import ROOT, Recursion
from bayesnoise._classes.trees.tree import build_trees
from bayesnoise._classes.trees.weights import Weights
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import Hypothesis, Tally
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Table


class _Recursions:
    """The summing and the maximising recursion. Each is run when first needed, and not pickled."""

    def __init__(self, rows: Rows, weights: Weights) -> None:
        self.rows = rows
        self.weights = weights

    @cached_property
    def total(self) -> Recursion:
        return Recursion(self.rows, self.weights)

    @cached_property
    def heaviest(self) -> Recursion:
        return Recursion(self.rows, self.weights.heaviest())

    def spectrum(self, **facts: Any) -> Spectrum:
        masses = self.total.spectra[ROOT]
        m = len(masses) - 1
        counts = np.flatnonzero(masses)
        log_largest = partial(self.log_largest, counts)  # Only MDL calls it.
        return Spectrum(m, counts, log(masses[counts]), log_largest, **facts)

    def log_largest(self, counts: Ints) -> Floats:
        return log(self.heaviest.spectra[ROOT][counts])

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (*self.rows, self.weights)


def _restore(yes: Any, wrong: Any, weights: Weights) -> _Recursions:
    # Copies, since joblib hands large arrays to its workers as read-only maps.
    rows = Rows(np.array(yes), np.array(wrong))
    writable = Weights(np.array(weights.ask), weights.leaves, np.array(weights.stumps))
    return _Recursions(rows, writable)


class TreeTally(Tally):
    """All trees up to a depth, grouped by their training errors.

    `Trees.tally` returns one. Pass it to a rule, such as `full_bayes`.

    Attributes
    ----------
    questions : tuple of Question
        What a split may ask. Each prints in words.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> tally = bn.Trees(depth=1).tally([1, 2, 3], ["a", "a", "b"])
    >>> [str(question) for question in tally.questions]
    ['x[0] <= 1.5', 'x[0] <= 2.5']
    >>> tally.n_trees  # Two leaves, and four ways to label each split.
    10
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
        self.rows = rows
        self.labels = labels
        self.questions = tuple(questions)
        packed = Rows.pack(answer_all(questions, rows), labels.bits)
        self._recursions = _Recursions(packed, weights)
        self.spectrum = self._recursions.spectrum(**facts)

    @property
    def n_trees(self) -> int:
        """The number of trees with a positive prior."""
        trees = 2
        for leaf in self._recursions.weights.leaves[1:]:
            leaves = 2 if leaf > 0 else 0
            trees = leaves + len(self.questions) * trees**2
        return trees

    def label_mass(self, X: TableLike, q: Floats) -> Floats:
        """Add up, for each label, the posterior mass of the leaves that each row reaches."""
        answers = answer_all(self.questions, self.rows.schema.read(X))
        weightings = np.asarray(q, float)
        return voting.label_mass(self._recursions.total, answers, self._columns(), weightings)

    def sample(self, counts: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw independent trees from the prior given each k in `counts`."""
        return self._trees(descend(self._recursions.total, self._attained(counts), rng))

    def best(self, k: int) -> Hypothesis:
        """Return the tree with `k` errors and the largest prior. Ties go to earlier questions."""
        counts = self._attained([k])
        return self._trees(descend(self._recursions.heaviest, counts, None))[0]

    def feature_mass(self, q: Floats) -> dict[Hashable, float]:
        """Return the mass of the trees that use each column, as all less those that do not."""
        total = self._recursions.total
        fields = self.rows.schema.fields
        masses = {field.key: 0.0 for field in fields}
        counts = self.spectrum.counts[q[self.spectrum.counts] > 0]
        if not len(counts):
            return masses
        # A tree and its negation use the same columns, so the lower half of the counts will do.
        folded = np.minimum(counts, self.spectrum.m - counts)
        ceilings = total.ceilings(int(folded.max()))
        all_trees = total.spectra[ROOT][folded]
        columns = self._columns()
        asked = np.unique(columns).tolist()
        for column in with_progress(asked, len(asked), "Weighing features"):
            banned = np.append(False, columns == column)  # Question 0 has no column.
            without = Recursion(total.rows, total.weights.without(banned), ceilings)
            share_using = np.maximum(1 - without.spectra[ROOT][folded] / all_trees, 0)
            masses[fields[column].key] = float(q[counts] @ share_using)
        return masses

    def _columns(self) -> Ints:
        return np.array([question.column for question in self.questions], int)

    def _attained(self, counts: Any) -> Ints:
        counts = np.asarray(counts)
        attained = np.isin(counts, self.spectrum.counts)
        if not attained.all():
            raise ValueError(f"No hypothesis makes {counts[~attained][0]} errors.")
        return counts.astype(np.int64)

    def _trees(self, heaps: Ints) -> list[Hypothesis]:
        weights = self._recursions.weights
        return build_trees(heaps, self.questions, weights, self.rows.schema, self.labels.classes)

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        title, facts = super()._summary()
        trees = self.n_trees
        return title, [
            ("trees", f"{trees:,}" if trees < 10**9 else f"{trees:.1e}"),
            ("depth", self._recursions.weights.depth),
            ("cuts", len(self.questions)),
            *facts,
        ]
