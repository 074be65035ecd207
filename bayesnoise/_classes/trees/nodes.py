"""The structure of a tree, and its shortest form for display."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayesnoise._classes.questions import Question


class Split(NamedTuple):
    """A question and the subtree for each answer. A leaf is True for the second label."""

    question: Question
    yes: Split | bool
    no: Split | bool


Node = Split | bool


def simplify(node: Node, known: tuple[tuple[Question, bool], ...] = ()) -> Node:
    """Drop the splits that the `known` answers settle, and those with equal subtrees."""
    if not isinstance(node, Split):
        return node
    question = node.question
    branches = [
        simplify(child, (*known, (question, answer)))
        for child, answer in ((node.yes, True), (node.no, False))
        if _possible([(question, answer), *(k for k in known if k[0].column == question.column)])
    ]
    return branches[0] if branches[0] == branches[-1] else Split(question, *branches)


def _possible(answers: list[tuple[Question, bool]]) -> bool:
    """Return whether some value of a column gives all these answers."""
    values = np.array([question.value for question, _ in answers], float)
    # One value from each cell that the questions make: at a cut, past all cuts, and missing.
    cells = np.append(values[np.isfinite(values)], [np.finfo(float).max, np.nan])
    return bool(np.all([q.ask(cells) == answer for q, answer in answers], axis=0).any())
