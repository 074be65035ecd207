"""Rows that belong together, such as the visits of one patient.

Such rows share their features and often their label, flip included. That has two consequences.

- A group is held out as a whole, so that no row is scored by voters that saw its relatives. The
  exception is a *confined* class: one that comes almost only from one fold, or mostly from a few
  groups that hold little else. Voters cannot tell such a class from its groups' peculiarities, and
  would call the rows of an unseen group flipped. So those rows are shared among the folds.
- A group is less evidence than as many independent rows. If two of its rows err together with the
  correlation r, then n rows are worth n / (1 + (n - 1) r) (Kish, "Survey Sampling", 1965).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesnoise._base.types import Bools, Ints, LabelsLike, TableLike
from bayesnoise._inputs.cells import as_array, factorise, pandas_index
from bayesnoise._inputs.rows import check_same_order

FOLDS = 5
# With fewer groups, each would be scored by voters that have seen only one other.
_FEWEST_GROUPS = 3
# A class is confined to a fold if its share of the other rows is under this part of its share of
# all rows. That is not 0, because flips put a few of its labels into every group.
_CONFINED = 0.5
# A class that fills groups of its own needs one in each fold, to be learnt apart from them.
_FEWEST_OWN_GROUPS = FOLDS
# Where no row errs, r is unknown and taken as 1, but the groups together count as this many rows.
_ROWS_WITHOUT_ERRORS = 100


@dataclass(frozen=True, eq=False)
class Folds:
    """The fold of each row, and the codes of the classes for which groups were broken up."""

    of_row: Ints
    confined_classes: Ints

    @property
    def splits(self) -> list[tuple[Ints, Ints]]:
        """For each fold, the positions of the rows to learn from and of the rows to score."""
        return [
            (np.flatnonzero(self.of_row != fold), np.flatnonzero(self.of_row == fold))
            for fold in np.unique(self.of_row)
        ]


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
        if len(names) < _FEWEST_GROUPS:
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
        _, renumbered = np.unique(self.codes[rows], return_inverse=True)
        return Groups(renumbered)

    def folds(self, labels: Ints, rng: np.random.Generator) -> Folds:
        """Deal whole groups into folds, and then share out the rows of any confined class."""
        of_row = self._deal(labels, rng)
        n_folds = of_row.max() + 1
        counts = np.zeros((n_folds, labels.max() + 1))
        np.add.at(counts, (of_row, labels), 1)
        shares = counts.sum(axis=0) / len(labels)
        outside = counts.sum(axis=0) - counts
        shares_outside = outside / outside.sum(axis=1, keepdims=True)
        # A single row cannot be shared out.
        is_confined = (shares_outside < _CONFINED * shares) & (counts > 1)
        is_shared = is_confined[of_row, labels] | self._in_few_own_groups(labels)

        confined_classes = np.unique(labels[is_shared])
        for label in confined_classes:
            rows = np.flatnonzero(is_shared & (labels == label))
            of_row[rows] = rng.permutation(len(rows)) % n_folds
        return Folds(of_row, confined_classes)

    def sample(self, rng: np.random.Generator, sizes: Ints | int = 1) -> Ints:
        """Return the positions of `sizes` random rows from each group, in order."""
        order = np.lexsort((rng.random(len(self.codes)), self.codes))
        group = self.codes[order]
        first_of_group = np.searchsorted(group, group)
        place_in_group = np.arange(len(order)) - first_of_group
        wanted = np.broadcast_to(sizes, self.count)[group]
        return np.sort(order[place_in_group < wanted])

    def effective_rows(self, errs: Bools, rng: np.random.Generator) -> Ints:
        """Return as many rows of each group as it is worth, given which rows err."""
        if self.are_single_rows:
            return np.arange(len(errs))
        if errs.var() == 0:
            return self.sample(rng, int(np.ceil(_ROWS_WITHOUT_ERRORS / self.count)))
        sizes = np.bincount(self.codes)
        centred = errs - errs.mean()
        # The square of a group's sum holds the products of all its pairs, and each row's square.
        group_sums = np.bincount(self.codes, centred)
        pair_products = group_sums @ group_sums - centred @ centred
        pairs = sizes @ (sizes - 1)
        correlation = np.clip(pair_products / pairs / errs.var(), 0, 1)
        worth = sizes / (1 + (sizes - 1) * correlation)
        return self.sample(rng, np.rint(worth).astype(int))

    def _in_few_own_groups(self, labels: Ints) -> Bools:
        """Mark the rows in their class's own groups, if those are few and hold most of it."""
        class_sizes = np.bincount(labels)
        # A cell is the rows of one group with one label.
        cells = self.codes * len(class_sizes) + labels
        _, cell, cell_sizes = np.unique(cells, return_inverse=True, return_counts=True)
        rows_in_cell = cell_sizes[cell]
        share_of_group = rows_in_cell / np.bincount(self.codes)[self.codes]
        share_of_table = class_sizes[labels] / len(labels)
        # A group is a class's own if the class's share of it is nearer to 1 than to the usual.
        is_in_own = (share_of_group > (1 + share_of_table) / 2) & (rows_in_cell > 1)
        own_groups = np.rint(np.bincount(labels, is_in_own / rows_in_cell))
        own_rows = np.bincount(labels, is_in_own)
        is_confined = (own_groups < _FEWEST_OWN_GROUPS) & (own_rows > class_sizes / 2)
        return is_in_own & is_confined[labels]

    def _deal(self, labels: Ints, rng: np.random.Generator) -> Ints:
        """Return each row's fold. Groups go in order of their rarest class, to spread it evenly."""
        # The rarest class has the rank 0.
        class_rank = np.argsort(np.argsort(np.bincount(labels)))
        rarest_in_group = np.full(self.count, len(class_rank))
        np.minimum.at(rarest_in_group, self.codes, class_rank[labels])
        order = np.lexsort((rng.random(self.count), rarest_in_group))
        turn = np.argsort(order)
        return turn[self.codes] % FOLDS
