"""The figure of how each rule weighs a tally's spectrum, and what the figures of rules share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesnoise._analyses.rules import rules
from bayesnoise._base.checks import check_lambda
from bayesnoise._base.style import GREY, RULE_STYLES, axes
from bayesnoise._base.types import HIGHEST_RATE, Lambda, Support
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import Tally

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LN10 = np.log(10)
# A spectrum with at most this many counts is shown whole, with large dots.
_FEW_COUNTS = 40
# Each rule's marker is smaller than the last, so that all show where they coincide.
_PEAK_MARKER_SIZES = {"full_bayes": 9, "empirical_bayes": 6, "profile": 4}


def plot_spectrum(
    tally: Tally, *, lam: Lambda = 1.0, support: Support = "half", ax: Axes | None = None
) -> Axes:
    """Draw the prior mass w(k) at each error count, and each rule's weight on it.

    The scale is logarithmic, so the posterior of k is the sum of the two curves. A marker shows
    where it peaks. The weight of empirical Bayes (equation 11) is a straight line, and those of the
    profile (14) and full Bayes (15) bend as the entropy does.

    Parameters
    ----------
    tally, lam, support
        As in `compare`.
    ax : Axes, optional
        Where to draw. It is returned.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> ax = theory.plot_spectrum(theory.WorstCase().tally(200, rng=0))
    """
    fits = fit_rules(tally, lam, support)
    spectrum = tally.spectrum
    peaks = {name: int(np.argmax(fit.q)) for name, fit in fits.items()}
    shown = _counts_that_compete(spectrum, support, max(peaks.values()))
    counts = spectrum.counts[shown]
    masses = spectrum.log_masses[shown] / LN10

    ax = axes(ax)
    dots: dict[str, Any] = {"marker": "o", "markersize": 5 if len(counts) <= _FEW_COUNTS else 2}
    ax.plot(counts, masses, linestyle="", color=GREY, label="prior mass $w(k)$", **dots)
    for name, fit in fits.items():
        peak = peaks[name]
        if name == "mdl":
            ax.axvline(spectrum.counts[peak], **rule_line(name, "MDL's choice"), lw=1, zorder=1)
            continue
        label = f"weight in {RULE_STYLES[name]['label']}"
        if np.isfinite(fit.log_density).sum() == 1 and len(counts) > 1:
            label += f", 0 except at $k$ = {spectrum.counts[peak]}"
        style: dict[str, Any] = dict(
            RULE_STYLES[name], label=label, markersize=_PEAK_MARKER_SIZES[name]
        )
        ax.plot(counts, fit.log_density[shown] / LN10, markevery=[peak], **style)
    label_counts(ax, spectrum.m)

    # Weights can fall by hundreds of decades, which would squash the spectrum flat.
    top = ax.dataLim.y1
    span = max(top - masses.min(), 5.0)
    if ax.dataLim.y0 < top - 2 * span:
        ax.set_ylim(top - 2 * span, top + 0.1 * span)
    ax.set(ylabel=r"$\log_{10}$ of the mass or weight")
    note = "markers show where mass \N{MULTIPLICATION SIGN} weight peaks"
    ax.set_title(f"{lambda_title(fits)}; {note}", fontsize="medium")
    ax.legend(fontsize="small", edgecolor="white", framealpha=0.9)
    return ax


def _counts_that_compete(spectrum: Spectrum, support: Support, last_peak: int) -> slice:
    """Return the slots of the counts that are worth drawing."""
    if len(spectrum.counts) <= _FEW_COUNTS:
        return slice(None)
    # Past the prior's mean and half the rows, mass and weight both fall, and nothing competes.
    prior_mean = float(np.exp(spectrum.log_masses) @ spectrum.counts)
    reach = max(spectrum.m * HIGHEST_RATE[support], prior_mean)
    last = max(int(np.searchsorted(spectrum.counts, reach)), last_peak)
    return slice(last + 1)


def fit_rules(tally: Tally, lam: Lambda, support: Support) -> dict[str, Any]:
    """Apply each of the paper's rules to the tally's spectrum."""
    available = rules(tally, None, support)
    value = check_lambda(lam, tally.spectrum.m)
    return {name: rule(tally.spectrum, value) for name, rule in available.items()}


def rule_line(rule: str, label: str) -> dict[str, Any]:
    """Return a rule's colour and dashes, without its marker."""
    return {**RULE_STYLES[rule], "marker": "", "label": label}


def label_counts(ax: Axes, m: int) -> None:
    """Make the horizontal axis one of error counts."""
    from matplotlib.ticker import MaxNLocator

    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set_xlabel(f"training errors $k$, of {m:,} rows")


def lambda_title(fits: dict[str, Any]) -> str:
    """Return the value of lambda as a title."""
    return rf"$\lambda$ = {fits['profile'].lam:.3g}"
