"""The structure of a tree, and its shortest form for display."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayesnoise._classes.questions import Question


class Split(NamedTuple):
    """A node of a `Tree` that asks a question.

    Attributes
    ----------
    question : Question
        What it asks.
    yes, no : Split or bool
        The subtree for each answer. A leaf is False for the first label and True for the second.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> root = bn.Trees(depth=1).tally([1, 2, 3, 4], ["a", "a", "b", "b"]).best(0).root
    >>> str(root.question), root.yes, root.no
    ('x[0] <= 2.5', False, True)
    """

    question: Question
    yes: Split | bool
    no: Split | bool


Node = Split | bool
Answer = tuple[Question, bool]


def simplify(node: Node, known: tuple[Answer, ...] = ()) -> Node:
    """Drop the splits that the `known` answers settle, and those with equal subtrees."""
    if not isinstance(node, Split):
        return node
    question = node.question
    same_column = [(asked, answer) for asked, answer in known if asked.column == question.column]
    branches = []
    for child, answer in ((node.yes, True), (node.no, False)):
        if _possible([*same_column, (question, answer)]):
            branches.append(simplify(child, (*known, (question, answer))))
    if len(branches) == 1 or branches[0] == branches[1]:
        return branches[0]
    return Split(question, *branches)


def _possible(answers: list[Answer]) -> bool:
    """Return whether some value of a column gives all these answers."""
    cuts = np.array([question.value for question, _ in answers], float)
    # One value from each cell that the questions make: at a cut, past all cuts, and missing.
    candidates = np.append(cuts[np.isfinite(cuts)], [np.finfo(float).max, np.nan])
    fits = [question.ask(candidates) == answer for question, answer in answers]
    return bool(np.all(fits, axis=0).any())
