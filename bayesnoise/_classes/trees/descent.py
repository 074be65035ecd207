"""Trees with a given number of errors, by descending the recursion.

Given its k errors, a tree from any rule's posterior is a tree from the prior: pi(h) / w(k). Each
term of a node's spectrum at k stands for one choice there: a leaf's label, or a question and a way
to share the k errors between its children. So choosing a term in proportion to its mass, and doing
the same in both children, gives an exact, independent draw. Choosing the largest term of the
maximising recursion gives the heaviest tree.

All the draws descend together, a level at a time, so that the spectra at a node which many of them
reach are found once.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.trees.kernels.choices import choose_splits, choose_stumps
from bayesnoise._classes.trees.kernels.layout import Counts
from bayesnoise._classes.trees.recursion import ROOT, Path, Recursion, extend


class _Visits(NamedTuple):
    """Arrivals at a node: by which draw, at which position of its heap, and with what errors."""

    draws: Ints
    positions: Ints
    errors: Ints

    @classmethod
    def joined(cls, arrivals: list[_Visits]) -> _Visits:
        return cls(*map(np.concatenate, zip(*arrivals, strict=True)))

    def take(self, chosen: Ints | Bools) -> _Visits:
        return _Visits(self.draws[chosen], self.positions[chosen], self.errors[chosen])


def descend(recursion: Recursion, errors: Ints, rng: np.random.Generator | None) -> Ints:
    """Return a tree for each count of errors, as the heaps that `build_trees` reads.

    The maximising recursion needs no `rng`.
    """
    depth = recursion.weights.depth
    descent = _Descent(recursion, len(errors), rng)
    zeros = np.zeros(len(errors), np.int64)
    at_root = _Visits(draws=np.arange(len(errors)), positions=zeros, errors=errors)
    if depth == 1:
        descent.finish(recursion.counts(ROOT, questions=1), at_root, children=zeros)

    level = {ROOT: [at_root]}
    for height in range(depth, 1, -1):
        below = defaultdict(list)
        for path, arrivals in with_progress(level.items(), len(level), "Drawing trees"):
            node = recursion.counts(path)
            visits, children = descent.choose(path, node, _Visits.joined(arrivals))
            if height == 2:
                descent.finish(node, visits, children)
            else:
                for child in np.unique(children).tolist():
                    below[extend(path, child)].append(visits.take(children == child))
        level = below
    return descent.heaps


class _Descent:
    """The trees as far as they are chosen."""

    def __init__(self, recursion: Recursion, n: int, rng: np.random.Generator | None) -> None:
        self.recursion = recursion
        self.weights = recursion.weights
        self.rng = rng
        self.heaps = np.zeros((n, 2 ** (self.weights.depth + 1) - 1), np.int32)

    def choose(self, path: Path, node: Counts, visits: _Visits) -> tuple[_Visits, Ints]:
        """Choose for each visit to a node. Return the visits that follow, and each one's child."""
        visits = visits.take(np.argsort(visits.errors, kind="stable"))
        n_visits = len(visits.errors)
        spectra = self.recursion.children(path, node, int(visits.errors.max(initial=0)))
        chosen = np.empty((n_visits, 3), np.int64)
        choose_splits(
            out=chosen,
            errors=visits.errors,
            uniforms=self._uniforms(n_visits, 2),
            children=spectra,
            leaf_errors=node.leaf_errors()[0],
            ask=self.weights.ask,
            leaf=self.weights.leaves[self.weights.depth - len(path)],
            room=np.empty(len(node.sizes) + node.sizes[0] + 1),
            largest=self.weights.largest,
        )
        choices = chosen[:, 0]
        self.heaps[visits.draws, visits.positions] = choices

        # Each split leads to two visits, with the answers 0 for yes and 1 for no.
        splits = np.flatnonzero(choices > 1)
        parents = np.repeat(splits, 2)
        answers = np.tile([0, 1], len(splits))
        questions = choices[parents] - 1
        following = _Visits(
            draws=visits.draws[parents],
            positions=2 * visits.positions[parents] + 1 + answers,
            errors=chosen[parents, 1 + answers],
        )
        return following, 2 * questions + answers

    def finish(self, node: Counts, visits: _Visits, children: Ints) -> None:
        """Choose a stump for each visit to one of a node's children, which have height 1."""
        chosen = np.empty((len(children), 3), np.int64)
        choose_stumps(
            out=chosen,
            nodes=children,
            errors=visits.errors,
            uniforms=self._uniforms(len(children)),
            stump_errors=node.errors,
            sizes=node.sizes,
            ask=self.weights.ask,
            leaf=self.weights.leaves[1],
            options=np.empty(4 * len(self.weights.ask)),
            largest=self.weights.largest,
        )
        choices, yes_labels, no_labels = chosen.T
        self.heaps[visits.draws, visits.positions] = choices
        self.heaps[visits.draws, 2 * visits.positions + 1] = yes_labels
        self.heaps[visits.draws, 2 * visits.positions + 2] = no_labels

    def _uniforms(self, *shape: int) -> Floats:
        return np.zeros(shape) if self.rng is None else self.rng.random(shape)
