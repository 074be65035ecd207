"""The picture of one tree."""

from __future__ import annotations

import textwrap
from itertools import count
from typing import TYPE_CHECKING, Any

from bayesnoise._base import style
from bayesnoise._classes.trees.nodes import Node, Split

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LETTERS_A_LINE = 20


def plot_tree(root: Node, labels: list[Any], ax: Axes | None) -> Axes:
    """Draw the leaves evenly from left to right, and each question above its two subtrees."""
    leaves, depth = _extent(root)
    axes = style.axes(ax, (max(4.0, 1.15 * leaves), 1.0 + 1.05 * depth))
    slots = count()

    def box(x: float, level: int, text: object, face: str, ink: str, edge: str) -> None:
        lines = style.literal(textwrap.fill(str(text), _LETTERS_A_LINE))
        frame = {"boxstyle": "round,pad=0.4", "facecolor": face, "edgecolor": edge}
        axes.text(x, -level, lines, color=ink, ha="center", va="center", size=9, bbox=frame)

    def draw(node: Node, level: int) -> float:
        if not isinstance(node, Split):
            x, colour = float(next(slots)), (style.VERMILION, style.BLUE)[node]
            box(x, level, labels[node], colour, "white", colour)
            return x
        ends = draw(node.yes, level + 1), draw(node.no, level + 1)
        x, blank = sum(ends) / 2, {"facecolor": "white", "edgecolor": "none", "pad": 1}
        for end, answer in zip(ends, ("yes", "no"), strict=True):
            axes.plot([x, end], [-level, -level - 1], color=style.GREY, linewidth=1)
            middle = (x + end) / 2, -level - 0.5
            axes.text(*middle, answer, ha="center", va="center", size=8, bbox=blank)
        box(x, level, node.question, "white", style.INK, style.GREY)
        return x

    draw(root, 0)
    axes.set(xlim=(-0.6, leaves - 0.4), ylim=(-depth - 0.35, 0.35))
    axes.set_axis_off()
    return axes


def _extent(node: Node) -> tuple[int, int]:
    if not isinstance(node, Split):
        return 1, 0
    yes, no = _extent(node.yes), _extent(node.no)
    return yes[0] + no[0], 1 + max(yes[1], no[1])
