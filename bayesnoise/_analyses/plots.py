"""The plots of a comparison and of a lambda path."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesnoise._base.style import RULE_STYLES, axes, new_axes
from bayesnoise._posterior.posterior import Posterior

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

PATH_LABELS = {
    "train_error": "training error",
    "kl_bits": "KL from the prior, bits",
    "loo_loss": "leave-one-out log loss, nats",
    "loo_error": "leave-one-out error",
    "gibbs_bound": "bound on the Gibbs error",
    "vote_bound": "bound on the vote's error",
}
_MAX_POINTS = 40
# Rules often agree, so later ones are drawn smaller and stay visible on top of earlier ones.
_MARKER_SIZES = {"full_bayes": 8.0, "empirical_bayes": 5.0, "profile": 3.5, "mdl": 3.0}


def plot_error_distributions(posteriors: Mapping[str, Posterior], ax: Axes | None) -> Axes:
    """Draw the bulk of each posterior over the training errors, in bins if it is wide."""
    from matplotlib.ticker import MaxNLocator

    ax = axes(ax)
    fits = {name: post._solution.fit for name, post in posteriors.items()}
    spectrum = fits["full_bayes"].spectrum
    tails = [np.searchsorted(np.cumsum(fit.q), [0.005, 0.98]) for fit in fits.values()]
    low, high = spectrum.counts[[np.min(tails), np.max(tails)]]
    low, high = max(low - 1, 0), min(high + 2, spectrum.m)
    width = int(np.ceil((high - low + 1) / _MAX_POINTS))
    edges = np.arange(low, high + width + 1, width) - 0.5
    for name, fit in fits.items():
        style = RULE_STYLES[name]
        if name == "mdl":
            ax.axvline(fit.train_error * spectrum.m, **{**style, "marker": ""}, zorder=1.5)
            continue
        mass = np.histogram(spectrum.counts, edges, weights=fit.q)[0]
        ax.plot(edges[:-1] + width / 2, mass, markersize=_MARKER_SIZES[name], **style)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set(
        xlabel=f"training errors, of {spectrum.m:,} rows",
        ylabel="posterior probability" + (f" per {width:,} counts" if width > 1 else ""),
        title=rf"$\lambda$ = {fits['full_bayes'].lam:.3g}",
    )
    ax.legend(frameon=False)
    return ax


def plot_path(table: pd.DataFrame, columns: Sequence[str], ax: Axes | None) -> Any:
    """Draw each column against lambda, on `ax` or on new panels, and return the array of axes."""
    finite = table[(table["lam"] > 0) & np.isfinite(table["lam"])].sort_values("lam")
    if finite.empty:
        raise ValueError("The plot has a log scale, so it needs a lambda between 0 and inf.")
    size = (max(5.0, 3.4 * len(columns)), 3.4)
    panels = np.ravel(new_axes(size, ncols=len(columns))) if ax is None else np.array([ax])
    for panel, column in zip(panels, columns, strict=True):
        for name, size_in_points in _MARKER_SIZES.items():
            rows = finite[(finite["rule"] == name) & np.isfinite(finite[column])]
            if len(rows):
                style = {**RULE_STYLES[name], "markersize": 0.7 * size_in_points}
                panel.plot(rows["lam"], rows[column], markevery=len(rows) // 25 + 1, **style)
        axes(panel).set(xscale="log", xlabel=r"$\lambda$", ylabel=PATH_LABELS[column])
    panels[0].legend(frameon=False)
    return panels
