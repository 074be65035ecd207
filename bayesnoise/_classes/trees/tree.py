"""One decision tree: its predictions, and its rules in words."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.display import html_table
from bayesnoise._base.types import Bools
from bayesnoise._classes.questions import Question
from bayesnoise._classes.trees.nodes import Node, Split, simplify
from bayesnoise._classes.trees.plot import plot_tree
from bayesnoise._inputs.table import Schema, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Tree:
    """A decision tree. Call it on rows to get labels in the user's coding.

    It prints and plots without the splits that change no prediction.

    Attributes
    ----------
    root : Split or bool
        The tree as the prior made it.
    log_prior : float
        The log of its prior probability.
    """

    root: Node
    log_prior: float
    schema: Schema
    classes: NDArray[Any]

    def __call__(self, X: Any) -> NDArray[Any]:
        """Predict a label for each row."""
        return self.classes[_predict(self.root, self.schema.read(X)).astype(np.intp)]

    @property
    def features(self) -> tuple[Hashable, ...]:
        """The columns of the splits below which the leaves do not all agree."""
        used = {q.column: q.field.key for q in _telling_questions(self.root)}
        return tuple(used[column] for column in sorted(used))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the tree, with yes to the left, and return the axes."""
        return plot_tree(simplify(self.root), self.classes.tolist(), ax)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Tree)
            and self.root == other.root
            and self.classes.tolist() == other.classes.tolist()
        )

    def __hash__(self) -> int:
        return hash(self.root)

    def __repr__(self) -> str:
        root, labels = simplify(self.root), self.classes.tolist()
        return (
            "\n".join(_rules(root, labels)) if isinstance(root, Split) else f"always {labels[root]}"
        )

    def _repr_html_(self) -> str:
        return html_table("Decision tree", [[repr(self)]])


def _predict(node: Node, table: Table) -> Bools:
    if not isinstance(node, Split):
        return np.full(len(table), node)
    answers = node.question.ask(table.columns[node.question.column])
    return np.where(answers, _predict(node.yes, table), _predict(node.no, table))


def _labels(node: Node) -> set[bool]:
    return _labels(node.yes) | _labels(node.no) if isinstance(node, Split) else {node}


def _telling_questions(node: Node) -> Iterator[Question]:
    if isinstance(node, Split) and len(_labels(node)) == 2:
        yield node.question
        yield from _telling_questions(node.yes)
        yield from _telling_questions(node.no)


def _rules(node: Split, labels: list[Any], opening: str = "if") -> Iterator[str]:
    def branch(head: str, child: Node) -> Iterator[str]:
        if isinstance(child, Split):
            yield f"{head}:"
            yield from (f"    {line}" for line in _rules(child, labels))
        else:
            yield f"{head}: {labels[child]}"

    yield from branch(f"{opening} {node.question}", node.yes)
    if isinstance(node.no, Split):
        yield from _rules(node.no, labels, "elif")
    else:
        yield from branch("else", node.no)
