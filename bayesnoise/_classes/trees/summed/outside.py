"""The vote of all trees, from the root down: the outside pass.

Given that a tree from the posterior reaches a node, it takes each option there with the probability
weight / mass. So two numbers pass from each level to the next:

    reach[child]   = sum over its parents of reach[parent] * P(the split that leads to it),
    settled[child] = the probability that a leaf above gives its rows the second label.

At the last level, reach times a stump's probability is the posterior mass of the trees that end in
that stump. The vote on a row, P(h(x) = second label), adds up `settled` and the stumps that give it
the second label, over the last nodes that hold it. That is the inside pass's sums over rows run
backwards, and is done in `row_sums`.
"""

import numpy as np

from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.trees.summed import row_sums
from bayesnoise._classes.trees.summed.inside import Inside, batches, in_pieces
from bayesnoise._classes.trees.summed.layout import Answers
from bayesnoise._classes.trees.vectors import HALF

_TITLE = "Voting"
# The nodes that are left out of one level move no vote by more than this, all together.
_TOLERANCE = 1e-15
# Each piece has its own copy of the gains, and should do this much work for each entry of that.
_WORK_A_GAIN = 100


def vote(inside: Inside, answers: Answers) -> Floats:
    """Return the posterior probability of the second label on the rows with these answers."""
    reach = np.ones(1)
    settled = np.zeros(1)
    for length in range(inside.last):
        reach, settled = _next_level(inside, length, reach, settled)

    votes, gains = _last_level(inside, answers, reach, settled)
    for length in range(inside.last):
        votes += _shorter_paths(inside, answers, length, gains)
    return votes.sum(axis=1).clip(0, 1)


def _needed(shares: Floats) -> Ints:
    """Return the places that matter, given the most that each can add to a vote."""
    return np.flatnonzero(shares > _TOLERANCE / len(shares))


def _next_level(
    inside: Inside, length: int, reach: Floats, settled: Floats
) -> tuple[Floats, Floats]:
    """Return `reach` and `settled` for the children of the nodes of this path length."""
    next_reach = np.zeros_like(inside.levels[length + 1].mass)
    next_settled = np.zeros_like(next_reach)
    nodes = _needed(reach + settled)
    for batch in batches(slice(0, len(nodes)), len(inside.weights.ask)):
        chosen = nodes[batch]
        found, weights, yes, no = inside.weigh_splits(length, chosen)
        weights *= (reach[chosen] / found.mass)[:, None]
        second_label = settled[chosen] + weights[:, 1]
        splits = weights[:, 2:].ravel()
        for children in (yes, no):
            np.add.at(next_reach, children.ravel(), splits)
            # A leaf's rows are those of the two children under any one question.
            np.add.at(next_settled, children[:, 0], second_label)
    return next_reach, next_settled


def _last_level(
    inside: Inside, answers: Answers, reach: Floats, settled: Floats
) -> tuple[Floats, Floats]:
    """Return the votes that the longest paths give, and the gains that they pass to the shorter."""
    bottom = inside.bottom
    corners = 2**inside.last
    n_shorter, _, width = bottom.shorter.shape
    numbers = _needed((reach + settled).reshape(-1, corners).sum(axis=1))
    scale_by_path = (reach / inside.levels[inside.last].mass).reshape(-1, corners)
    settled_by_path = settled.reshape(-1, corners)

    def work(piece: slice) -> tuple[Floats, Floats]:
        votes = np.zeros((answers.n_rows, HALF))
        gains = np.zeros((n_shorter, width))
        for batch in batches(piece, corners * len(bottom.factors)):
            chosen = numbers[batch]
            weights = inside.weigh_stumps(chosen)
            scale = scale_by_path[chosen].ravel()
            from_above = settled_by_path[chosen].ravel()
            own_gains = np.empty((len(chosen), width))
            row_sums.stump_gains(chosen, bottom, weights, scale, from_above, own_gains, gains)
            row_sums.add_votes(bottom.paths[chosen], answers, own_gains, votes)
        return votes, gains

    votes = np.zeros((answers.n_rows, HALF))
    gains = np.zeros((n_shorter, width))
    path_cost = inside.stumps_cost + inside.path_cost(inside.last, answers.n_rows)
    least = _WORK_A_GAIN * gains.size
    for piece_votes, piece_gains in in_pieces(work, len(numbers), path_cost, _TITLE, least):
        votes += piece_votes
        gains += piece_gains
    return votes, gains


def _shorter_paths(inside: Inside, answers: Answers, length: int, all_gains: Floats) -> Floats:
    """Return the votes that the paths of this length give."""
    start, stop = inside.paths.offsets[length : length + 2]
    used = all_gains[start:stop].any(axis=1)
    gains = all_gains[start:stop][used]
    paths = inside.paths.of_length[length][used]

    def work(piece: slice) -> Floats:
        votes = np.zeros((answers.n_rows, HALF))
        row_sums.add_votes(paths[piece], answers, gains[piece], votes)
        return votes

    path_cost = inside.path_cost(length, answers.n_rows)
    return sum(in_pieces(work, len(paths), path_cost, _TITLE), np.zeros(()))
