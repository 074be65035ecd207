"""Every tree of a small problem, listed one by one: the reference for the recursion."""

from collections import Counter
from dataclasses import dataclass

import numpy as np


@dataclass
class Listed:
    """Each tree's prior, its predictions on some rows, and the columns that it uses as bits."""

    prior: np.ndarray
    predictions: np.ndarray
    uses: np.ndarray
    agree: np.ndarray  # The label of all its leaves, or -1.


def list_trees(answers, columns, depth, split):
    """List the leaves, then for each question every pair of subtrees, with yes varying slowest."""
    n = answers.shape[1]
    leaf = 0.5 if depth == 0 else (1 - split) / 2
    predictions = np.repeat([[False], [True]], n, axis=1)
    parts = [(np.full(2, leaf), predictions, np.zeros(2, int), np.arange(2))]
    if depth:
        below = list_trees(answers, columns, depth - 1, split)
        sizes = Counter(columns)
        yes, no = np.indices((len(below.prior),) * 2).reshape(2, -1)
        agree = np.where(below.agree[yes] == below.agree[no], below.agree[yes], -1)
        for answer, column in zip(answers, columns, strict=True):
            prior = split / len(sizes) / sizes[column] * below.prior[yes] * below.prior[no]
            predictions = np.where(answer, below.predictions[yes], below.predictions[no])
            uses = np.where(agree < 0, below.uses[yes] | below.uses[no] | 1 << column, 0)
            parts.append((prior, predictions, uses, agree))
    return Listed(*map(np.concatenate, zip(*parts, strict=True)))


def position(node, questions, depth):
    """Return where `list_trees` puts a tree."""
    if isinstance(node, bool):
        return int(node)
    below = 2
    for _ in range(depth - 1):
        below = 2 + len(questions) * below**2
    yes, no = (position(child, questions, depth - 1) for child in (node.yes, node.no))
    return 2 + (questions.index(node.question) * below + yes) * below + no


def plain_recursion(answers, columns, y, new, depth, split):
    """Return w(k), the largest prior at k, and the mass at (new row, label, k), with no shortcuts.

    It follows each new row forwards through every path, where the library works backwards.
    """
    sizes = Counter(columns)
    memo = {}

    def visit(path, height):
        if (path, height) in memo:
            return memo[path, height]
        rows = np.ones(len(y), bool)
        for c, answer in path:
            rows &= answers[c] == answer
        n = rows.sum()
        leaf = (1 - split) / 2 if height else 0.5
        largest = np.zeros(n + 1)
        mass = np.zeros((new.shape[1], 2, n + 1))
        for label in (0, 1):
            k = np.sum(y[rows] != label)
            largest[k] = leaf
            mass[:, label, k] += leaf
        for c, column in enumerate(columns if height else []):
            ask = split / len(sizes) / sizes[column]
            sides = [visit(path | {(c, answer)}, height - 1) for answer in (False, True)]
            for answer in (0, 1):
                _, _, own_mass = sides[answer]
                other_spectrum, _, _ = sides[1 - answer]
                reach = new[c] == answer
                for i in np.flatnonzero(other_spectrum):
                    counts = slice(i, i + own_mass.shape[2])
                    mass[reach, :, counts] += ask * other_spectrum[i] * own_mass[reach]
            no_largest, yes_largest = (side[1] for side in sides)
            for i in np.flatnonzero(no_largest):
                part = largest[i : i + len(yes_largest)]
                np.maximum(part, ask * no_largest[i] * yes_largest, out=part)
        memo[path, height] = mass[0].sum(axis=0), largest, mass
        return memo[path, height]

    return visit(frozenset(), depth)
