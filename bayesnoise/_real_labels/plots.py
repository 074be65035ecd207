"""Plots of real labels: named intervals, a confusion matrix, and the rate as checks accumulate."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesnoise._analyses.noise_rate import NoiseRate
from bayesnoise._base.style import BLUE, INK, VERMILION, axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# With more classes than these, a cell has no room for its interval, for its value, or for a name.
MOST_INTERVALS = 10
_MOST_VALUES = 20
_MOST_NAMES = 40
# Past this many intervals, there is no room to name them.
MOST_NAMED_INTERVALS = 50
_LONGEST_NAME = 30


def plot_intervals(
    table: pd.DataFrame, quantity: str, ax: Axes | None, *, in_percent: bool = True
) -> Axes:
    """Draw each row's ``mean`` and its interval ``lower`` to ``upper``, at the heights 1, 2, ...

    The first row is on top. Five rows get their names, and five thousand a shade.
    """
    from matplotlib.ticker import PercentFormatter

    count = len(table)
    heights = np.arange(1, count + 1)
    is_named = count <= MOST_NAMED_INTERVALS
    ax = axes(ax, (6.4, 1.9 + 0.21 * count if is_named else 4.8))
    if is_named:
        ax.hlines(heights, table["lower"], table["upper"], color=BLUE)
        ax.plot(table["mean"], heights, "o", color=BLUE, markersize=5)
        ax.set_yticks(heights, [short_name(name) for name in table.index], size="small")
    else:
        # Lines that overlap are faint, so that the shade shows where most intervals reach.
        room = 200 / count
        style: dict[str, Any] = {"alpha": min(0.5, room), "linewidth": max(0.5, room)}
        ax.hlines(heights, table["lower"], table["upper"], color=BLUE, **style)
        ax.plot(table["mean"], heights, color=INK)
    if in_percent:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(ylim=(count + 0.7, 0.3), xlabel=f"{literal(quantity)}, with 95% interval")
    return ax


def short_name(name: object) -> str:
    """Return a user's name as literal text, without its middle if it is long."""
    text = str(name)
    if len(text) > _LONGEST_NAME:
        half = _LONGEST_NAME // 2
        text = f"{text[: half - 1]}…{text[-half:]}"
    return literal(text)


def plot_confusion(
    confusion: pd.DataFrame, lower: pd.DataFrame, upper: pd.DataFrame, title: str, ax: Axes | None
) -> Axes:
    """Draw shares, true by given label, as shaded cells that state their value and interval."""
    from matplotlib.colors import PowerNorm

    classes = len(confusion)
    shares = confusion.to_numpy()
    side = float(np.clip(2.6 + 0.55 * classes, 4.6, 9))
    ax = axes(ax, (side + 0.6, side))
    ax.grid(visible=False)
    ax.spines[:].set_visible(False)
    # On a linear scale, the errors would all look white beside the diagonal.
    ax.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), aspect="auto")

    # Rounding outwards keeps a narrow interval from looking like certainty.
    lowest = np.floor(np.round(100 * lower.to_numpy(), 6))
    highest = np.ceil(np.round(100 * upper.to_numpy(), 6))
    size = 11 if classes <= 5 else 8
    for true, given in np.ndindex(shares.shape if classes <= _MOST_VALUES else (0, 0)):
        text = f"{shares[true, given]:.0%}"
        colour = "white" if shares[true, given] > 0.35 else INK
        style: dict[str, Any] = {"ha": "center", "color": colour}
        if classes > MOST_INTERVALS:
            ax.text(given, true, text, va="center", size=size - 1, **style)
            continue
        ends = f"{lowest[true, given]:.0f} to {highest[true, given]:.0f}"
        ax.text(given, true, text, va="bottom", size=size + 1, **style)
        ax.text(given, true + 0.04, ends, va="top", size=size - 2, **style)

    ticks = np.arange(0, classes, -(-classes // _MOST_NAMES))
    names = [literal(name) for name in confusion.index[ticks]]
    is_crowded = len(names) * max(map(len, names)) > 45
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(ticks, names, **(slant if is_crowded else {}))
    ax.set_yticks(ticks, names)
    ax.tick_params(length=0)
    detail = ", with 95% intervals" if classes <= MOST_INTERVALS else ""
    ax.set(xlabel="given label", ylabel="true label")
    ax.set_title(f"{literal(title)}\nshares of each true class{detail}", size="medium")
    return ax


def plot_rate(
    history: Mapping[int, NoiseRate], random_rate: NoiseRate, basis: str, ax: Axes | None
) -> Axes:
    """Draw the share of wrong labels against the number of checks, above the random flips."""
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    ax = axes(ax)
    counts = list(history)
    mean, lower, upper = np.transpose([(r.mean, r.lower, r.upper) for r in history.values()])
    ax.fill_between(counts, lower, upper, color=BLUE, alpha=0.18, linewidth=0)
    ax.plot(counts, mean, color=BLUE, label="all wrong labels")
    ax.vlines(counts[-1], lower[-1], upper[-1], color=BLUE)
    ax.plot(counts[-1], mean[-1], "o", color=BLUE)
    ax.axhspan(random_rate.lower, random_rate.upper, color=VERMILION, alpha=0.15, linewidth=0)
    ax.axhline(random_rate.mean, color=VERMILION, linestyle="--", label="random flips alone")

    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="sampled checks used", ylabel="share of the labels, with 95% interval")
    ax.set(xlim=(0, 1.03 * max(counts[-1], 1)), ylim=(0, None))
    title = f"Wrong labels {basis}\n{mean[-1]:.1%} ({lower[-1]:.1%} to {upper[-1]:.1%})"
    ax.set_title(title, size="medium")
    ax.legend(frameon=False)
    return ax
