"""Trees with a given number of errors, by descending the recursion.

Each term of a node's spectrum at k is one choice: a label, or a question and a way to share the k
errors between its children. Choosing a term in proportion to its mass gives an exact, independent
draw. Choosing the largest term of the maximising recursion gives the heaviest tree.
"""

from collections import defaultdict

import numpy as np

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.trees.kernels.choices import choose_splits, choose_stumps
from bayesnoise._classes.trees.kernels.layout import Counts
from bayesnoise._classes.trees.recursion import Path, Recursion, extend


def descend(recursion: Recursion, errors: Ints, rng: np.random.Generator | None) -> Ints:
    """Return one tree for each count of errors. The maximising recursion needs no `rng`.

    A tree is a row of choices: 0 or 1 for a leaf with that label, and c + 1 for question c. The
    children of the node at position i are at 2 i + 1 for yes and 2 i + 2 for no.
    """
    weights = recursion.weights
    trees = np.zeros((len(errors), 2 ** (weights.depth + 1) - 1), np.int32)

    def uniforms(*shape: int) -> Floats:
        return np.zeros(shape) if rng is None else rng.random(shape)

    def finish(visits: Ints, nodes: Ints, counts: Counts) -> None:
        draw, position, k = visits.T.copy()
        out, room = np.empty((len(k), 3), np.int64), np.empty(4 * len(weights.ask))
        node = counts.errors, counts.sizes, weights.ask, weights.leaves[1]
        choose_stumps(out, nodes, k, uniforms(len(k)), *node, room, weights.largest)
        trees[draw, position] = out[:, 0]
        trees[draw, 2 * position + 1], trees[draw, 2 * position + 2] = out[:, 1], out[:, 2]

    # A visit is a draw, a position in its tree, and the errors to be made there.
    first = np.column_stack([np.arange(len(errors)), np.zeros(len(errors), np.int64), errors])
    if weights.depth == 1:
        finish(first, np.zeros(len(first), np.int64), recursion.counts((), 1))
    level: dict[Path, list[Ints]] = {(): [first]}
    for height in range(weights.depth, 1, -1):
        below = defaultdict(list)
        for path, arrivals in with_progress(level.items(), len(level), "Drawing trees"):
            visits, counts = np.concatenate(arrivals), recursion.counts(path)
            draw, position, k = visits[np.argsort(visits[:, 2], kind="stable")].T.copy()
            out, size = np.empty((len(k), 3), np.int64), counts.sizes[0]
            room = np.empty(len(counts.sizes) + size + 1)
            spectra = recursion.children(path, counts, int(k.max(initial=0)))
            node = spectra, (counts.errors[0, 0], size), weights.ask, weights.leaves[height]
            choose_splits(out, k, uniforms(len(k), 2), *node, room, weights.largest)
            trees[draw, position] = out[:, 0]
            split, answer = np.nonzero(np.repeat(out[:, :1] > 1, 2, axis=1))
            children = 2 * (out[split, 0] - 1) + answer
            positions = 2 * position[split] + 1 + answer
            visits = np.column_stack([draw[split], positions, out[split, 1 + answer]])
            if height == 2:
                finish(visits, children, counts)
                continue
            for child in np.unique(children).tolist():
                below[extend(path, child)].append(visits[children == child])
        level = below
    return trees
