"""The error spectrum of all trees, by dynamic programming.

The likelihood of equation (12) sees a tree h only through its k errors on the m rows. So every rule
needs only the spectrum

    w(k) = sum of pi(h) over the trees h with k errors.

A *node* is the set of rows that its path of answers lets through, and its spectrum S is that same
sum over the subtrees that could hang there. The node is a leaf with one of two labels, or it splits
on a question c. Then its errors are the sum of its two children's, which are independent under the
prior. So, with the factors of `Weights`,

    S[k] = leaf * (the number of labels that make k errors on the node's rows)
           + sum over c of ask[c] * sum over i of S_yes(c)[i] * S_no(c)[k - i],

and the root's S is w. With a maximum in place of each sum, the same recursion gives the largest
prior of a single tree with k errors, which MDL needs.

All terms are positive, so the far tail, in which the posterior lives, keeps its relative accuracy.
A fast Fourier transform of the convolution would lose it.

Three things save work.

- The order of a path's answers does not change its rows, so a path is kept sorted and done once.
- The lowest three levels are done together, in `kernels.spectra`, and not stored. The spectra of
  higher nodes are always stored, and those of height 2 if memory allows.
- A caller who needs only few errors sets *ceilings*. If a node may make at most K errors, then a
  child may make at most K less the fewest that its sibling makes.
"""

import math
from collections.abc import Mapping
from itertools import combinations_with_replacement, product

import numpy as np

from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.trees import cost, schedule
from bayesnoise._classes.trees.kernels.bands import correlate_each
from bayesnoise._classes.trees.kernels.layout import Bands, Counts, Rows, Square
from bayesnoise._classes.trees.kernels.spectra import add_squares, complete
from bayesnoise._classes.trees.kernels.squares import count_children
from bayesnoise._classes.trees.schedule import Span
from bayesnoise._classes.trees.vectors import LANES, padded
from bayesnoise._classes.trees.weights import Weights

# The children that lead to a node, as 2 c for yes and 2 c + 1 for no to question c.
Path = tuple[int, ...]
ROOT: Path = ()
# The ceiling of a child that does not matter at all.
_UNWANTED = -1

_TITLE = "Counting trees"
# The children's spectra of one level are kept, to speed up votes and draws, if they fit in this.
_KEPT_BYTES = 1.5e8


def extend(path: Path, child: int) -> Path:
    """Return the path to a child."""
    return tuple(sorted((*path, child)))


def pieces_at(path: Path, work: float) -> int:
    """Return the number of pieces of one node's work. Below the root, a node is itself a piece."""
    return schedule.pieces(work) if path == ROOT else 1


def title_at(path: Path, title: str) -> str | None:
    """Return the title under which a node's pieces go to threads, which only the root's do."""
    return title if path == ROOT else None


class Recursion:
    """The spectra of the upper nodes, and the means to find any other node's again.

    Parameters
    ----------
    rows, weights
        The data and the prior.
    ceilings : mapping, optional
        What `ceilings` of a full recursion returned. The spectra are then right only up to the
        count for which those were set.

    Attributes
    ----------
    spectra : dict
        The spectrum of the root, and of each node of height 3 or more, by path.
    """

    def __init__(
        self, rows: Rows, weights: Weights, ceilings: Mapping[Path, Ints] | None = None
    ) -> None:
        self.rows = rows
        self.weights = weights
        self.spectra: dict[Path, Floats] = {}
        self._ceilings = ceilings
        self._wrong = rows.wrong_by_strip()
        self._stumps = np.zeros(padded(len(weights.stumps)))
        self._stumps[: len(weights.stumps)] = weights.stumps
        self._merge = np.maximum if weights.largest else np.add
        # For each node in `spectra`: its children's fewest errors, and perhaps their spectra.
        self._fewest: dict[Path, Ints] = {}
        self._kept: dict[Path, Bands] = {}

        root = self.counts(ROOT, questions=1)
        if weights.depth == 1:
            self.spectra[ROOT] = self._stump_spectra(root, 1).entries(0)
            return
        longest = max(weights.depth - 3, 0)
        for length in range(longest, -1, -1):
            self._fill_level(length, int(root.sizes[0]))

    def counts(self, path: Path, questions: int | None = None) -> Counts:
        """Count the rows of a node's children, under all questions or only the first few."""
        yes = self.rows.yes
        rows = yes[0].copy()
        for child in path:
            question, is_no = divmod(child, 2)
            rows &= ~yes[question] if is_no else yes[question]
        asked = questions or len(yes)
        width = len(self._stumps)
        node = Counts(
            rows=rows,
            sizes=np.empty(2 * asked, np.int64),
            errors=np.empty((2 * asked, width), np.int32),
            yes=yes,
            wrong=self._wrong,
            ask=self.weights.ask,
            stumps=self._stumps,
            words=len(rows),
            questions=len(yes),
            width=width,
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
        """Return the ceilings under which a `Recursion` is right up to `most` errors.

        For each node of height 3 that matters, they are the most errors that matter in each child.
        """
        if self.weights.depth < 3:
            return None
        limits = {ROOT: most}
        for _ in range(self.weights.depth - 3):
            below: dict[Path, int] = {}
            for path, limit in limits.items():
                ceiling = self._ceiling(path, limit).tolist()
                for child in range(2, len(ceiling)):
                    # Several parents lead to one node, and the most generous counts.
                    child_path = extend(path, child)
                    if ceiling[child] > below.get(child_path, _UNWANTED):
                        below[child_path] = ceiling[child]
            limits = below
        return {path: self._ceiling(path, limit) for path, limit in limits.items()}

    def _ceiling(self, path: Path, most: int) -> Ints:
        """Return the most errors of each child that leave the node within `most`."""
        fewest = self._fewest[path]
        siblings = np.arange(len(fewest)) ^ 1
        ceiling = most - fewest[siblings]
        ceiling[ceiling < fewest] = _UNWANTED
        ceiling[0] = most
        return ceiling

    def _fill_level(self, length: int, m: int) -> None:
        """Find the spectra of all the nodes whose paths have this length."""
        children = range(2, 2 * len(self.weights.ask))
        paths = list(combinations_with_replacement(children, length))
        entries_a_child = math.ldexp(m, -length - 1) + 2 * LANES
        size = len(paths) * len(children) * entries_a_child * np.dtype(float).itemsize
        keep = length == 0 or (size <= _KEPT_BYTES and self._ceilings is None)
        title = _TITLE if length else None
        found = schedule.in_order(lambda path: self._spectrum(path, keep), paths, title)
        self.spectra.update(zip(paths, found, strict=True))

    def _spectrum(self, path: Path, keep: bool) -> Floats:
        """Return one node's spectrum, and perhaps `keep` those of its children."""
        node = self.counts(path)
        height = self.weights.depth - len(path)
        ceiling = node.sizes
        if self._ceilings is not None and height == 3:
            if path not in self._ceilings:
                return np.zeros(node.sizes[0] + 1)
            ceiling = self._ceilings[path]
        children = self._find_children(path, node, ceiling)
        self._fewest[path] = children.low.copy()
        if keep:
            self._kept[path] = children

        own = Bands.up_to(node.sizes[:1])
        spectrum = own.entries(0)
        self._add_splits(spectrum, path, node, children, int(ceiling[0]))
        complete((own, node), 1, self.weights.leaves[height], self.weights.largest)
        return spectrum

    def _add_splits(
        self, spectrum: Floats, path: Path, node: Counts, children: Bands, most: int
    ) -> None:
        """Add each question's convolution to the lower half of a spectrum, up to `most` errors."""
        ask = self.weights.ask
        lengths = (children.high - children.low).reshape(-1, 2)
        asked = np.flatnonzero((ask > 0) & (lengths.min(axis=1) >= 0))
        # The wider child is read as atoms. Its sibling is moved up, as `kernels.bands` explains.
        wider = 2 * asked + lengths[asked].argmax(axis=1)
        moved = children.take(wider ^ 1).moved_up(node.sizes[wider])

        def work(task: tuple[Span, Span]) -> tuple[slice, Floats]:
            splits, (start, stop) = task
            some = np.arange(*splits)
            out = Bands.zeros(np.array([start]), np.array([stop - 1]))
            correlate_bands(
                targets=out.take(np.zeros_like(some)),  # All the splits add to the one array.
                sources=moved.take(some),
                spectra=children.take(wider[some]),
                scales=ask[asked[some]],
                largest=self.weights.largest,
            )
            return slice(start, stop), out.entries(0)

        # The work is cut by question, and by error count too if that makes too few pieces.
        size = int(node.sizes[0])
        pieces = pieces_at(path, cost.splits_cost(node.questions, size))
        split_spans = schedule.spans(len(asked), pieces)
        count_spans = schedule.spans(min(size // 2, most) + 1, pieces // node.questions)
        tasks = list(product(split_spans, count_spans))
        for counts, masses in schedule.in_order(work, tasks, title_at(path, _TITLE)):
            self._merge(spectrum[counts], masses, out=spectrum[counts])

    def _find_children(self, path: Path, node: Counts, ceiling: Ints) -> Bands:
        """Return the spectra of a node's children, each right up to its ceiling."""
        height = self.weights.depth - len(path)
        n_children = len(node.sizes)
        if height == 2:
            return self._stump_spectra(node, n_children)
        children = Bands.up_to(node.sizes)
        if height == 3:
            self._add_squares(children, path, node, np.minimum(ceiling, node.sizes // 2))
            leaf = self.weights.leaves[2]
        else:
            for child in range(2, n_children):
                children.entries(child)[:] = self.spectra[extend(path, child)]
            leaf = 0.0  # The stored spectra have their leaves.
        complete((children, node), n_children, leaf, self.weights.largest)
        return children

    def _stump_spectra(self, node: Counts, number: int) -> Bands:
        """Return the spectra of the first children, as nodes of height 1."""
        sizes = node.sizes[:number]
        errors = node.errors[:number, : node.questions]
        bands = Bands.up_to(sizes)
        priors = np.tile(self.weights.stumps, number)
        for k in (errors, sizes[:, None] - errors):  # The stumps, and then their negations.
            places = bands.origin[:, None] + k
            self._merge.at(bands.values, places.ravel(), priors)
        if self.weights.depth > 1:  # To find the bands. Stump 0 has brought the leaves.
            complete((bands, node), number, 0.0, self.weights.largest)
        return bands

    def _add_squares(self, children: Bands, path: Path, node: Counts, ceiling: Ints) -> None:
        """Add their splits to the children of a node of height 3."""
        is_asked = np.repeat(node.ask > 0, 2)
        ceiling = np.where(is_asked, ceiling, _UNWANTED)

        def work(pair: tuple[Span, Span]) -> None:
            arrays = children, ceiling, Square.empty(node), node
            add_squares(arrays, *pair, self.weights.largest)

        pieces = pieces_at(path, cost.squares_cost(node.questions, node.sizes[0]))
        rounds = schedule.tournament(node.questions, pieces)
        list(schedule.in_rounds(work, rounds, title_at(path, _TITLE)))


def correlate_bands(
    targets: Bands, sources: Bands, spectra: Bands, scales: Floats, *, largest: bool = False
) -> None:
    """Add to each target at j the sum over i of scale * spectrum[i] * source[i + j]."""
    most_atoms = spectra.high.max(initial=0) + 1
    places = np.empty(most_atoms, np.int64)
    masses = np.empty(most_atoms)
    correlate_each((targets, sources, spectra, scales, places, masses), len(scales), largest)
