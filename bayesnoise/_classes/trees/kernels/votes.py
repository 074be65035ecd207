"""The recursion downwards: each leaf's weight, and its sum over the leaves that a row reaches.

A node's *worth* at j is the total weight of all the ways to complete the tree around it, if it
makes j errors. A child's worth is its parent's, correlated with its sibling's spectrum.
"""

from typing import Any

import numpy as np

from bayesnoise._base.jit import kernel
from bayesnoise._classes.trees.kernels.lanes import copy_strip, correlate, part, set_strip
from bayesnoise._classes.trees.kernels.spectra import band_of, list_atoms
from bayesnoise._classes.trees.kernels.squares import (
    atoms_of,
    count_corners,
    reaches,
    side_of,
    spread_corners,
)
from bayesnoise._classes.trees.kernels.tables import look_up, sum_over_seconds, tabulate


@kernel(_nrt=False)
def hand_down(
    worths: Any, worth: Any, children: Any, ask: Any, span: Any, room: Any, batch: int
) -> None:
    """Find the `worths` of the children under a range of questions from their parent's `worth`."""
    for child in range(2 * span[0], 2 * span[1]):
        if worths.low[child] <= worths.high[child]:
            atoms = list_atoms(children, child ^ 1, room[0], room[1])
            wanted = list_atoms(children, child, room[2], room[3])[0]
            target, band, scale = band_of(worths, child), band_of(worth, 0), ask[child // 2]
            correlate(worths.values, target, worth.values, band, atoms, wanted, batch, scale, False)


@part
def _find_worth(
    worth: Any, square: Any, corner: int, worths: Any, ask: Any, a: int, b: int, batch: int
) -> None:
    """Find a corner's worth at each of its atoms, from both of its parents."""
    wanted = atoms_of(square, corner)[0]
    if batch == 1:
        for i in range(len(wanted)):
            worth[np.uint64(wanted[i])] = 0.0
    else:
        for i in range(len(wanted)):
            set_strip(worth, wanted[i] * batch, worth, 0, 0, wanted[:0], worth, 0.0)
    for order in range(1 if a == b else 2):
        child, question, one, other = side_of(a, b, 2 + corner % 2 if order else corner // 2)
        if ask[question] > 0 and worths.low[child] <= worths.high[child]:
            target, band = (0, np.int64(wanted[0]), np.int64(wanted[-1])), band_of(worths, child)
            atoms, scale = atoms_of(square, one + other - corner), ask[question]
            correlate(worth, target, worths.values, band, atoms, wanted, batch, scale, False)


@part
def _weigh_stumps(line: Any, worth: Any, counts: Any, batch: int) -> None:
    """Write a corner's line: its worth at the errors of each stump, by the label for yes."""
    size, index = counts[-1], np.uint64
    if batch == 1:
        for c in range(len(counts) - 1):
            line[index(2 * c)] = worth[index(size - counts[c])]
            line[index(2 * c + 1)] = worth[index(counts[c])]
    else:
        for c in range(len(counts) - 1):
            copy_strip(line, 2 * c * batch, worth, (size - counts[c]) * batch)
            copy_strip(line, (2 * c + 1) * batch, worth, counts[c] * batch)


@part
def _weigh_stops(
    leaves: Any, line: int, worths: Any, counts: Any, b: int, share: float, batch: int
) -> None:
    """Add the children under `b` that are leaves to the constants of the square (0, b)."""
    for answer in range(2):
        child = 2 * b + answer
        for label in range(2):
            k = counts[child, 0] if label else counts[child, -1] - counts[child, 0]
            if worths.low[child] <= k <= worths.high[child]:
                for i in range(batch):
                    weight = worths.values[worths.origin[child] + k * batch + i]
                    leaves[answer * line + label * batch + i] += share * weight


@kernel(_nrt=False)
def add_votes(
    out: Any,
    pairs: Any,
    blocks: Any,
    sums: Any,
    worths: Any,
    square: Any,
    node: Any,
    rows: Any,
    counts: Any,
    ask: Any,
    stumps: Any,
    leaf: float,
) -> None:
    """Add to `out[row, label]` the leaves below a node of height 3, for some pairs of blocks."""
    batch, line, asked, starts = out.shape[2], sums.line, len(counts) // 2, blocks.questions
    for pair in range(len(pairs)):
        first, second, n_firsts = pairs[pair, 0], pairs[pair, 1], np.int64(0)
        for a in range(starts[first], min(asked, starts[first + 1])):
            n_seconds = np.int64(0)
            for b in range(max(a, starts[second]), min(asked, starts[second + 1])):
                stops = a == 0 and max(worths.high[2 * b], worths.high[2 * b + 1]) >= 0
                if not (stops or reaches(square, ask, worths.high, a, b, False)):
                    continue
                count_corners(square, node, rows, counts, a, b)
                if not (stops or reaches(square, ask, worths.high, a, b, True)):
                    continue
                spread_corners(square, stumps, False)
                leaves = sums.leaves[4 * n_seconds * line :]
                for corner in range(4):
                    _find_worth(sums.worth, square, corner, worths, ask, a, b, batch)
                    _weigh_stumps(leaves[corner * line :], sums.worth, square.counts[corner], batch)
                if stops:
                    _weigh_stops(leaves, line, worths, counts, b, leaf / stumps[0], batch)
                sums.seconds[n_seconds] = b
                n_seconds += 1
            if n_seconds:
                sum_over_seconds(sums, blocks, second, n_firsts, n_seconds)
                sums.firsts[n_firsts] = a
                n_firsts += 1
        if n_firsts:
            tabulate(sums, blocks, first, second, n_firsts, stumps, batch)
            look_up(out, sums, blocks, first, second, batch)
