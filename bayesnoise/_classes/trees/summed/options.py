"""The weights of a node's options, which add up to its evidence.

An *option* is what a node does next. It has a score and a factor, and its weight is

    factor * exp(score - best),    where best is the highest score of any option.

| Node         | Option                       | Score              | Factor                      |
|--------------|------------------------------|--------------------|-----------------------------|
| upper levels | a leaf with the first label  | 0                  | leaf                        |
|              | a leaf with the second       | U                  | leaf                        |
|              | a split on c                 | best_yes + best_no | ask[c] * mass_yes * mass_no |
| last level   | stump c: second label on yes | U_yes(c)           | stumps[c]                   |
|              | its negation                 | U - U_yes(c)       | stumps[c]                   |

A score has one number for each part of u. Two scores are subtracted part by part, so that whatever
they share cancels exactly.
"""

import math
from typing import Any

import numpy as np

from bayesnoise._base.jit import kernel
from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.trees.summed.layout import Bottom, Nodes
from bayesnoise._classes.trees.summed.row_sums import corner_sums
from bayesnoise._classes.trees.vectors import (
    LANES,
    LOWEST_POWER,
    exp,
    larger,
    largest_of,
    load,
    part,
    pointers,
    positive,
    repeat,
    store,
    sum_of,
    where,
)

# Past this many nats, the worse of a stump and its negation is negligible beside the best stump.
_WIDEST_SPREAD = 300.0
# A score within this many nats of the best serves as well as the best to keep exp in range.
_NEAR_ENOUGH = 1e-3
_LIGHTEST_WEIGHT = 2.0**LOWEST_POWER


@kernel()
def weigh_splits(
    yes: Ints, no: Ints, below: Nodes, ask: Floats, leaf: float, out: Nodes, weights: Floats
) -> None:
    """Weigh the options of upper nodes: the two leaves, and then each question from 1 on.

    `yes` and `no` have the numbers of each node's children among `below`, for each question.
    """
    parts = below.best.shape[1]
    questions = yes.shape[1]
    options = weights.shape[1]
    scores = np.zeros((parts, options))
    factors = np.zeros(options)
    factors[0] = leaf
    factors[1] = leaf
    for i in range(len(yes)):
        for c in range(questions):
            factors[c + 2] = ask[c + 1] * below.mass[yes[i, c]] * below.mass[no[i, c]]
        for k in range(parts):
            # The two children under any one question hold all of the node's rows.
            total = below.total[yes[i, 0], k] + below.total[no[i, 0], k]
            out.total[i, k] = total
            scores[k, 1] = total
            for c in range(questions):
                scores[k, c + 2] = below.best[yes[i, c], k] + below.best[no[i, c], k]
        _find_gaps(scores, out.best[i], weights[i])
        out.mass[i] = _weigh_gaps((weights[i], factors), options)


@kernel()
def weigh_stumps(numbers: Ints, bottom: Bottom, out: Nodes, weights: Floats) -> None:
    """Weigh the stumps at every corner of these paths.

    If the weights themselves are not needed, `weights` may have a single line, which is reused.
    """
    corners = 1 << bottom.paths.shape[1]
    parts, n_rows = bottom.u.shape
    width = len(bottom.factors) // 2
    rows = np.empty(n_rows, np.int64)
    sums = np.empty((corners, parts, width))
    signs = np.empty(width)
    leads = np.empty((parts, width))
    for i in range(len(numbers)):
        corner_sums(bottom.paths[numbers[i]], bottom, rows, sums)
        for corner in range(corners):
            node = i * corners + corner
            for k in range(parts):
                out.total[node, k] = sums[corner, k, 0]
            line = weights[min(node, len(weights) - 1)]
            best = out.best[node]
            out.mass[node] = _weigh_node(sums[corner], bottom.factors, signs, leads, best, line)


@part
def _weigh_node(
    sums: Floats, factors: Floats, signs: Floats, leads: Floats, best: Floats, weights: Floats
) -> float:
    """Write a last node's best score and its stumps' weights, and return the sum of those.

    The scores of a stump and its negation are U / 2 plus and minus some *lead*. So only the better
    of the two is compared with the rest, and one exponential serves both. `signs`, which is
    positive where the stump is the better, and `leads` are room.
    """
    parts, width = sums.shape
    for c in range(width):
        signs[c] = 0.0
    for k in range(parts):
        half = sums[k, 0] / 2
        for c in range(width):
            signs[c] += sums[k, c] - half
    for k in range(parts):
        half = sums[k, 0] / 2
        for c in range(width):
            offset = sums[k, c] - half
            leads[k, c] = offset if signs[c] > 0 else -offset
    _find_gaps(leads, best, weights)

    best_lead = 0.0
    for k in range(parts):
        best_lead += best[k]
        best[k] += sums[k, 0] / 2
    # For every pair, exp(lead - best lead) times exp(-lead - best lead) is this.
    product = math.exp(-2 * best_lead) if best_lead < _WIDEST_SPREAD else 0.0
    return _weigh_pairs((weights, signs, factors), product, width)


@part
def _find_gaps(scores: Floats, best: Floats, gaps: Floats) -> None:
    """Find the best of the scores, of shape (parts, options), and write each score less that."""
    parts, options = scores.shape
    if parts == 1:
        top = _largest(scores[0], options)
        best[0] = top
        for j in range(options):
            gaps[j] = scores[0, j] - top
        return
    # Rounding can hide the best option. Each pass settles one more part of its score.
    candidate = 0
    while True:
        for j in range(options):
            gaps[j] = 0.0
        for k in range(parts):
            reference = scores[k, candidate]
            best[k] = reference
            for j in range(options):
                gaps[j] += scores[k, j] - reference
        top = _largest(gaps, options)
        if top < _NEAR_ENOUGH:
            return
        candidate = 0
        while gaps[candidate] < top:
            candidate += 1


@part
def _largest(array: Floats, size: int) -> float:
    """Return the largest of the first `size` values."""
    values = pointers(array)
    top = repeat(-math.inf)
    for j in range(0, size, LANES):
        top = larger(top, load(values, j))
    return largest_of(top)


@part
def _weigh_gaps(arrays: Any, size: int) -> float:
    """Replace each gap by its weight, ``factor * exp(gap)``, and return the sum."""
    gaps, factors = pointers(arrays)
    total = repeat(0.0)
    for j in range(0, size, LANES):
        weights = exp(load(gaps, j)) * load(factors, j)
        store(gaps, j, weights)
        total += weights
    return sum_of(total)


@part
def _weigh_pairs(arrays: Any, product: float, width: int) -> float:
    """Do as `_weigh_gaps` does for the better of each pair, and give its partner the rest.

    The stumps' weights replace the gaps, and the negations' follow `width` places later.
    """
    gaps, signs, factors = pointers(arrays)
    total = repeat(0.0)
    for c in range(0, width, LANES):
        likelihood = exp(load(gaps, c))
        partner = repeat(product) / larger(likelihood, repeat(_LIGHTEST_WEIGHT))
        factor = load(factors, c)
        better = likelihood * factor
        worse = partner * factor
        stump_is_better = positive(load(signs, c))
        store(gaps, c, where(stump_is_better, better, worse))
        store(gaps, width + c, where(stump_is_better, worse, better))
        total += better + worse
    return sum_of(total)
