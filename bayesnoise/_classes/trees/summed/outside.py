"""Votes and draws, from the root down.

A node's options have posterior probabilities in proportion to their weights. A draw follows them
from the root. The outside pass follows all of them at once, to find how often a tree from the
posterior reaches each node. The vote on a row then adds up the leaves with the second label that
hold it, which is the inside pass's sums over rows run backwards.
"""

import numpy as np

from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.trees.summed import kernels
from bayesnoise._classes.trees.summed.inside import Inside, batches, in_pieces
from bayesnoise._classes.trees.summed.kernels import Answers
from bayesnoise._classes.trees.summed.vectors import LANES

_VOTING, _DRAWING = "Voting", "Drawing trees"
# The nodes that are left out of one level move no vote by more than this, all together.
_TOLERANCE = 1e-15


def vote(inside: Inside, answers: Answers) -> Floats:
    """Return the posterior probability of the second label on the rows with these answers."""
    reach, settled = np.ones(1), np.zeros(1)
    for length in range(inside.last):
        reach, settled = _outside_step(inside, length, reach, settled)
    bottom, corners, n_rows = inside.bottom, 2**inside.last, answers.n_rows
    scale = (reach / inside.levels[-1].mass).reshape(-1, corners)
    numbers = _needed((reach + settled).reshape(-1, corners).sum(axis=1))
    from_above = settled.reshape(-1, corners)
    shape = len(bottom.shorter), bottom.shorter.shape[2]

    def last_paths(piece: slice) -> tuple[Floats, Floats]:
        votes, shorter = np.zeros((n_rows, LANES)), np.zeros(shape)
        for batch in batches(piece, corners * len(bottom.factors)):
            chosen = numbers[batch]
            weights, own = inside.weigh_stumps(chosen)[1], np.empty((len(chosen), shape[1]))
            outside = scale[chosen].ravel(), from_above[chosen].ravel()
            kernels.stump_gains(chosen, bottom, weights, *outside, own, shorter)
            kernels.add_votes(bottom.paths[chosen], answers, own, votes)
        return votes, shorter

    votes, gains = np.zeros((n_rows, LANES)), np.zeros(shape)
    path_cost = inside.stumps_cost + inside.path_cost(inside.last, n_rows)
    # Each piece has its own copy of the gains, so it must do enough work to pay for one.
    for piece_votes, piece_gains in in_pieces(
        last_paths, len(numbers), path_cost, _VOTING, least=100 * gains.size
    ):
        votes += piece_votes
        gains += piece_gains
    for length, paths in enumerate(inside.paths.of_length[:-1]):
        own = gains[inside.paths.offsets[length] :][: len(paths)]
        used = own.any(axis=1)
        votes += _row_votes(paths[used], answers, own[used], inside.path_cost(length, n_rows))
    return votes.sum(axis=1).clip(0, 1)


def _needed(shares: Floats) -> Ints:
    """Return the places that matter, given the most that each can add to a vote."""
    return np.flatnonzero(shares > _TOLERANCE / len(shares))


def _outside_step(
    inside: Inside, length: int, reach: Floats, settled: Floats
) -> tuple[Floats, Floats]:
    """Pass on, to the next level, how often each node is reached and its vote from leaves above."""
    next_reach, next_settled = np.zeros((2, len(inside.levels[length + 1].mass)))
    nodes = _needed(reach + settled)
    for batch in batches(slice(0, len(nodes)), len(inside.weights.ask)):
        chosen = nodes[batch]
        found, weights, yes, no = inside.weigh_splits(length, chosen)
        weights *= (reach[chosen] / found.mass)[:, None]
        splits = weights[:, 2:].ravel()
        for children in (yes, no):
            np.add.at(next_reach, children.ravel(), splits)
            # A leaf's rows are those of the two children under any one question.
            np.add.at(next_settled, children[:, 0], settled[chosen] + weights[:, 1])
    return next_reach, next_settled


def _row_votes(paths: Ints, answers: Answers, gains: Floats, path_cost: float) -> Floats:
    def work(piece: slice) -> Floats:
        votes = np.zeros((answers.n_rows, LANES))
        kernels.add_votes(paths[piece], answers, gains[piece], votes)
        return votes

    return sum(in_pieces(work, len(paths), path_cost, _VOTING), np.zeros(()))


def draw(inside: Inside, n: int, rng: np.random.Generator) -> Ints:
    """Draw `n` trees, each as a heap in which position p has yes at 2 p + 1 and no at 2 p + 2.

    An entry is the label of a leaf, or 1 + c for a split on question c.
    """
    choices = np.zeros((n, 2 ** (inside.last + 2) - 1), np.int64)
    trees, positions, nodes = np.arange(n), np.zeros(n, np.int64), np.zeros(n, np.int64)
    for length in range(inside.last):
        options, yes, no = _draw_splits(inside, length, nodes, rng.random(len(nodes)))
        choices[trees, positions] = options
        split = options >= 2
        trees = np.tile(trees[split], 2)
        positions = np.concatenate([2 * positions[split] + 1, 2 * positions[split] + 2])
        nodes = np.concatenate([yes[split], no[split]])
    stumps = _draw_stumps(inside, nodes, rng.random(len(nodes)))
    negated, questions = np.divmod(stumps, len(inside.bottom.factors) // 2)
    # A constant is a leaf, or a split into two equal labels, in proportion to their priors.
    constant = questions == 0
    priors = np.append(inside.weights.leaves[1], inside.weights.ask[1:] / 4)
    questions[constant] = _pick(priors[None], rng.random(np.count_nonzero(constant)))
    choices[trees, positions] = np.where(questions == 0, 1 - negated, 1 + questions)
    choices[trees, 2 * positions + 1] = 1 - negated
    choices[trees, 2 * positions + 2] = np.where(constant, 1 - negated, negated)
    return choices


def _draw_splits(inside: Inside, length: int, nodes: Ints, uniforms: Floats) -> Ints:
    """Return an option for each upper node, and the yes and no children if that is a split."""
    drawn = np.empty((3, len(nodes)), np.int64)
    for batch in batches(slice(0, len(nodes)), len(inside.weights.ask)):
        distinct, lines = np.unique(nodes[batch], return_inverse=True)
        _, weights, yes, no = inside.weigh_splits(length, distinct)
        options = _pick(weights[lines], uniforms[batch])
        questions = np.maximum(options - 2, 0)
        drawn[:, batch] = options, yes[lines, questions], no[lines, questions]
    return drawn


def _draw_stumps(inside: Inside, nodes: Ints, uniforms: Floats) -> Ints:
    """Return a stump for each node of the last level. Each path is weighed once."""
    corners, options = 2**inside.last, len(inside.bottom.factors)
    order, stumps = nodes.argsort(), np.empty_like(nodes)
    numbers, places, counts = np.unique(
        nodes[order] // corners, return_inverse=True, return_counts=True
    )
    lines, starts = places * corners + nodes[order] % corners, np.append(0, counts.cumsum())

    def work(piece: slice) -> None:
        for batch in batches(piece, corners * options):
            weights = inside.weigh_stumps(numbers[batch])[1]
            for some in batches(slice(starts[batch.start], starts[batch.stop]), options):
                own = weights[lines[some] - batch.start * corners]
                stumps[order[some]] = _pick(own, uniforms[order[some]])

    list(in_pieces(work, len(numbers), inside.stumps_cost, _DRAWING))
    return stumps


def _pick(weights: Floats, uniforms: Floats) -> Ints:
    """Choose a column of each line in proportion to its weight, and never one of weight 0."""
    edges = weights.cumsum(axis=1)
    return np.count_nonzero(edges <= uniforms[:, None] * edges[:, -1:], axis=1)
