"""The spectrum of all trees, by dynamic programming.

A node is the set of rows that its path lets through. It is a leaf with one of two labels, or it
splits, and then its errors are the sum of its two children's, which are independent under the
prior. So its spectrum is

    S = leaf * (delta at the errors of each label) + sum over c of ask[c] * (S_yes(c) * S_no(c)),

where the last star is a convolution. All terms are positive, so the far tail, in which the
posterior lives, keeps its relative accuracy. A fast Fourier transform would lose it. With a
maximum in place of each sum, the same recursion gives the largest prior of a single tree.

The order of a path's answers does not change its rows, so a path is kept sorted. The lowest three
levels are done together, in `kernels.squares`. Only the spectra above them are stored.
"""

from collections.abc import Mapping
from itertools import combinations_with_replacement, product

import numpy as np

from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.trees import cost, schedule
from bayesnoise._classes.trees.kernels.layout import Bands, Rows, Square, Words
from bayesnoise._classes.trees.kernels.spectra import add_splits, add_squares, complete
from bayesnoise._classes.trees.kernels.squares import count_children
from bayesnoise._classes.trees.weights import Weights

# The children that lead to a node, as 2 c for yes and 2 c + 1 for no to question c.
Path = tuple[int, ...]

_TITLE = "Counting trees"


def extend(path: Path, child: int) -> Path:
    """Return the path to a child."""
    return tuple(sorted((*path, child)))


class Recursion:
    """The spectra of the upper nodes, and the means to find any other node's again.

    `ceilings` serves a caller who needs only few errors. For each node of height 3 that matters, it
    gives the most errors that matter in each child, or -1. The spectra are then right only up to
    the count for which the ceilings were set.
    """

    def __init__(
        self, rows: Rows, weights: Weights, ceilings: Mapping[Path, Ints] | None = None
    ) -> None:
        self.rows, self.weights, self._ceilings = rows, weights, ceilings
        self.spectra: dict[Path, Floats] = {}
        self._merge = np.maximum if weights.largest else np.add
        if weights.depth == 1:
            self.spectra[()] = self._stump_spectra(self.counts((), 1)[:1]).entries(0)[:, 0]
            return
        for level in range(weights.depth - 3, 0, -1):
            paths = list(combinations_with_replacement(range(2, 2 * len(weights.ask)), level))
            found = schedule.in_order(self._spectrum, paths, _TITLE)
            self.spectra.update(zip(paths, found, strict=True))
        self.top = self._find_children((), self.counts(()))
        self.spectra[()] = self._spectrum(())

    def node(self, path: Path) -> Words:
        """Return a node's rows as a bit set."""
        node = self.rows.yes[0].copy()
        for child in path:
            node &= ~self.rows.yes[child // 2] if child % 2 else self.rows.yes[child // 2]
        return node

    def counts(self, path: Path, questions: int | None = None) -> Ints:
        """Return, for each child under the first questions, each stump's errors and its size."""
        node, width = self.node(path), len(self.weights.ask)
        counts = np.empty((2 * (questions or width), width + 1), np.int32)
        count_children(node, self.rows, np.empty_like(node), counts)
        return counts

    def children(self, path: Path, counts: Ints) -> Bands:
        """Return the spectra of the children of a node of height 2 or more."""
        return self._find_children(path, counts) if path else self.top

    def _find_children(self, path: Path, counts: Ints) -> Bands:
        height = self.weights.depth - len(path)
        if height == 2:
            return self._stump_spectra(counts)
        children = _room_for(counts)
        if height == 3:
            self._add_squares(children, path, counts)
        else:
            for child in range(2, len(counts)):
                children.entries(child)[:, 0] = self.spectra[extend(path, child)]
        leaf = self.weights.leaves[2] if height == 3 else 0.0
        complete(children, counts, leaf, self.weights.largest)
        return children

    def _stump_spectra(self, counts: Ints) -> Bands:
        bands, errors = _room_for(counts), counts[:, :-1]
        masses = np.tile(self.weights.stumps, len(counts))
        for k in (errors, counts[:, -1:] - errors):
            self._merge.at(bands.values, (bands.origin[:, None] + k).ravel(), masses)
        if self.weights.depth > 1:
            complete(bands, counts, 0.0, self.weights.largest)
        return bands

    def _add_squares(self, children: Bands, path: Path, counts: Ints) -> None:
        weights, node, size = self.weights, self.node(path), int(counts[0, -1])
        ceiling = np.where(np.repeat(weights.ask, 2) > 0, children.high // 2, -1)
        if self._ceilings is not None:
            ceiling = np.minimum(ceiling, self._ceilings.get(path, -1))
        problem = node, self.rows, counts, weights.ask, weights.stumps, weights.largest

        def work(pair: tuple[schedule.Span, schedule.Span]) -> None:
            add_squares(children, ceiling, *pair, Square.empty(self.rows, size), *problem)

        pieces = 1 if path else schedule.pieces(cost.squares_cost(len(weights.ask), size))
        rounds = schedule.tournament(len(weights.ask), pieces)
        list(schedule.in_rounds(work, rounds, None if path else _TITLE))

    def _spectrum(self, path: Path) -> Floats:
        weights, own = self.weights, self.counts(path, 1)[:1]
        size, most = int(own[0, -1]), int(own[0, -1]) // 2
        if self._ceilings is not None and weights.depth - len(path) == 3:
            if path not in self._ceilings:
                return np.zeros(size + 1)
            most = min(most, int(self._ceilings[path][0]))
        children = self._find_children(path, self.counts(path)) if path else self.top
        total, questions = _room_for(own), len(weights.ask)
        spectrum = total.entries(0)[:, 0]

        def work(task: tuple[schedule.Span, schedule.Span]) -> tuple[slice, Floats]:
            span, (start, stop) = task
            out = Bands.zeros(np.array([start]), np.array([stop - 1]))
            target = int(out.origin[0]), start, stop - 1
            room = np.empty(size + 1, np.int32), np.empty(size + 1)
            add_splits(out.values, target, children, weights.ask, span, room, weights.largest)
            return slice(start, stop), out.entries(0)[:, 0]

        pieces = 1 if path else schedule.pieces(cost.splits_cost(questions, size))
        ranges = schedule.spans(most + 1, pieces // questions)
        tasks = list(product(schedule.spans(questions, pieces), ranges))
        for counts, masses in schedule.in_order(work, tasks, None if path else _TITLE):
            self._merge(spectrum[counts], masses, out=spectrum[counts])
        complete(total, own, weights.leaves[weights.depth - len(path)], weights.largest)
        return spectrum


def _room_for(counts: Ints) -> Bands:
    return Bands.zeros(np.zeros(len(counts), np.int64), counts[:, -1])
