"""The exact vote of all trees, by the outside pass of the inside-outside algorithm.

Every rule's posterior Q is fixed by its *weighting* q, the probability q[k] of making k errors:

    Q(h) = pi(h) * q[k] / w(k),    for a tree h with k errors.

The vote for a label at x is the sum of Q(h) over the trees that give x that label. Each tree sends
x to one leaf, so the vote is a sum over the leaves that x can reach, of the mass of the trees that
have that leaf.

That mass comes from *outside weights*. A node's outside weight O[j] sums over all that the rest of
the tree can be, given that the node's own subtree makes j errors. With `recursion`'s spectra S,

    O_root[k]  = q[k] / w(k),
    O_child[j] = ask[c] * sum over i of S_sibling[i] * O_parent[i + j],

summed over the parents that lead to the child, and a leaf that makes e errors has the mass
``leaf * O[e]``. Where q is exactly zero so is the outside weight, and that work is skipped.

This module passes the weights down to the nodes of height 3, and `kernels.votes` does the rest.
Outside weights have a row for each of a batch of weightings, which share one pass.
"""

import math
from collections.abc import Iterator
from functools import reduce
from operator import iadd

import numpy as np

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.trees import cost, schedule
from bayesnoise._classes.trees.kernels.blocks import BATCH, Blocks, Sums
from bayesnoise._classes.trees.kernels.layout import Bands, Counts, Square
from bayesnoise._classes.trees.kernels.votes import add_votes
from bayesnoise._classes.trees.recursion import (
    ROOT,
    Path,
    Recursion,
    correlate_bands,
    extend,
    pieces_at,
    title_at,
)
from bayesnoise._classes.trees.schedule import Span

_TITLE = "Voting"
# A batch of weightings may take this much memory, of which each row to vote on takes so many
# floats a weighting, in the results of the pieces that are held at once.
_BATCH_BYTES = 3e8
_FLOATS_A_ROW = 32
# From this many weightings on, it pays to sum a whole batch side by side.
_SIDE_BY_SIDE = 5
# Larger blocks mean fewer passes over the rows, and more pairs of states to sum for each. They
# balance at about this many rows for each pair of states, within these numbers of states.
_ROWS_A_GROUP_IN_TURN = 4
_ROWS_A_GROUP_SIDE_BY_SIDE = 36
_FEWEST_STATES = 9
_MOST_STATES = 36
# Outside weights are scaled up to this, so that the products below them stay clear of underflow.
_LARGEST_WEIGHT = 2.0**900


def label_mass(recursion: Recursion, answers: Bools, columns: Ints, q: Floats) -> Floats:
    """Return each label's mass for each weighting and row, as `Tally.label_mass` does.

    `answers` has shape (questions, rows), and `columns` gives each question's column.
    """
    m = q.shape[1] - 1
    # Negating a tree turns k errors into m - k and swaps the labels, so those counts go together.
    either_way = (q + q[:, ::-1]).any(axis=0)
    counts = np.flatnonzero(either_way[: m // 2 + 1])
    if len(counts) >= len(q):
        return _in_batches(recursion, answers, columns, q)

    # With fewer counts than weightings, it is cheaper to vote once for each count.
    one_count_each = (counts[:, None] == np.arange(m + 1)).astype(float)
    by_count = _in_batches(recursion, answers, columns, one_count_each)
    has_mirror = 2 * counts < m
    swapped = by_count[has_mirror, :, ::-1]
    lower = np.tensordot(q[:, counts], by_count, 1)
    upper = np.tensordot(q[:, m - counts[has_mirror]], swapped, 1)
    return lower + upper


def _in_batches(recursion: Recursion, answers: Bools, columns: Ints, q: Floats) -> Floats:
    """Vote for as many weightings at a time as memory allows."""
    n_questions, n_rows = answers.shape
    out = np.zeros((len(q), n_rows, 2))
    if not out.size:
        return out
    blocks = Blocks.of(answers, columns, _most_states(recursion.weights.depth, n_rows, len(q)))
    spectrum = recursion.spectra[ROOT]
    upper_floats = sum(map(len, recursion.spectra.values()))
    floats = upper_floats + n_questions * len(spectrum) + _FLOATS_A_ROW * n_rows
    batch = int(np.clip(_BATCH_BYTES / (out.itemsize * floats), 1, BATCH))
    # A batch visits the nodes that any of its weightings needs, so the narrow ones go together.
    order = np.argsort(np.count_nonzero(q, axis=1), kind="stable")
    for start in range(0, len(q), batch):
        chosen = order[start : start + batch]
        root, exponents = _root_weights(q[chosen], spectrum)
        masses = _vote(recursion, answers, blocks, root)
        out[chosen] = np.ldexp(masses, exponents[..., None])
    return out


def _most_states(depth: int, n_rows: int, n_weightings: int) -> float:
    """Return the number of states that a block of questions may have."""
    rows_a_node = math.ldexp(n_rows, -max(depth - 3, 0))
    side_by_side = n_weightings >= _SIDE_BY_SIDE
    rows_a_group = _ROWS_A_GROUP_SIDE_BY_SIDE if side_by_side else _ROWS_A_GROUP_IN_TURN
    return np.clip(math.sqrt(rows_a_node / rows_a_group), _FEWEST_STATES, _MOST_STATES)


def _root_weights(q: Floats, spectrum: Floats) -> tuple[Floats, Ints]:
    """Return q / w as ``weights * 2**exponents``, for each weighting. That scaling is exact."""
    _, exponents = np.frexp(q.max(axis=1, keepdims=True))
    weights = np.ldexp(q, -exponents) / np.where(spectrum > 0, spectrum, np.inf)
    # The largest q is now at least 1/2, and so is its weight, unless no tree makes that count.
    largest = np.maximum(weights.max(axis=1, keepdims=True), 0.5)
    _, lift = np.frexp(_LARGEST_WEIGHT / largest)
    return np.ldexp(weights, lift), exponents - lift


def _vote(recursion: Recursion, answers: Bools, blocks: Blocks, root: Floats) -> Floats:
    """Return the mass of each label on each row, from the root's outside weights."""
    weights = recursion.weights
    out = np.zeros((len(root), answers.shape[1], 2))
    lowest = []
    for path, outside in _outside_pass(recursion, root):
        height = weights.depth - len(path)
        if height >= 3:
            errors = recursion.counts(path, questions=1).leaf_errors()[0]
            out[:, _reaching(path, answers)] += weights.leaves[height] * outside[:, None, errors]
        if height <= 3:
            lowest.append((path, outside))

    def work(task: tuple[Path, Floats]) -> tuple[Ints, Floats]:
        path, outside = task
        rows = _reaching(path, answers)
        return rows, _vote_below(recursion, path, outside, blocks.take(rows))

    title = _TITLE if weights.depth > 3 else None  # Or else the root is the only task.
    for rows, masses in schedule.in_order(work, lowest, title):
        out[:, rows] += masses
    return out


def _reaching(path: Path, answers: Bools) -> Ints:
    """Return the rows that a path lets through."""
    passes = answers[0].copy()
    for child in path:
        question, is_no = divmod(child, 2)
        passes &= ~answers[question] if is_no else answers[question]
    return np.flatnonzero(passes)


def _outside_pass(recursion: Recursion, root: Floats) -> Iterator[tuple[Path, Floats]]:
    """Yield the root, and each node of height 3 or more that has outside weights, with those."""
    level = {ROOT: root} if root.any() else {}
    for _ in range(recursion.weights.depth - 3):
        yield from level.items()
        below: dict[Path, Floats] = {}
        for path, outside in with_progress(level.items(), len(level), _TITLE):
            node = recursion.counts(path)
            outsides = _outside_children(recursion, path, node, outside)
            for index in np.flatnonzero(outsides.high >= 0).tolist():
                found = outsides.entries(index)
                if not found.any():
                    continue
                weighting, child = divmod(index, len(node.sizes))
                zeros = np.zeros((len(root), node.sizes[child] + 1))
                total = below.setdefault(extend(path, child), zeros)
                low = outsides.low[index]
                total[weighting, low : low + len(found)] += found
        level = below
    yield from level.items()


def _outside_children(recursion: Recursion, path: Path, node: Counts, outside: Floats) -> Bands:
    """Return the outside weights of a node's children, for one weighting after another."""
    parents = _as_bands(outside)
    spectra = recursion.children(path, node, int(parents.high.max()))
    n_children = len(node.sizes)
    weighting, child = np.divmod(np.arange(len(outside) * n_children), n_children)
    sibling = child ^ 1
    # The errors of each child that can bring its parent's to where the weight is not zero.
    low = np.maximum(spectra.low[child], parents.low[weighting] - spectra.high[sibling])
    high = np.minimum(spectra.high[child], parents.high[weighting] - spectra.low[sibling])
    matters = (low <= high) & (child > 1)
    outsides = Bands.zeros(np.where(matters, low, 0), np.where(matters, high, -1))
    indices = np.flatnonzero(matters)

    def work(span: Span) -> None:
        some = indices[slice(*span)]
        correlate_bands(
            targets=outsides.take(some),
            sources=parents.take(weighting[some]),
            spectra=spectra.take(sibling[some]),
            scales=node.ask[child[some] // 2],
        )

    widest = float((parents.high - parents.low).max())
    spans = schedule.spans(len(indices), pieces_at(path, len(outsides.values) * widest))
    list(schedule.in_order(work, spans, title_at(path, _TITLE)))
    return outsides


def _vote_below(recursion: Recursion, path: Path, outside: Floats, blocks: Blocks) -> Floats:
    """Add up the leaves in the lowest three levels below a node, for the rows that reach it.

    The kernel knows only trees of height 3. A shallower tree is made one by asking question 0,
    which leads every row back to the same node, once or twice at the top.
    """
    depth = recursion.weights.depth
    batch = len(outside)
    n_rows, n_blocks = blocks.rows.shape
    if not n_rows:
        return np.zeros((batch, 0, 2))

    all_pairs = np.column_stack(np.triu_indices(n_blocks))
    leaf = recursion.weights.leaves[-1]  # It is the same at every height above 0.
    if depth == 1:
        node = recursion.counts(path, questions=1)
        only_question_zero = np.zeros_like(node.ask)
        only_question_zero[0] = 1.0
        node = node._replace(ask=only_question_zero)
        outsides = _as_bands(outside, 2 * node.questions)
        first_questions = 1
        pairs = all_pairs[:1]
        leaf = 0.0  # Stump 0 brings the root's leaves.
    elif depth == 2:
        node = recursion.counts(path)
        outsides = _as_bands(outside, 2 * node.questions)
        first_questions = 1
        pairs = all_pairs[:n_blocks]
    else:
        node = recursion.counts(path)
        outsides = _outside_children(recursion, path, node, outside)
        first_questions = node.questions
        pairs = all_pairs
    ceiling = outsides.high.reshape(batch, -1).max(axis=0)
    stops = _leaf_masses(node, outsides, batch, leaf)
    side_by_side = batch >= _SIDE_BY_SIDE

    def work(span: Span) -> Floats:
        some = pairs[slice(*span)].copy()
        sums = Sums.empty(blocks, node, first_questions, batch, side_by_side)
        out = np.zeros((n_rows, 2, BATCH) if side_by_side else (batch, n_rows, 2))
        arrays = out, some, blocks, sums, outsides, ceiling, stops, Square.empty(node), node
        if side_by_side:
            add_votes(arrays, len(some), first_questions, None, True)
        else:
            add_votes(arrays, len(some), first_questions, True, None)
        return out

    pair_cost = cost.block_pair_cost(node.questions, node.sizes[0], len(all_pairs), n_rows)
    spans = schedule.spans(len(pairs), pieces_at(path, len(pairs) * pair_cost))
    total = reduce(iadd, schedule.in_order(work, spans, title_at(path, _TITLE)))
    return total.transpose(2, 0, 1)[:batch] if side_by_side else total


def _leaf_masses(node: Counts, outsides: Bands, batch: int, leaf: float) -> Floats:
    """Return the mass of the trees in which a child is a leaf, by weighting, child and label."""
    errors = node.leaf_errors()
    counted = len(errors)
    bounds = outsides.bounds.reshape(batch, -1, 3)[:, :counted]
    origin, low, high = np.split(bounds, 3, axis=2)
    in_band = (low <= errors) & (errors <= high)
    places = np.where(in_band, origin + errors, 0)
    masses = np.zeros((batch, 2 * node.questions, 2))
    masses[:, :counted] = np.where(in_band, leaf * outsides.values[places], 0.0)
    return masses


def _as_bands(outside: Floats, children: int = 1) -> Bands:
    """Return bands in which child 0 has these outside weights, and any others have none."""
    low = np.zeros(len(outside) * children, np.int64)
    high = np.full_like(low, -1)  # An empty band.
    indices = range(0, len(low), children)
    for index, weights in zip(indices, outside, strict=True):
        held = np.flatnonzero(weights)
        if len(held):
            low[index] = held[0]
            high[index] = held[-1]
    bands = Bands.zeros(low, high)
    for index, weights in zip(indices, outside, strict=True):
        bands.entries(index)[:] = weights[low[index] : high[index] + 1]
    return bands
