"""The exact vote of all trees, by the outside pass of the inside-outside algorithm.

A posterior weighs a tree with k errors by its prior times q[k] / w(k). That ratio is the root's
*outside weight* at k. A child's outside weight at j sums over all that can happen around it:

    outside_child[j] = ask[c] * sum over i of S_sibling[i] * outside_parent[i + j].

A leaf's posterior mass is its prior times its outside weight at its own errors, and a row's vote
adds up the leaves that it reaches. Where q is exactly zero so is the outside weight, and that work
is skipped. Outside weights have a row for each of a batch of weightings q.
"""

import math
from collections.abc import Iterator
from functools import reduce
from operator import iadd

import numpy as np

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.trees import cost, schedule
from bayesnoise._classes.trees.kernels.layout import BATCH, Bands, Blocks, Counts, Square, Sums
from bayesnoise._classes.trees.kernels.votes import add_votes
from bayesnoise._classes.trees.recursion import Path, Recursion, correlate_bands, extend

_TITLE = "Voting"
_BATCH_BYTES = 3e8
# From this many weightings on, it pays to sum a whole batch side by side.
_SIDE_BY_SIDE = 5
# Outside weights are scaled up to this, so that the products below them stay clear of underflow.
_LARGEST_WEIGHT = 2.0**900


def label_mass(recursion: Recursion, answers: Bools, columns: Ints, q: Floats) -> Floats:
    """Return each label's mass for each weighting and row, as `Tally.label_mass` does.

    `answers` has shape (questions, rows), and `columns` gives each question's column.
    """
    m = q.shape[1] - 1
    held = np.flatnonzero((q + q[:, ::-1]).any(axis=0)[: m // 2 + 1])
    if len(held) >= len(q):
        return _in_batches(recursion, answers, columns, q)
    # With fewer counts than weightings, it is cheaper to vote once for each count.
    each = _in_batches(recursion, answers, columns, 1.0 * (held[:, None] == np.arange(m + 1)))
    # Negating a tree turns k errors into m - k and swaps the labels.
    mirrored = 2 * held < m
    negations = np.tensordot(q[:, m - held[mirrored]], each[mirrored, :, ::-1], 1)
    return np.tensordot(q[:, held], each, 1) + negations


def _in_batches(recursion: Recursion, answers: Bools, columns: Ints, q: Floats) -> Floats:
    spectrum, (questions, n) = recursion.spectra[()], answers.shape
    out = np.zeros((len(q), n, 2))
    if not out.size:
        return out
    # Larger blocks mean fewer passes over the rows, and more pairs of states to sum for each.
    rows_a_node = math.ldexp(n, -max(recursion.weights.depth - 3, 0))
    most_states = math.sqrt(rows_a_node) / (6 if len(q) >= _SIDE_BY_SIDE else 2)
    blocks = Blocks.of(answers, columns, np.clip(most_states, 9, 36))
    cells = sum(map(len, recursion.spectra.values())) + questions * len(spectrum) + 32 * n
    batch = int(np.clip(_BATCH_BYTES / (8 * cells), 1, BATCH))
    # A batch visits the nodes that any of its weightings needs, so the narrow ones go together.
    order = np.argsort(np.count_nonzero(q, axis=1), kind="stable")
    for chosen in np.split(order, range(batch, len(q), batch)):
        # Scaling by powers of two loses nothing.
        exponent = np.frexp(q[chosen].max(axis=1, keepdims=True))[1]
        outside = np.ldexp(q[chosen], -exponent) / np.where(spectrum > 0, spectrum, np.inf)
        lift = np.frexp(_LARGEST_WEIGHT / np.maximum(outside.max(axis=1, keepdims=True), 0.5))[1]
        mass = _vote(recursion, answers, blocks, np.ldexp(outside, lift))
        out[chosen] = np.ldexp(mass, (exponent - lift)[..., None])
    return out


def _vote(recursion: Recursion, answers: Bools, blocks: Blocks, root: Floats) -> Floats:
    weights, out = recursion.weights, np.zeros((len(root), answers.shape[1], 2))

    def reaching(path: Path) -> Ints:
        return np.flatnonzero(np.all([answers[0], *(answers[c // 2] != c % 2 for c in path)], 0))

    lowest = []
    for path, outside in _outside_pass(recursion, root):
        height = weights.depth - len(path)
        if height >= 3:
            errors = _leaf_errors(recursion.counts(path, 1))[0]
            out[:, reaching(path)] += weights.leaves[height] * outside[:, None, errors]
        if height <= 3:
            lowest.append((path, outside))

    def work(task: tuple[Path, Floats]) -> tuple[Ints, Floats]:
        rows = reaching(task[0])
        return rows, _vote_below(recursion, *task, blocks.take(rows))

    for rows, mass in schedule.in_order(work, lowest, _TITLE if weights.depth > 3 else None):
        out[:, rows] += mass
    return out


def _outside_pass(recursion: Recursion, root: Floats) -> Iterator[tuple[Path, Floats]]:
    """Yield the root, and each node of height 3 or more that has outside weights, with those."""
    level: dict[Path, Floats] = {(): root} if root.any() else {}
    for _ in range(recursion.weights.depth - 3):
        yield from level.items()
        below: dict[Path, Floats] = {}
        for path, outside in with_progress(level.items(), len(level), _TITLE):
            node = recursion.counts(path)
            outsides = _outside_children(recursion, path, node, outside)
            for index in np.flatnonzero(outsides.high >= 0).tolist():
                r, child = divmod(index, len(node.sizes))
                if (found := outsides.entries(index)).any():
                    shape = len(root), node.sizes[child] + 1
                    total = below.setdefault(extend(path, child), np.zeros(shape))
                    total[r, outsides.low[index] : outsides.high[index] + 1] += found
        level = below
    yield from level.items()


def _outside_children(recursion: Recursion, path: Path, node: Counts, outside: Floats) -> Bands:
    """Return the outside weights of a node's children, one weighting after another."""
    parents = _as_bands(outside)
    children = recursion.children(path, node, int(parents.high.max()))
    r, child = np.divmod(np.arange(len(outside) * len(node.sizes)), len(node.sizes))
    # The errors of each child that can bring its parent's to where the weight is not zero.
    low = np.maximum(children.low[child], parents.low[r] - children.high[child ^ 1])
    high = np.minimum(children.high[child], parents.high[r] - children.low[child ^ 1])
    held = (low <= high) & (child > 1)
    outsides, indices = Bands.zeros(low * held, np.where(held, high, -1)), np.flatnonzero(held)

    def work(span: schedule.Span) -> None:
        some = indices[slice(*span)]
        bands = outsides.take(some), parents.take(r[some]), children.take(child[some] ^ 1)
        correlate_bands(*bands, node.ask[child[some] // 2])

    effort = len(outsides.values) * float((parents.high - parents.low).max())
    spans = schedule.spans(len(indices), 1 if path else schedule.pieces(effort))
    list(schedule.in_order(work, spans, None if path else _TITLE))
    return outsides


def _vote_below(recursion: Recursion, path: Path, outside: Floats, blocks: Blocks) -> Floats:
    """Add up the leaves in the lowest three levels. A shallower tree starts with question 0."""
    depth, batch, n_rows = recursion.weights.depth, len(outside), len(blocks.yes)
    if not n_rows:
        return np.zeros((batch, 0, 2))
    node, leaf = recursion.counts(path, 1 if depth == 1 else None), recursion.weights.leaves[-1]
    if depth >= 3:
        outsides, first_questions = (
            _outside_children(recursion, path, node, outside),
            node.questions,
        )
    else:
        outsides, first_questions = _as_bands(outside, 2 * node.questions), 1
    if depth == 1:
        node, leaf = node._replace(ask=1.0 * (np.arange(node.questions) == 0)), 0.0
    bounds = outsides.bounds.reshape(batch, -1, 3)
    ceiling, stops = bounds[..., 2].max(axis=0), np.zeros((batch, 2 * node.questions, 2))
    origin, low, high = np.split(bounds[:, : len(node.sizes)], 3, axis=2)
    errors = _leaf_errors(node)
    held = (low <= errors) & (errors <= high)
    stops[:, : len(errors)] = leaf * held * outsides.values[held * (origin + errors)]
    side_by_side, n_blocks = batch >= _SIDE_BY_SIDE, blocks.rows.shape[1]
    pairs = np.column_stack(np.triu_indices(n_blocks))
    share, pairs = 1 / len(pairs), pairs[: {1: 1, 2: n_blocks}.get(depth)]

    def work(span: schedule.Span) -> Floats:
        out = np.zeros((n_rows, 2, BATCH) if side_by_side else (batch, n_rows, 2))
        some, square = pairs[slice(*span)].copy(), Square.empty(node)
        sums = Sums.empty(blocks, node, first_questions, batch, side_by_side)
        arrays = out, some, blocks, sums, outsides, ceiling, stops, square, node
        way = (None, True) if side_by_side else (True, None)
        add_votes(arrays, len(some), first_questions, *way)
        return out

    a_pair = share * cost.squares_cost(node.questions, node.sizes[0]) + 4 * node.questions * n_rows
    spans = schedule.spans(len(pairs), 1 if path else schedule.pieces(len(pairs) * a_pair))
    total = reduce(iadd, schedule.in_order(work, spans, None if path else _TITLE))
    return total.transpose(2, 0, 1)[:batch] if side_by_side else total


def _leaf_errors(node: Counts) -> Ints:
    """Return the errors of each child, if it is a leaf with the first or the second label."""
    return np.column_stack([node.sizes - node.errors[:, 0], node.errors[:, 0]])


def _as_bands(outside: Floats, children: int = 1) -> Bands:
    """Return bands in which child 0 has these outside weights, and any others have none."""
    low, high = np.zeros((2, len(outside) * children), np.int64) - [[0], [1]]
    for r, weights in enumerate(outside):
        if len(held := np.flatnonzero(weights)):
            low[r * children], high[r * children] = held[0], held[-1]
    bands = Bands.zeros(low, high)
    for r, weights in enumerate(outside):
        bands.entries(r * children)[:] = weights[low[r * children] : high[r * children] + 1]
    return bands
