"""The spectrum of all trees, by dynamic programming.

A node is the set of rows that its path lets through. It is a leaf with one of two labels, or it
splits, and then its errors are the sum of its two children's, which are independent under the
prior. So its spectrum is

    S = leaf * (delta at the errors of each label) + sum over c of ask[c] * (S_yes(c) * S_no(c)),

where the last star is a convolution. All terms are positive, so the far tail, in which the
posterior lives, keeps its relative accuracy. A fast Fourier transform would lose it. With a
maximum in place of each sum, the same recursion gives the largest prior of a single tree.

The order of a path's answers does not change its rows, so a path is kept sorted. The lowest three
levels are done together, in `kernels.spectra`. The spectra above them are always stored, and those
of height 2 if memory allows.
"""

import math
from collections.abc import Mapping
from itertools import combinations_with_replacement, product

import numpy as np

from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.trees import cost, schedule
from bayesnoise._classes.trees.kernels.lanes import LANES
from bayesnoise._classes.trees.kernels.layout import Bands, Counts, Rows, Square, padded
from bayesnoise._classes.trees.kernels.spectra import (
    add_squares,
    complete,
    correlate_each,
    count_children,
)
from bayesnoise._classes.trees.weights import Weights

# The children that lead to a node, as 2 c for yes and 2 c + 1 for no to question c.
Path = tuple[int, ...]

_TITLE = "Counting trees"
_KEPT_BYTES = 1.5e8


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
        self._wrong = rows.wrong_by_strip()
        self._stumps = np.pad(weights.stumps, (0, -len(weights.stumps) % LANES))
        self._merge = np.maximum if weights.largest else np.add
        self.spectra: dict[Path, Floats] = {}
        # For each node of height 3 or more: its children's fewest errors, and perhaps spectra.
        self._fewest: dict[Path, Ints] = {}
        self._kept: dict[Path, Bands] = {}
        if weights.depth == 1:
            self.spectra[()] = self._stump_spectra(self.counts((), 1), 1).entries(0)
            return
        children, m = range(2, 2 * len(weights.ask)), int(self.counts((), 1).sizes[0])
        for level in range(max(weights.depth - 3, 0), -1, -1):
            paths = list(combinations_with_replacement(children, level))
            size = 8 * len(paths) * len(children) * (math.ldexp(m, -level - 1) + 2 * LANES)
            self._keeps = level == 0 or (size <= _KEPT_BYTES and ceilings is None)
            found = schedule.in_order(self._spectrum, paths, _TITLE if level else None)
            self.spectra.update(zip(paths, found, strict=True))

    def counts(self, path: Path, questions: int | None = None) -> Counts:
        """Count the rows of a node's children, under all questions or only the first few."""
        yes, ask, stumps = self.rows.yes, self.weights.ask, self._stumps
        rows = yes[0].copy()
        for child in path:
            rows &= ~yes[child // 2] if child % 2 else yes[child // 2]
        asked, width = questions or len(ask), padded(len(ask))
        sizes, errors = np.empty(2 * asked, np.int64), np.empty((2 * asked, width), np.int32)
        node = Counts(
            rows, sizes, errors, yes, self._wrong, ask, stumps, len(rows), len(ask), width
        )
        count_children(node, np.empty_like(rows), asked)
        return node

    def children(self, path: Path, node: Counts, most: int) -> Bands:
        """Return the spectra of a node's children, as far as they matter up to `most` errors."""
        if path in self._kept:
            return self._kept[path]
        ceiling = self._ceiling(path, most) if path in self._fewest else node.sizes
        return self._find_children(path, node, ceiling)

    def ceilings(self, most: int) -> dict[Path, Ints] | None:
        """Return the ceilings under which a `Recursion` is right up to `most` errors."""
        if self.weights.depth < 3:
            return None
        level: dict[Path, int] = {(): most}
        for _ in range(self.weights.depth - 3):
            below: dict[Path, int] = {}
            for path, limit in level.items():
                for child, ceiling in enumerate(self._ceiling(path, limit).tolist()):
                    if child > 1 and ceiling > below.get(extend(path, child), -1):
                        below[extend(path, child)] = ceiling
            level = below
        return {path: self._ceiling(path, limit) for path, limit in level.items()}

    def _ceiling(self, path: Path, most: int) -> Ints:
        """Return the most errors of each child, or -1, that leave the node within `most`."""
        fewest = self._fewest[path]
        ceiling = most - fewest[np.arange(len(fewest)) ^ 1]
        ceiling[ceiling < fewest] = -1
        ceiling[0] = most
        return ceiling

    def _find_children(self, path: Path, node: Counts, ceiling: Ints) -> Bands:
        height, number = self.weights.depth - len(path), len(node.sizes)
        if height == 2:
            return self._stump_spectra(node, number)
        children = Bands.zeros(0 * node.sizes, node.sizes)
        if height == 3:
            self._add_squares(children, path, node, np.minimum(ceiling, node.sizes // 2))
        else:
            for child in range(2, number):
                children.entries(child)[:] = self.spectra[extend(path, child)]
        leaf = self.weights.leaves[2] if height == 3 else 0.0
        complete((children, node), number, leaf, self.weights.largest)
        return children

    def _stump_spectra(self, node: Counts, number: int) -> Bands:
        sizes, errors = node.sizes[:number], node.errors[:number, : node.questions]
        bands, masses = Bands.zeros(0 * sizes, sizes), np.tile(self.weights.stumps, number)
        for k in (errors, sizes[:, None] - errors):
            self._merge.at(bands.values, (bands.bounds[:, :1] + k).ravel(), masses)
        if self.weights.depth > 1:
            complete((bands, node), number, 0.0, self.weights.largest)
        return bands

    def _add_squares(self, children: Bands, path: Path, node: Counts, ceiling: Ints) -> None:
        ceiling = np.where(np.repeat(node.ask, 2) > 0, ceiling, -1)

        def work(pair: tuple[schedule.Span, schedule.Span]) -> None:
            add_squares((children, ceiling, Square.empty(node), node), *pair, self.weights.largest)

        pieces = 1 if path else schedule.pieces(cost.squares_cost(node.questions, node.sizes[0]))
        rounds = schedule.tournament(node.questions, pieces)
        list(schedule.in_rounds(work, rounds, None if path else _TITLE))

    def _spectrum(self, path: Path) -> Floats:
        weights, node = self.weights, self.counts(path)
        height, size, ceiling = weights.depth - len(path), int(node.sizes[0]), node.sizes
        if self._ceilings is not None and height == 3:
            if path not in self._ceilings:
                return np.zeros(size + 1)
            ceiling = self._ceilings[path]
        children = self._find_children(path, node, ceiling)
        self._fewest[path] = children.low.copy()
        if self._keeps:
            self._kept[path] = children
        total = Bands.zeros(np.array([0]), np.array([size]))
        spectrum = total.entries(0)

        # Each split convolves its wider child's atoms with its other child, which is read shifted.
        lengths = (children.high - children.low).reshape(-1, 2)
        asked = np.flatnonzero((weights.ask > 0) & (lengths.min(axis=1) >= 0))
        wider = 2 * asked + lengths[asked].argmax(axis=1)
        shifts = np.outer(node.sizes[wider], [-1, 1, 1])
        shifted = Bands(children.values, children.bounds[wider ^ 1] + shifts)

        def work(task: tuple[schedule.Span, schedule.Span]) -> tuple[slice, Floats]:
            some, (start, stop) = np.arange(*task[0]), task[1]
            out = Bands.zeros(np.array([start]), np.array([stop - 1]))
            bands = out.take(0 * some), shifted.take(some), children.take(wider[some])
            correlate_bands(*bands, weights.ask[asked[some]], largest=weights.largest)
            return slice(start, stop), out.entries(0)

        pieces = 1 if path else schedule.pieces(cost.splits_cost(node.questions, size))
        ranges = schedule.spans(min(size // 2, int(ceiling[0])) + 1, pieces // node.questions)
        tasks = list(product(schedule.spans(len(asked), pieces), ranges))
        for counts, masses in schedule.in_order(work, tasks, None if path else _TITLE):
            self._merge(spectrum[counts], masses, out=spectrum[counts])
        complete((total, node), 1, weights.leaves[height], weights.largest)
        return spectrum


def correlate_bands(
    targets: Bands, sources: Bands, spectra: Bands, scales: Floats, *, largest: bool = False
) -> None:
    """Add to each target at j the sum over i of scale * spectrum[i] * source[i + j]."""
    length = spectra.high.max(initial=0) + 1
    arrays = targets, sources, spectra, scales, np.empty(length, np.int64), np.empty(length)
    correlate_each(arrays, len(scales), largest)
