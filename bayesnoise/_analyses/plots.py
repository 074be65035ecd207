"""The plots of a comparison and of a lambda path."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesnoise._base.style import RULE_STYLES, axes, literal, new_axes
from bayesnoise._base.types import Floats
from bayesnoise._core.spectrum import Spectrum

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
# More points or names than this crowd an axis.
_MAX_POINTS = 40
# Names with more characters than this in all are turned on their side.
_LEVEL_CHARACTERS = 50
# A posterior over errors has a long right tail, of which less is shown.
_SHOWN_QUANTILES = (0.005, 0.98)
# Rules often agree, so later ones are drawn smaller and stay visible on top of earlier ones.
_MARKER_SIZES = {"full_bayes": 8.0, "empirical_bayes": 5.0, "profile": 3.5, "mdl": 3.0}
# A path's panels are small squares, so their markers are smaller and fewer.
_PANEL_INCHES = 3.4
_LEAST_INCHES = 5.0
_PATH_MARKER_SCALE = 0.7
_MAX_PATH_MARKERS = 25


def plot_error_distributions(
    spectrum: Spectrum, masses: Mapping[str, Floats], lam: float, ax: Axes | None
) -> Axes:
    """Draw the bulk of each rule's masses at the spectrum's counts, in bins if it is wide."""
    from matplotlib.ticker import MaxNLocator

    ax = axes(ax)
    edges, width = _bins(spectrum, masses.values())
    centres = edges[:-1] + width / 2
    for name, q in masses.items():
        style = RULE_STYLES[name]
        if name == "mdl":
            ax.axvline(float(q @ spectrum.counts), **{**style, "marker": ""}, zorder=1.5)
        else:
            heights = np.histogram(spectrum.counts, edges, weights=q)[0]
            ax.plot(centres, heights, markersize=_MARKER_SIZES[name], **style)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set(
        xlabel=f"training errors, of {spectrum.m:,} rows",
        ylabel="posterior probability" + (f" per {width:,} counts" if width > 1 else ""),
        title=rf"$\lambda$ = {lam:.3g}",
    )
    ax.legend(frameon=False)
    return ax


def _bins(spectrum: Spectrum, masses: Iterable[Floats]) -> tuple[Floats, int]:
    """Return the edges and the width of bins that hold the bulk of every distribution."""
    slots = [np.searchsorted(np.cumsum(q), _SHOWN_QUANTILES) for q in masses]
    low = max(spectrum.counts[np.min(slots)] - 1, 0)
    high = min(spectrum.counts[np.max(slots)] + 2, spectrum.m)
    width = int(np.ceil((high - low + 1) / _MAX_POINTS))
    return np.arange(low, high + width + 1, width) - 0.5, width


def plot_rates(rates: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw each rule's rate in each group, with the groups in the order of full Bayes's rates."""
    ax = axes(ax)
    ordered = rates.sort_values("full_bayes", kind="stable")
    places = np.arange(len(ordered))
    for name in ordered.columns:
        style = {**RULE_STYLES[name], "linestyle": ""}
        ax.plot(places, ordered[name], markersize=_MARKER_SIZES[name], clip_on=False, **style)
    if len(ordered) <= _MAX_POINTS:
        names = [literal(name) for name in ordered.index]
        crowded = sum(map(len, names)) > _LEVEL_CHARACTERS
        ax.set_xticks(places, names, rotation=90 if crowded else 0)
    else:
        ax.set_xticks([])
    ax.set(xlabel="groups, in order of their rate under full Bayes", ylabel="flip rate")
    ax.set_ylim(bottom=0)
    ax.legend(frameon=False)
    return ax


def plot_path(table: pd.DataFrame, columns: Sequence[str], ax: Axes | None) -> Any:
    """Draw each column against lambda, on `ax` or on new panels, and return the array of axes."""
    on_log_scale = (table["lam"] > 0) & np.isfinite(table["lam"])
    finite = table[on_log_scale].sort_values("lam")
    if finite.empty:
        raise ValueError("The plot has a log scale, so it needs a lambda between 0 and inf.")
    if ax is None:
        width = max(_LEAST_INCHES, _PANEL_INCHES * len(columns))
        panels = np.ravel(new_axes((width, _PANEL_INCHES), ncols=len(columns)))
    else:
        panels = np.array([ax])
    for panel, column in zip(panels, columns, strict=True):
        for name, size_in_points in _MARKER_SIZES.items():
            rows = finite[(finite["rule"] == name) & np.isfinite(finite[column])]
            if len(rows):
                style = {**RULE_STYLES[name], "markersize": _PATH_MARKER_SCALE * size_in_points}
                every = len(rows) // _MAX_PATH_MARKERS + 1
                panel.plot(rows["lam"], rows[column], markevery=every, **style)
        axes(panel).set(xscale="log", xlabel=r"$\lambda$", ylabel=PATH_LABELS[column])
    panels[0].legend(frameon=False)
    return panels
