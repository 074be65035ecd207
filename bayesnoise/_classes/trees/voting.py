"""The exact vote of all trees, by running the recursion backwards.

A posterior weighs a tree with k errors by its prior times q[k] / w(k). Call that ratio the root's
*worth* at k. A child's worth at j sums over all that can happen outside it:

    worth_child[j] = ask[c] * sum over i of S_sibling[i] * worth_parent[i + j].

A leaf's posterior mass is its prior times its worth at its own errors, and a row's vote adds up the
leaves that it reaches. Where q is exactly zero so is the worth, and that work is skipped.
"""

from collections.abc import Iterator

import numpy as np

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.trees import cost, schedule
from bayesnoise._classes.trees.kernels.lanes import LANES
from bayesnoise._classes.trees.kernels.layout import Bands, Square
from bayesnoise._classes.trees.kernels.tables import Blocks, Sums
from bayesnoise._classes.trees.kernels.votes import add_votes, hand_down
from bayesnoise._classes.trees.recursion import Path, Recursion, extend

_TITLE = "Voting"
_BATCH_BYTES = 3e8
# Worths are scaled up to this, so that the products below them stay clear of underflow.
_LARGEST_WORTH = 2.0**900


def label_mass(recursion: Recursion, answers: Bools, columns: Ints, q: Floats) -> Floats:
    """Return each label's mass for each weighting and row, as `Tally.label_mass` does.

    `answers` has shape (questions, rows), and `columns` gives each question's column.
    """
    m, blocks = q.shape[1] - 1, Blocks.of(answers, columns)
    # Negating a tree turns k errors into m - k and swaps the labels.
    lower, upper = q[:, : m // 2 + 1], q[:, ::-1][:, : (m + 1) // 2]
    held = np.flatnonzero((q + q[:, ::-1]).any(axis=0)[: m // 2 + 1])
    if len(held) >= len(q):
        return _in_batches(recursion, answers, blocks, q)
    # With fewer counts than weightings, it is cheaper to vote once for each count.
    each = _in_batches(recursion, answers, blocks, 1.0 * (held[:, None] == np.arange(m + 1)))
    mirrored = held < upper.shape[1]
    return np.tensordot(lower[:, held], each, 1) + np.tensordot(
        upper[:, held[mirrored]], each[mirrored, :, ::-1], 1
    )


def ceilings(recursion: Recursion, most: int) -> dict[Path, Ints]:
    """Return the ceilings under which a `Recursion` is right up to `most` errors."""
    worth = (np.arange(len(recursion.spectra[()])) <= most)[:, None].astype(float)
    found = {}
    for path, reached in _descend(recursion, worth):
        if recursion.weights.depth - len(path) == 3:
            found[path] = np.full(2 * len(recursion.weights.ask), _window(reached)[1])
    if () in found:
        found[()][2:] = _windows(recursion.top, 0, most)[1][2:]
    return found


def _in_batches(recursion: Recursion, answers: Bools, blocks: Blocks, q: Floats) -> Floats:
    spectrum, out = recursion.spectra[()], np.zeros((len(q), answers.shape[1], 2))
    if not out.size:
        return out
    cells = sum(map(len, recursion.spectra.values())) + 32 * answers.shape[1]
    if recursion.weights.depth > 2:
        cells += int(np.maximum(recursion.top.high - recursion.top.low, 0).sum())
    batch = int(np.clip(_BATCH_BYTES / (8 * cells), 1, LANES))
    # A batch works wherever any of its weightings is not zero, so the narrow ones go together.
    order = np.argsort(np.count_nonzero(q, axis=1), kind="stable")
    for chosen in np.split(order, range(batch, len(q), batch)):
        # Scaling by powers of two loses nothing.
        weights = q[chosen].T
        exponent = np.frexp(weights.max(axis=0))[1]
        worth = np.ldexp(weights, -exponent) / np.where(spectrum > 0, spectrum, np.inf)[:, None]
        lift = np.frexp(_LARGEST_WORTH / np.maximum(worth.max(axis=0), 0.5))[1]
        mass = _vote(recursion, answers, blocks, np.ldexp(worth, lift))
        out[chosen] = np.ldexp(mass, exponent - lift).transpose(2, 0, 1)
    return out


def _vote(recursion: Recursion, answers: Bools, blocks: Blocks, worth: Floats) -> Floats:
    weights, out = recursion.weights, np.zeros((answers.shape[1], 2, worth.shape[1]))

    def reaching(path: Path) -> Ints:
        return np.flatnonzero(np.all([answers[0], *(answers[c // 2] != c % 2 for c in path)], 0))

    lowest = []
    for path, reached in _descend(recursion, worth):
        height = weights.depth - len(path)
        if height >= 3:
            own = recursion.counts(path, 1)[0]
            out[reaching(path)] += weights.leaves[height] * reached[[own[-1] - own[0], own[0]]]
        if height <= 3:
            lowest.append((path, reached))

    def work(task: tuple[Path, Floats]) -> tuple[Ints, Floats]:
        rows = reaching(task[0])
        return rows, _vote_below(recursion, *task, blocks._replace(rows=blocks.rows[rows]))

    for rows, mass in schedule.in_order(work, lowest, _TITLE if weights.depth > 3 else None):
        out[rows] += mass
    return out


def _descend(recursion: Recursion, worth: Floats) -> Iterator[tuple[Path, Floats]]:
    """Yield the root, and each node of height 3 or more that has any worth, with that worth."""
    level: dict[Path, Floats] = {(): worth} if worth.any() else {}
    batch = worth.shape[1]
    for _ in range(recursion.weights.depth - 3):
        yield from level.items()
        below: dict[Path, Floats] = {}
        for path, reached in with_progress(level.items(), len(level), _TITLE):
            counts = recursion.counts(path)
            worths = _children_worths(recursion, path, counts, reached)
            for child in np.flatnonzero(worths.high >= 0).tolist():
                if (found := worths.entries(child, batch)).any():
                    key, shape = extend(path, child), (counts[child, -1] + 1, batch)
                    total = below.setdefault(key, np.zeros(shape))
                    total[worths.low[child] : worths.high[child] + 1] += found
        level = below
    yield from level.items()


def _children_worths(recursion: Recursion, path: Path, counts: Ints, worth: Floats) -> Bands:
    children, ask = recursion.children(path, counts), recursion.weights.ask
    parent, (size, batch) = _as_bands(worth), worth.shape
    worths = Bands.zeros(*_windows(children, parent.low[0], parent.high[0]), batch)

    def work(span: schedule.Span) -> None:
        room = np.empty(size, np.int32), np.empty(size), np.empty(size, np.int32), np.empty(size)
        hand_down(worths, parent, children, ask, span, room, batch)

    pieces = (
        1 if path else schedule.pieces(len(worths.values) * float(parent.high[0] - parent.low[0]))
    )
    list(schedule.in_order(work, schedule.spans(len(ask), pieces), None if path else _TITLE))
    return worths


def _vote_below(recursion: Recursion, path: Path, worth: Floats, blocks: Blocks) -> Floats:
    """Add up the leaves in the lowest three levels. A shallower tree starts with question 0."""
    weights, batch, shape = recursion.weights, worth.shape[1], (len(blocks.rows), 2, worth.shape[1])
    if not len(blocks.rows):
        return np.zeros(shape)
    counts = recursion.counts(path, 1 if weights.depth == 1 else None)
    if weights.depth >= 3:
        worths = _children_worths(recursion, path, counts, worth)
    else:
        worths = _as_bands(worth, len(counts))
    ask, leaf = (np.ones(1), 0.0) if weights.depth == 1 else (weights.ask, weights.leaves[2])
    size, n_blocks = int(counts[0, -1]), len(blocks.questions) - 1
    firsts = range(n_blocks if weights.depth >= 3 else 1)
    pairs = np.array([(i, j) for i in firsts for j in range(i, n_blocks if len(ask) > 1 else 1)])
    problem = recursion.node(path), recursion.rows, counts, ask, weights.stumps, leaf

    def work(span: schedule.Span) -> Floats:
        out, square = np.zeros(shape), Square.empty(recursion.rows, size)
        sums = Sums.empty(blocks, size, batch)
        add_votes(out, pairs[slice(*span)], blocks, sums, worths, square, *problem)
        return out

    share = len(pairs) / (n_blocks * (n_blocks + 1) / 2)
    effort = share * cost.squares_cost(len(ask), size) + 8.0 * len(pairs) * blocks.rows.size
    spans = schedule.spans(len(pairs), 1 if path else schedule.pieces(effort))
    return sum(schedule.in_order(work, spans, None if path else _TITLE), np.zeros(shape))


def _window(worth: Floats) -> tuple[int, int]:
    held = np.flatnonzero(worth.any(axis=1))
    return held[0], held[-1]


def _windows(children: Bands, low: int, high: int) -> tuple[Ints, Ints]:
    """Return the errors of each child that can bring its parent's into a range, or (0, -1)."""
    sibling = np.arange(len(children.low)) ^ 1
    first = np.maximum(children.low, low - children.high[sibling])
    last = np.minimum(children.high, high - children.low[sibling])
    held = (first <= last) & (sibling > 1)
    return np.where(held, first, 0), np.where(held, last, -1)


def _as_bands(worth: Floats, children: int = 1) -> Bands:
    """Return bands in which child 0 has this worth, and any others have none."""
    low, high = np.zeros(children, np.int64), np.full(children, -1)
    low[0], high[0] = _window(worth)
    bands = Bands.zeros(low, high, worth.shape[1])
    bands.entries(0, worth.shape[1])[:] = worth[low[0] : high[0] + 1]
    return bands
