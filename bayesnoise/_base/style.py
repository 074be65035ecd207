"""The one style of all plots. It changes no global matplotlib setting."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which the common kinds of colour blindness leave distinct.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
ORANGE = "#E69F00"
SKY = "#56B4E9"
GREY = "#999999"
INK = "#222222"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)

# Each rule has its own dashes and marker too, so that no plot relies on colour alone.
RULE_STYLES: dict[str, dict[str, Any]] = {
    "full_bayes": {"label": "full Bayes", "color": BLUE, "linestyle": "-", "marker": "o"},
    "empirical_bayes": {
        "label": "empirical Bayes",
        "color": VERMILION,
        "linestyle": "--",
        "marker": "s",
    },
    "profile": {"label": "profile", "color": GREEN, "linestyle": ":", "marker": "^"},
    "mdl": {"label": "MDL", "color": PURPLE, "linestyle": "-.", "marker": "D"},
    "gibbs": {"label": "Gibbs", "color": ORANGE, "linestyle": "--", "marker": "v"},
}


def new_axes(size: tuple[float, float], **grid: Any) -> Any:
    """Return the axes of a new figure. `grid` goes to ``plt.subplots``."""
    import matplotlib.pyplot as plt

    _, ax = plt.subplots(figsize=size, layout="constrained", **grid)
    return ax


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """Return `ax`, or new axes, with a light frame and grid."""
    ax = new_axes(size) if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#EBEBEB", linewidth=0.8)
    ax.set_axisbelow(True)
    return ax


def literal(text: object) -> str:
    """Return a user's text so that matplotlib draws it as it is, and not as mathematics."""
    return str(text).replace("$", r"\$")
