"""The picture of an audit: the draws over the exact posterior."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, logit

from bayesnoise._base import style
from bayesnoise._base.types import Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ETA_TICKS = np.array([1e-6, 1e-5, 1e-4, 1e-3, 0.003, 0.01, 0.03, 0.1, 0.2, 0.5, 0.8, 0.9, 0.99])
# An axis narrower than this many logits gets evenly spaced ticks in their place.
_NARROW = 2.5
_BINS = 70
# An error count is shown if it has this share of the likeliest one's mass.
_VISIBLE = 1e-4


@dataclass(frozen=True, eq=False)
class Picture:
    """The exact density of logit(eta), or mass of each error count, with the draws of it."""

    of_eta: bool
    points: Floats | Ints
    exact: Floats
    drawn: Floats | Ints

    def draw(self, ax: Axes | None, title: str) -> Axes:
        """Plot the two."""
        ax = style.axes(ax)
        if self.of_eta:
            self._eta(ax)
        else:
            self._errors(ax)
        ax.set_title(title, loc="left")
        ax.legend(frameon=False)
        return ax

    def _eta(self, ax: Axes) -> None:
        drawn = self.drawn[np.isfinite(self.drawn)]
        ends = np.concatenate([self.points[[0, -1]], drawn])
        edges = np.linspace(ends.min(), ends.max(), _BINS + 1)
        heights = np.histogram(drawn, edges)[0] / self.drawn.size / np.diff(edges)
        ax.stairs(heights, edges, fill=True, color=style.ORANGE, alpha=0.7, label="draws")
        ax.plot(self.points, self.exact, color=style.BLUE, label="exact")
        ax.set(xlabel=r"logit($\eta$)", ylabel=r"density of logit($\eta$)")
        if edges[0] > logit(_ETA_TICKS[0]) and edges[-1] < logit(_ETA_TICKS[-1]):
            _label_with_eta(ax, edges[0], edges[-1])

    def _errors(self, ax: Axes) -> None:
        from matplotlib.ticker import MaxNLocator

        counts, times = np.unique(self.drawn, return_counts=True)
        shown = self.exact > _VISIBLE * self.exact.max()
        span = np.ptp(np.concatenate([counts, self.points[shown]]))
        width = max(0.8, span / 100)  # Bars stay visible on a wide axis.
        ax.bar(counts, times / self.drawn.size, width, color=style.ORANGE, alpha=0.7, label="draws")
        ax.plot(self.points[shown], self.exact[shown], "o", ms=4, color=style.BLUE, label="exact")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.set(xlabel="training errors of h", ylabel="probability")


def _label_with_eta(ax: Axes, low: float, high: float) -> None:
    """Mark an axis that runs between two logits with the rates themselves."""
    from matplotlib.ticker import MaxNLocator

    least, most = expit([low, high])
    ticks = _ETA_TICKS if high - low > _NARROW else MaxNLocator(6).tick_values(least, most)
    ticks = ticks[(ticks >= least) & (ticks <= most)]
    ax.set_xticks(logit(ticks), [f"{tick:g}" for tick in ticks])
    ax.set_xlabel(r"$\eta$, on a logit scale")
