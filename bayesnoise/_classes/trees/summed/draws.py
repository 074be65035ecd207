"""Exact, independent draws from the posterior over all trees.

A draw starts at the root and takes each option with the probability weight / mass, where the
weights are those of the inside pass. After a split it goes on in both children. All the draws
descend together, a level at a time, so that a node which many of them reach is weighed once.

A *visit* is one draw at one position of its tree. The trees are heaps, as `build_trees` reads them.
"""

import numpy as np

from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.trees.summed.inside import Inside, batches, in_pieces

_TITLE = "Drawing trees"
# Up to this many visits, as when a sampler draws one tree, it is quicker to weigh a node again than
# to look for the visits that share it.
_FEW_VISITS = 8


def draw(inside: Inside, n: int, rng: np.random.Generator) -> Ints:
    """Draw `n` trees, each as a heap of choices."""
    heaps = np.zeros((n, 2 ** (inside.weights.depth + 1) - 1), np.int64)
    trees = np.arange(n)
    positions = np.zeros(n, np.int64)
    nodes = np.zeros(n, np.int64)
    for length in range(inside.last):
        choices, yes, no = _draw_splits(inside, length, nodes, rng.random(len(nodes)))
        heaps[trees, positions] = choices
        is_split = choices >= 2
        splitting = trees[is_split]
        yes_positions = 2 * positions[is_split] + 1
        trees = np.concatenate([splitting, splitting])
        positions = np.concatenate([yes_positions, yes_positions + 1])
        nodes = np.concatenate([yes[is_split], no[is_split]])

    stumps = _draw_stumps(inside, nodes, rng.random(len(nodes)))
    width = len(inside.bottom.factors) // 2
    negated, questions = np.divmod(stumps, width)
    yes_label = 1 - negated
    is_constant = questions == 0
    no_label = np.where(is_constant, yes_label, negated)
    # A constant is a leaf, or a split into two equal labels, in proportion to their priors.
    priors = inside.weights.ask / 4
    priors[0] = inside.weights.leaves[1]
    questions[is_constant] = _pick(priors[None], rng.random(np.count_nonzero(is_constant)))
    heaps[trees, positions] = np.where(questions == 0, yes_label, 1 + questions)
    heaps[trees, 2 * positions + 1] = yes_label
    heaps[trees, 2 * positions + 2] = no_label
    return heaps


def _draw_splits(inside: Inside, length: int, nodes: Ints, uniforms: Floats) -> Ints:
    """Return a choice for each visit to an upper node, and its two children if that is a split."""
    drawn = np.empty((3, len(nodes)), np.int64)
    for batch in batches(slice(0, len(nodes)), len(inside.weights.ask)):
        if len(nodes) <= _FEW_VISITS:
            distinct = nodes[batch]
            lines = np.arange(len(distinct))
        else:
            distinct, lines = np.unique(nodes[batch], return_inverse=True)
        _, weights, yes, no = inside.weigh_splits(length, distinct)
        choices = _pick(weights[lines], uniforms[batch])
        columns = np.maximum(choices - 2, 0)
        drawn[0, batch] = choices
        drawn[1, batch] = yes[lines, columns]
        drawn[2, batch] = no[lines, columns]
    return drawn


def _draw_stumps(inside: Inside, nodes: Ints, uniforms: Floats) -> Ints:
    """Return a stump for each visit to a node of the last level. Each path is weighed once."""
    corners = 2**inside.last
    n_options = len(inside.bottom.factors)
    if len(nodes) <= _FEW_VISITS:
        weights = inside.weigh_stumps(nodes // corners).reshape(len(nodes), corners, n_options)
        return _pick(weights[np.arange(len(nodes)), nodes % corners], uniforms)

    order = nodes.argsort()
    visited_paths, visited_corners = np.divmod(nodes[order], corners)
    numbers, places, visits = np.unique(visited_paths, return_inverse=True, return_counts=True)
    lines = places * corners + visited_corners
    first_visits = np.append(0, visits.cumsum())
    stumps = np.empty_like(nodes)

    def work(piece: slice) -> None:
        for batch in batches(piece, corners * n_options):
            weights = inside.weigh_stumps(numbers[batch])
            own_visits = slice(first_visits[batch.start], first_visits[batch.stop])
            for some in batches(own_visits, n_options):
                own_weights = weights[lines[some] - batch.start * corners]
                stumps[order[some]] = _pick(own_weights, uniforms[order[some]])

    list(in_pieces(work, len(numbers), inside.stumps_cost, _TITLE))
    return stumps


def _pick(weights: Floats, uniforms: Floats) -> Ints:
    """Choose a column of each line in proportion to its weight, and never one of weight 0."""
    edges = weights.cumsum(axis=1)
    points = uniforms[:, None] * edges[:, -1:]
    return (edges <= points).sum(axis=1)
