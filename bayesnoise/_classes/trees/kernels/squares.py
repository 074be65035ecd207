"""Counting rows, and the spectra of the nodes just above the leaves.

Two questions cut a node into four corners, in whichever order they are asked. One pass of
population counts gives the first corner, and subtraction gives the other three.
"""

from typing import Any

import numpy as np

from bayesnoise._base.jit import kernel
from bayesnoise._classes.trees.kernels.lanes import LANES, part, popcount


@part
def _count(mask: Any, wrong: Any, counts: Any) -> None:
    for c in range(len(counts)):
        counts[c] = 0
    for w in range(len(mask)):
        word, line = mask[w], wrong[w]
        if word:
            for c in range(len(counts)):
                counts[c] += popcount(word & line[c])


@kernel(_nrt=False)
def count_children(node: Any, rows: Any, mask: Any, counts: Any) -> None:
    """Fill in the counts of the first children of a node. Child 0 is the node itself."""
    for question in range(len(counts) // 2):
        for w in range(len(mask)):
            mask[w] = node[w] & rows.yes[question, w]
        _count(mask, rows.wrong, counts[2 * question])
        for c in range(counts.shape[1]):
            counts[2 * question + 1, c] = counts[0, c] - counts[2 * question, c]


@part
def count_corners(square: Any, node: Any, rows: Any, counts: Any, a: int, b: int) -> None:
    """Find the counts and the fewest errors of each corner under questions `a` and `b`."""
    mask, yes_a, yes_b = square.mask, rows.yes[a], rows.yes[b]
    for w in range(len(mask)):
        mask[w] = node[w] & yes_a[w] & yes_b[w]
    corners = square.counts
    _count(mask, rows.wrong, corners[0])
    _subtract(counts[2 * a], corners[0], corners[1])
    _subtract(counts[2 * b], corners[0], corners[2])
    _subtract(counts[2 * a + 1], corners[2], corners[3])
    for corner in range(4):
        errors = corners[corner]
        size = fewest = errors[-1]
        for c in range(len(errors) - 1):
            fewest = min(fewest, min(errors[c], np.int32(size - errors[c])))
        square.low[corner] = fewest


@part
def _subtract(whole: Any, some: Any, rest: Any) -> None:
    for c in range(len(rest)):
        rest[c] = whole[c] - some[c]


@part
def spread_corners(square: Any, stumps: Any, largest: bool) -> None:
    """Turn each corner's counts into its spectrum. `stumps` holds the prior of each stump."""
    # Unsigned indices spare the test for negative ones, in the hottest scalar loops.
    index = np.uint64
    for corner in range(4):
        errors, dense = square.counts[corner], square.dense[corner, LANES:]
        places, masses = square.places[corner], square.masses[corner]
        size = errors[-1]
        for i in range(square.n_atoms[corner]):
            dense[index(places[i])] = 0.0
        # A stump with k errors has a negation with size - k, so half of the range says it all.
        if largest:
            for c in range(len(stumps)):
                fewer = index(min(errors[c], size - errors[c]))
                dense[fewer] = max(dense[fewer], stumps[c])
        else:
            for c in range(len(stumps)):
                dense[index(min(errors[c], size - errors[c]))] += stumps[c]
            if size % 2 == 0:
                dense[size // 2] *= 2
        half = 0
        for k in range(square.low[corner], size // 2 + 1):
            places[index(half)], masses[index(half)] = k, dense[index(k)]
            half += dense[index(k)] > 0
        total = 2 * half - (2 * places[half - 1] == size)
        for i in range(half):
            mirror = index(total - 1 - i)
            places[mirror], masses[mirror] = size - places[i], masses[i]
            dense[index(places[mirror])] = masses[i]
        square.n_atoms[corner] = total


@part
def atoms_of(square: Any, corner: int) -> Any:
    """Return the error counts at which a corner has mass, and the masses."""
    n_atoms = square.n_atoms[corner]
    return square.places[corner, :n_atoms], square.masses[corner, :n_atoms]


@part
def side_of(a: int, b: int, side: int) -> Any:
    """Return, for one of a square's sides, the child, the question it asks and its two corners.

    Sides 0 and 1 ask `a` first, and sides 2 and 3 ask `b` first.
    """
    if side < 2:
        return 2 * a + side, b, 2 * side, 2 * side + 1
    return 2 * b + side - 2, a, side - 2, side


@part
def reaches(square: Any, ask: Any, ceiling: Any, a: int, b: int, counted: bool) -> bool:
    """Return whether a square adds to any child at or below that child's `ceiling` of errors."""
    for side in range(4):
        child, question, one, other = side_of(a, b, side)
        fewest = square.low[one] + square.low[other] if counted else 0
        if ask[question] > 0 and fewest <= ceiling[child]:
            return True
    return False
