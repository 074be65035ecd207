"""The prior over trees, as the factors that the recursion multiplies."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayesnoise._base.types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Weights:
    """The prior of each choice at a node. A node's height is the depth that is left below it.

    Attributes
    ----------
    ask : ndarray
        The prior of splitting on each question. Question 0 is always answered yes, and has none.
    leaves : tuple of float
        For each height, the prior of being a leaf with one given label.
    stumps : ndarray
        The prior that a node of height 1 predicts as a given stump on each question does. Entry 0
        is a constant, which a leaf predicts, and so does a split into two equal labels.
    largest : bool
        Whether the recursion keeps the largest prior of a single tree, in place of the sum.
    """

    ask: Floats
    leaves: tuple[float, ...]
    stumps: Floats
    largest: bool = False

    @classmethod
    def of(cls, columns: Ints, depth: int, split: float) -> Weights:
        """Draw a column, then one of its questions. `columns` has each question's column."""
        _, column, sizes = np.unique(columns, return_inverse=True, return_counts=True)
        ask = np.concatenate([[0.0], split / (len(sizes) * sizes[column])])
        leaf = (1 - split) / 2 if len(columns) else 0.5
        stumps = np.concatenate([[leaf + ask.sum() / 4], ask[1:] / 4])
        return cls(ask, (0.5, *[leaf] * depth), stumps)

    @property
    def depth(self) -> int:
        """The height of the root."""
        return len(self.leaves) - 1

    def heaviest(self) -> Weights:
        """Return the weights that find the largest prior of a single tree."""
        constant = max(self.leaves[1], self.ask.max() / 4)
        return replace(self, stumps=np.concatenate([[constant], self.stumps[1:]]), largest=True)

    def without(self, banned: Bools) -> Weights:
        """Keep the trees that ask a banned question only where all the leaves below agree."""
        leaves, agreeing = [0.5], 0.5
        for leaf in self.leaves[1:]:
            leaves.append(leaf + self.ask[banned].sum() * agreeing**2)
            agreeing = leaf + self.ask.sum() * agreeing**2
        return Weights(self.ask * ~banned, tuple(leaves), self.stumps * ~banned)
