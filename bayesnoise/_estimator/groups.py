"""Rows that belong together, such as the visits of one patient.

Such rows share their features and often their label, flip included. So they are held out together,
and count as less evidence than as many independent rows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesnoise._base.types import Bools, Ints, LabelsLike, TableLike
from bayesnoise._inputs.cells import as_array, factorise, pandas_index
from bayesnoise._inputs.labels import check_same_order

FOLDS = 5


@dataclass(frozen=True, eq=False)
class Groups:
    """The group of each row, numbered from 0 without gaps."""

    codes: Ints

    @classmethod
    def read(cls, groups: LabelsLike | None, X: TableLike, n_rows: int) -> Groups:
        """Check the user's groups. Without any, each row is its own."""
        if groups is None:
            return cls(np.arange(n_rows))
        values = as_array("groups", groups)
        if values.shape not in ((n_rows,), (n_rows, 1)):
            raise ValueError(
                f"groups must hold one value for each of the {n_rows} rows of X, as X['subject'] "
                f"does, but has shape {values.shape}."
            )
        check_same_order("groups", pandas_index(groups), pandas_index(X))
        names, codes = factorise("groups", values.ravel())
        if None in names:
            raise ValueError("groups has a missing value. Give such rows a group of their own.")
        if len(names) < 3:
            raise ValueError(
                f"groups has {len(names)} distinct values, and scoring each group from the others "
                "needs at least three. Use finer groups."
            )
        return cls(codes)

    @property
    def count(self) -> int:
        """The number of groups."""
        return int(self.codes.max()) + 1

    @property
    def are_single_rows(self) -> bool:
        """Whether each row is a group of its own."""
        return self.count == len(self.codes)

    def take(self, rows: Ints) -> Groups:
        """Return the groups of the rows at these positions."""
        return Groups(np.unique(self.codes[rows], return_inverse=True)[1])

    def folds(self, classes: Ints, rng: np.random.Generator) -> list[tuple[Ints, Ints]]:
        """Return the rows to learn from and the rows to score, for folds of whole groups.

        The groups are sorted by their rarest class and dealt in turn, to spread each class evenly.
        """
        rarity = np.argsort(np.argsort(np.bincount(classes)))
        rarest = np.full(self.count, len(rarity))
        np.minimum.at(rarest, self.codes, rarity[classes])
        turn = np.argsort(np.lexsort((rng.random(self.count), rarest)))
        fold = turn[self.codes] % FOLDS
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]

    def sample(self, rng: np.random.Generator, sizes: Ints | int = 1) -> Ints:
        """Return the positions of `sizes` random rows from each group, in order."""
        order = np.lexsort((rng.random(len(self.codes)), self.codes))
        group = self.codes[order]
        place = np.arange(len(order)) - np.searchsorted(group, group)
        return np.sort(order[place < np.broadcast_to(sizes, self.count)[group]])

    def effective_rows(self, wrong: Bools, rng: np.random.Generator) -> Ints:
        """Return as many rows of each group as it is worth in independent ones.

        If being `wrong` has the correlation r between two rows of a group, n rows are worth
        n / (1 + (n - 1) r) independent ones (Kish, "Survey Sampling", 1965).
        """
        if self.are_single_rows:
            return np.arange(len(wrong))
        sizes, centred = np.bincount(self.codes), wrong - wrong.mean()
        products = np.sum(np.bincount(self.codes, centred) ** 2) - centred @ centred
        covariance = products / (sizes @ (sizes - 1))
        correlation = np.clip(covariance / wrong.var(), 0, 1) if wrong.var() else 1.0
        return self.sample(rng, np.rint(sizes / (1 + (sizes - 1) * correlation)).astype(int))
