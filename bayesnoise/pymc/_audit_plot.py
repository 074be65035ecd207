"""The picture of an audit: the draws over the exact posterior."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logit

from bayesnoise._base import style
from bayesnoise._base.types import Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ETA_TICKS = np.array([1e-6, 1e-5, 1e-4, 1e-3, 0.003, 0.01, 0.03, 0.1, 0.2, 0.5, 0.8, 0.9, 0.99])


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
        (self._eta if self.of_eta else self._errors)(ax)
        ax.set_title(title, loc="left")
        ax.legend(frameon=False)
        return ax

    def _eta(self, ax: Axes) -> None:
        drawn = self.drawn[np.isfinite(self.drawn)]
        ends = np.concatenate([self.points[[0, -1]], drawn])
        low, high = ends.min(), ends.max()
        edges = np.linspace(low, high, 71)
        heights = np.histogram(drawn, edges)[0] / self.drawn.size / np.diff(edges)
        ax.stairs(heights, edges, fill=True, color=style.ORANGE, alpha=0.7, label="draws")
        ax.plot(self.points, self.exact, color=style.BLUE, label="exact")
        ax.set(xlabel=r"logit($\eta$)", ylabel=r"density of logit($\eta$)")
        if low > logit(_ETA_TICKS[0]) and high < logit(_ETA_TICKS[-1]):
            from matplotlib.ticker import MaxNLocator
            from scipy.special import expit

            even = MaxNLocator(6).tick_values(expit(low), expit(high))
            ticks = _ETA_TICKS if high - low > 2.5 else even
            ticks = ticks[(ticks >= expit(low)) & (ticks <= expit(high))]
            ax.set_xticks(logit(ticks), [f"{tick:g}" for tick in ticks])
            ax.set_xlabel(r"$\eta$, on a logit scale")

    def _errors(self, ax: Axes) -> None:
        from matplotlib.ticker import MaxNLocator

        counts, times = np.unique(self.drawn, return_counts=True)
        shown = self.exact > 1e-4 * self.exact.max()
        width = max(0.8, np.ptp(np.concatenate([counts, self.points[shown]])) / 100)
        ax.bar(counts, times / self.drawn.size, width, color=style.ORANGE, alpha=0.7, label="draws")
        ax.plot(self.points[shown], self.exact[shown], "o", ms=4, color=style.BLUE, label="exact")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.set(xlabel="training errors of h", ylabel="probability")
