"""Stumps under any log-likelihoods.

Once a column is sorted, the rows that answer yes to a question about it are consecutive. So one
running sum along each column scores all its stumps, and one more gives the vote on those rows.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesnoise._base.types import Bools, Floats, Ints, TableLike
from bayesnoise._classes.lists import PreparedList
from bayesnoise._classes.stumps.tally import StumpTally
from bayesnoise._core.tally import Hypothesis
from bayesnoise._inputs.table import Table


class PreparedStumps(PreparedList):
    """The stumps of a tally, whose labels play no part, with each family's rows in order."""

    rows: Table

    def __init__(self, stumps: StumpTally, *, continuous: bool) -> None:
        self._stumps = stumps
        self.continuous = continuous
        self.rows = stumps.rows
        self.classes = stumps.labels.classes
        self.log_prior = stumps.log_prior

        runs = [family.runs(self.rows.columns[family.column]) for family in stumps.families]
        orders, starts, stops = zip(*runs, strict=True)
        # Places count through all the families, each of which has one more place than rows.
        offsets = np.arange(len(runs)) * (self.m + 1)
        # For each family: the row at each place, and the place of each row.
        self._orders = np.array(orders)
        self._places = np.empty_like(self._orders)
        np.put_along_axis(self._places, self._orders, offsets[:, None] + np.arange(self.m), axis=1)
        # For each question: its family, and the places between which rows answer yes.
        self._family = np.repeat(np.arange(len(runs)), [len(each) for each in starts])
        self._starts = np.concatenate(starts) + offsets[self._family]
        self._stops = np.concatenate(stops) + offsets[self._family]

    def read(self, X: TableLike) -> Table:
        """Read new rows as the training rows were read."""
        return self.rows.schema.read(X)

    def scores(self, u: Floats) -> Floats:
        """Score each stump, which gives the first label for yes, and then its negation."""
        scores = np.empty((len(u), len(self._starts), 2))
        running = np.zeros((len(self._orders), self.m + 1))
        for part, out in zip(u, scores, strict=True):
            part.take(self._orders).cumsum(axis=1, out=running[:, 1:])
            out[:, 1] = running.take(self._stops) - running.take(self._starts)
            out[:, 0] = part.sum() - out[:, 1]
        return scores.reshape(len(u), -1)

    def label_mass(self, X: TableLike, weights: Floats) -> Floats:
        """Add up the weight of the stumps that give each row each label."""
        if X is not self.rows:
            return self._stumps.weighted_mass(X, weights[None])[0]
        plain = weights[::2]
        negated = weights[1::2]
        # A row that answers yes to a question gains this much weight for the second label.
        gain = negated - plain
        size = len(self._orders) * (self.m + 1)
        steps = np.bincount(self._starts, gain, size) - np.bincount(self._stops, gain, size)
        by_place = steps.reshape(-1, self.m + 1).cumsum(axis=1)
        gained = by_place.take(self._places).sum(axis=0)
        return np.column_stack([negated.sum() - gained, plain.sum() + gained])

    def hypotheses(self, indices: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Return these stumps. A continuous threshold is drawn uniformly within its cell."""
        return list(map(self._stumps.hypothesis, indices.tolist(), rng.random(len(indices))))

    def labels_of(self, indices: Ints) -> Bools:
        """Return what these stumps predict on the training rows."""
        questions, negated = np.divmod(indices, 2)
        places = self._places[self._family[questions]]
        yes = (self._starts[questions, None] <= places) & (places < self._stops[questions, None])
        return yes == negated[:, None]

    def _identity(self) -> Iterator[Any]:
        yield "bounded stumps" if self.continuous else "stumps"
        for family in self._stumps.families:
            yield from (family.field.key, family.field.categories, family.cuts)
            yield self.rows.columns[family.column]
