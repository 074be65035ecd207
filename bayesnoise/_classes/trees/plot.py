"""The picture of one tree. A leaf takes one unit across, and a level one unit down."""

from __future__ import annotations

import textwrap
from itertools import count
from typing import TYPE_CHECKING, Any

from bayesnoise._base import style
from bayesnoise._classes.trees.nodes import Node, Split

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LETTERS_A_LINE = 20
# A new figure's size, in inches.
_WIDTH_A_LEAF = 1.15
_LEAST_WIDTH = 4.0
_HEIGHT_A_LEVEL = 1.05
_HEIGHT_OF_ROOT = 1.0
# Room for the outermost boxes, in units of the axes.
_SIDE_MARGIN = 0.6
_TOP_MARGIN = 0.35
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center"}
_BLANK = {"facecolor": "white", "edgecolor": "none", "pad": 1}


def plot_tree(root: Node, labels: list[Any], ax: Axes | None) -> Axes:
    """Draw the leaves evenly from left to right, and each question above its two subtrees."""
    leaves = _count_leaves(root)
    depth = _depth(root)
    width = max(_LEAST_WIDTH, _WIDTH_A_LEAF * leaves)
    height = _HEIGHT_OF_ROOT + _HEIGHT_A_LEVEL * depth
    axes = style.axes(ax, (width, height))
    leaf_places = count()

    def box(x: float, y: float, text: object, face: str, ink: str, edge: str) -> None:
        lines = style.literal(textwrap.fill(str(text), _LETTERS_A_LINE))
        frame = {"boxstyle": "round,pad=0.4", "facecolor": face, "edgecolor": edge}
        axes.text(x, y, lines, color=ink, size=9, bbox=frame, **_CENTRED)

    def draw(node: Node, y: float) -> float:
        """Draw a subtree with its root at this height, and return how far across that is."""
        if not isinstance(node, Split):
            x = float(next(leaf_places))
            colour = style.BLUE if node else style.VERMILION
            box(x, y, labels[node], face=colour, ink="white", edge=colour)
            return x
        yes_x = draw(node.yes, y - 1)
        no_x = draw(node.no, y - 1)
        x = (yes_x + no_x) / 2
        for child_x, answer in ((yes_x, "yes"), (no_x, "no")):
            axes.plot([x, child_x], [y, y - 1], color=style.GREY, linewidth=1)
            axes.text((x + child_x) / 2, y - 0.5, answer, size=8, bbox=_BLANK, **_CENTRED)
        box(x, y, node.question, face="white", ink=style.INK, edge=style.GREY)
        return x

    draw(root, 0)
    axes.set_xlim(-_SIDE_MARGIN, leaves - 1 + _SIDE_MARGIN)
    axes.set_ylim(-depth - _TOP_MARGIN, _TOP_MARGIN)
    axes.set_axis_off()
    return axes


def _count_leaves(node: Node) -> int:
    return _count_leaves(node.yes) + _count_leaves(node.no) if isinstance(node, Split) else 1


def _depth(node: Node) -> int:
    return 1 + max(_depth(node.yes), _depth(node.no)) if isinstance(node, Split) else 0
