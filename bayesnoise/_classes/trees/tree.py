"""One decision tree: its predictions, and its rules in words."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.display import html_table
from bayesnoise._base.numerics import log
from bayesnoise._base.types import Bools, Ints, TableLike
from bayesnoise._classes.questions import Question
from bayesnoise._classes.trees.nodes import Node, Split, simplify
from bayesnoise._classes.trees.plot import plot_tree
from bayesnoise._classes.trees.weights import Weights
from bayesnoise._core.tally import Hypothesis
from bayesnoise._inputs.table import Schema, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Tree:
    """A decision tree. Call it on rows to get labels in the user's coding.

    A posterior over `Trees` returns these from `sample`. A tree prints and plots without the
    splits that change no prediction.

    Attributes
    ----------
    root : Split or bool
        The tree as the prior made it. A leaf is True for the second label.
    log_prior : float
        The log of its prior probability, in nats.
    classes : ndarray of shape (2,)
        The two labels.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> tree = bn.Trees(depth=1).tally([1, 2, 3, 4], ["a", "a", "b", "b"]).best(0)
    >>> tree
    if x[0] <= 2.5: a
    else: b
    >>> tree([0, 9]).tolist()
    ['a', 'b']
    """

    root: Node
    log_prior: float
    classes: NDArray[Any]
    _schema: Schema

    def __call__(self, X: TableLike) -> NDArray[Any]:
        """Predict a label for each row."""
        is_second = _predict(self.root, self._schema.read(X))
        return self.classes[is_second.astype(np.intp)]

    @property
    def features(self) -> tuple[Hashable, ...]:
        """The columns of the splits below which the leaves do not all agree."""
        used = {question.column: question.field.key for question in _telling_questions(self.root)}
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
        root = simplify(self.root)
        labels = self.classes.tolist()
        if isinstance(root, Split):
            return "\n".join(_rules(root, labels))
        return f"always {labels[root]}"

    def _repr_html_(self) -> str:
        return html_table("Decision tree", [[repr(self)]])


def build_trees(
    heaps: Ints,
    questions: Sequence[Question],
    weights: Weights,
    schema: Schema,
    classes: NDArray[Any],
) -> list[Hypothesis]:
    """Turn each row of `heaps` into a tree.

    A heap has the root's choice at position 0, and the yes and no children of position p at
    2 p + 1 and 2 p + 2. A choice is 0 or 1 for a leaf with that label, and c + 1 for question c,
    where the first of `questions` is question 1.
    """
    log_ask = log(weights.ask).tolist()

    def build(heap: list[int], position: int, height: int) -> tuple[Node, float]:
        """Return the subtree at a position, and the log of its prior."""
        choice = heap[position]
        if choice < 2:
            return bool(choice), math.log(weights.leaves[height])
        c = choice - 1
        yes, log_yes = build(heap, 2 * position + 1, height - 1)
        no, log_no = build(heap, 2 * position + 2, height - 1)
        log_prior = log_ask[c] + log_yes + log_no
        return Split(questions[c - 1], yes, no), log_prior

    return [Tree(*build(heap, 0, weights.depth), classes, schema) for heap in heaps.tolist()]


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
    """Yield the lines of a chain of if, elif and else, which follows the answers no."""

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
