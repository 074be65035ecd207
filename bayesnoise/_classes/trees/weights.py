"""The prior over trees, as the factors that the recursions multiply.

A node's *height* is the depth that is left below it. A node of height 0 is a leaf. A higher one
splits with probability `split`, on a column drawn uniformly and then one of its questions drawn
uniformly, and is otherwise a leaf. A leaf's label is a fair coin. So a tree's prior is

    pi(h) = product over its splits of ask[question] * product over its leaves of leaves[height],

    ask[c] = split / (number of columns * number of questions in c's column),
    leaves[height] = 1/2 at height 0, and (1 - split) / 2 above.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayesnoise._base.types import Bools, Floats, Ints

_FAIR_COIN = 0.5
# The prior that the two leaves below a last split have a given pair of labels.
_TWO_COINS = _FAIR_COIN**2


@dataclass(frozen=True, eq=False)
class Weights:
    """The prior of each choice at a node.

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
        """Return the prior of trees whose questions are about these columns."""
        _, column_of, questions_in = np.unique(columns, return_inverse=True, return_counts=True)
        n_columns = len(questions_in)
        ask = np.append(0.0, split / (n_columns * questions_in[column_of]))
        stop = 1 - split if n_columns else 1.0  # With nothing to ask, every node is a leaf.
        leaf = stop * _FAIR_COIN
        stumps = ask * _TWO_COINS
        stumps[0] = leaf + ask.sum() * _TWO_COINS
        return cls(ask, (_FAIR_COIN, *[leaf] * depth), stumps)

    @property
    def depth(self) -> int:
        """The height of the root."""
        return len(self.leaves) - 1

    def heaviest(self) -> Weights:
        """Return the weights that find the largest prior of a single tree."""
        stumps = self.stumps.copy()
        stumps[0] = max(self.leaves[1], self.ask.max() * _TWO_COINS)
        return replace(self, stumps=stumps, largest=True)

    def without(self, banned: Bools) -> Weights:
        """Keep the trees that ask a banned question only where all the leaves below agree.

        Such a subtree predicts as a leaf does, so its prior is added to the leaf's.
        """
        leaves = [_FAIR_COIN]
        # The prior that all the leaves of a subtree, of the height reached, have one given label.
        agreeing = _FAIR_COIN
        for leaf in self.leaves[1:]:
            leaves.append(leaf + self.ask[banned].sum() * agreeing**2)
            agreeing = leaf + self.ask.sum() * agreeing**2
        return Weights(self.ask * ~banned, tuple(leaves), self.stumps * ~banned)
