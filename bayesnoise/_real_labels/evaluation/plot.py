"""A leaderboard for a report: true scores in order, beside the naive ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesnoise._base.style import VERMILION, literal
from bayesnoise._real_labels.plots import MOST_NAMED_INTERVALS, plot_intervals

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_scores(ranked: pd.DataFrame, score: str, basis: str, ax: Axes | None) -> Axes:
    """Draw the best rows of an `Evaluation.table` that is sorted from the best."""
    shown = ranked[:MOST_NAMED_INTERVALS]
    heights = np.arange(1, len(shown) + 1)
    is_share = bool(shown["lower"].min() >= 0 and shown["upper"].max() <= 1)
    ax = plot_intervals(shown, score, ax, in_percent=is_share)
    true = ax.lines[-1]
    (naive,) = ax.plot(shown["naive"], heights, "x", color=VERMILION, markersize=6)

    right = ax.secondary_yaxis("right")
    right.set_yticks(heights, [_in_percent(p) for p in shown["p_best"]])
    right.tick_params(length=0, labelsize="small")
    right.spines["right"].set_visible(False)
    right.set_ylabel("P(best)")

    if len(shown) < len(ranked):
        basis += f"; the best {len(shown)} of {len(ranked):,}"
    # The legend sits between the title and the axes, where it can hide no interval.
    ax.set_title(literal(f"True {score}\n{basis}"), size="medium", pad=24)
    ax.legend(
        [true, naive],
        ["corrected", "naive"],
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        borderaxespad=0,
        ncols=2,
        frameon=False,
    )
    return ax


def _in_percent(probability: float) -> str:
    """Round, but never to a certainty that a few hundred draws cannot give."""
    text = f"{probability:.0%}"
    return {"0%": "<1%", "100%": ">99%"}.get(text, text)
