"""The annotators' accuracies with their intervals, for five annotators or five thousand."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesnoise._base.style import BLUE, GREY, INK, axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMES, _LONGEST_NAME = 50, 30


def plot_accuracies(annotators: pd.DataFrame, classes: int, ax: Axes | None) -> Axes:
    """Draw one line for each annotator, the best on top, with names if there is room."""
    from matplotlib.ticker import PercentFormatter

    table = annotators.sort_values("accuracy", ascending=False, kind="stable")
    count = len(table)
    rank, named = np.arange(1, count + 1), count <= _MOST_NAMES
    ax = axes(ax, (6.4, 1.8 + 0.19 * count if named else 4.8))
    if named:
        ax.hlines(rank, table["lower"], table["upper"], color=BLUE)
        ax.plot(table["accuracy"], rank, "o", color=BLUE, markersize=5)
        names = [f"{_short(name)} ({labels:,})" for name, labels in table["labels"].items()]
        ax.set_yticks(rank, names, size="small")
        ax.set_ylabel("annotator (labels given)")
    else:
        # Lines that overlap are faint, so that the shade shows where most intervals reach.
        alpha, width = min(0.5, 200 / count), max(0.5, 200 / count)
        ax.hlines(rank, table["lower"], table["upper"], color=BLUE, alpha=alpha, linewidth=width)
        ax.plot(table["accuracy"], rank, color=INK)
        ax.set_ylabel("annotators, from the most accurate")
    ax.axvline(1 / classes, color=GREY, linestyle="--", label="guessing")

    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlim=(0, 1.01), ylim=(count + 0.7, 0.3), xlabel="accuracy, with 95% interval")
    ax.set_title(f"Accuracy of {count:,} annotators")
    ax.legend(frameon=False, loc="upper left")
    return ax


def _short(name: object) -> str:
    text = str(name)
    if len(text) > _LONGEST_NAME:
        half = _LONGEST_NAME // 2
        text = f"{text[: half - 1]}…{text[-half:]}"
    return literal(text)
