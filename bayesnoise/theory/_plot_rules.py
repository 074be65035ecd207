"""Figures over eta: its prior, and what each rule believes about it given one tally.

Those of a tally draw the joint posterior of full Bayes (equation 15), or a sum of it:

    P(k, eta | S) = w(k) eta^k (1 - eta)^(m - k) P_lambda(eta) / P(S).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from bayesnoise._base.checks import check_count, check_lambda, check_number, check_support
from bayesnoise._base.numerics import log_sum, softplus
from bayesnoise._base.style import BLUE, INK, RULE_STYLES, SKY, VERMILION, axes
from bayesnoise._base.types import HIGHEST_RATE, Bools, Floats, Lambda, Support
from bayesnoise._core.noise.prior import NoisePrior
from bayesnoise._core.tally import Tally, check_tally
from bayesnoise._rules.fit import Fit
from bayesnoise._rules.full_bayes import FullBayes
from bayesnoise.theory._plot_limits import series_style
from bayesnoise.theory._plot_spectrum import LN10, fit_rules, label_counts, lambda_title, rule_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A curve is drawn through this many points.
_POINTS = 400
# An image has at most this many columns, and pools neighbouring error counts beyond.
_MAX_COLUMNS = 150
# A rule's tallest mark fills this share of its line, and marks far shorter than it are left out.
_ROW_HEIGHT = 0.7
_SHORTEST_MARK = 0.01
# The joint posterior leaves out this much probability at each end of the counts.
_HIDDEN_TAIL = 1e-3
# The range of eta is that of this many draws.
_RANGE_DRAWS = 2_000
# The values of eta nearest to 0 and 1 whose logit is safely finite.
_LEAST_ETA = 1e-300
_MOST_ETA = 1 - 1e-16
# Below this lambda, eta is too close to 0 to be drawn on its own scale.
_LEAST_LAMBDA = 0.05


def plot_noise_prior(
    m: ArrayLike = 20,
    lam: ArrayLike = (0.7, 1, 2, 5),
    *,
    support: Support = "half",
    ax: Axes | None = None,
) -> Axes:
    """Draw the density of P_lambda(eta) = ((1 - eta)^lambda + eta^lambda)^(-m / lambda).

    This is the prior of Theorem 4.3. For lambda > 1 it presses eta towards 1/2, harder as m grows.

    Parameters
    ----------
    m, lam : array_like
        They broadcast, and one curve is drawn for each pair.
    support : {"half", "full"}
        Whether eta lies in [0, 1/2] or [0, 1].
    ax : Axes, optional
        Where to draw. It is returned.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> ax = theory.plot_noise_prior(m=[10, 100, 1_000], lam=2)
    """
    top = HIGHEST_RATE[check_support(support)]
    priors = []
    for size, value in np.broadcast(np.array(m, dtype=object), np.array(lam, dtype=object)):
        rows = check_count("m", size)
        priors.append(NoisePrior(rows, _drawable(value, rows), None, support))

    # The grid is finest at 0, 1/2 and 1, where the mass gathers.
    angles = np.linspace(0.02, np.pi, _POINTS)
    eta = (1 - np.cos(angles)) / 4
    if support == "full":
        eta = np.concatenate([eta, 1 - eta[-2::-1]])
    # A spike at 0 or 1 may run off the top.
    sets_the_scale = (eta > 0.01) & (eta < 0.99)

    ax = axes(ax)
    highest = 0.0
    for position, prior in enumerate(priors):
        density = np.exp(prior.log_density_of_eta(logit(eta)))
        label = rf"$m$ = {prior.m:,}, $\lambda$ = {prior.lam:.3g}"
        ax.plot(eta, density, label=label, **series_style(position))
        highest = max(highest, density[sets_the_scale].max())
    ax.set(xlim=(0, top), ylim=(0, 1.15 * highest or None))
    ax.set(xlabel=r"noise level $\eta$", ylabel=r"prior density $P_\lambda(\eta)$")
    ax.legend(frameon=False, loc="upper center" if support == "half" else "upper left")
    return ax


def plot_marginal_likelihood(
    tally: Tally,
    *,
    lam: Lambda = 1.0,
    support: Support = "half",
    log: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw P(S | eta) P_lambda(eta), scaled to unit area, which makes it the posterior of eta.

    Full Bayes averages over the whole curve, and empirical Bayes keeps its highest point (Theorems
    4.2 and 4.3). Every level point is a fixed point of equation (11).

    Parameters
    ----------
    tally, lam, support
        As in `compare`, with lambda of at least 0.05.
    log : bool
        Draw the log of the density, which shows the lesser peaks.
    ax : Axes, optional
        Where to draw. It is returned.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> ax = bn.theory.plot_marginal_likelihood(bn.tally_errors([1, 4], m=9, prior=[0.05, 0.95]))
    """
    fits = _drawable_fits(tally, lam, support)
    full = fits["full_bayes"]
    empirical = fits["empirical_bayes"]
    points = [point.eta for point in empirical.fixed_points]
    # One grid resolves the main peak, and a wider one reaches every fixed point.
    fine = _grid(*_eta_range(full, [empirical.eta]))
    wide = _grid(*_eta_range(full, points))
    eta = np.unique([*fine, *wide, *points])

    def height(at: ArrayLike) -> Floats:
        values = log_eta_density(full, at)
        return values / LN10 if log else np.exp(values)

    curve = height(eta)
    ax = axes(ax)
    ax.plot(eta, curve, color=BLUE, label=r"$P(S \mid \eta)\,P_\lambda(\eta)$, the posterior")
    if not log:
        ax.fill_between(eta, curve, color=BLUE, alpha=0.12, linewidth=0)
        ax.set_ylim(0, 1.5 * curve.max())
    ax.axvline(full.eta, color=BLUE, linewidth=1, linestyle=":", label="mean of full Bayes")
    ax.axvline(empirical.eta, color=VERMILION, linestyle="--", label="estimate of empirical Bayes")
    marks: dict[str, Any] = {"color": INK, "markerfacecolor": "white", "clip_on": False}
    ax.plot(points, height(points), "o", label="fixed points", zorder=3, **marks)
    ax.set(xlabel=r"noise level $\eta$", title=lambda_title(fits))
    ax.set(ylabel=r"$\log_{10}$ of the density" if log else "density")
    ax.legend(fontsize="small", edgecolor="white", framealpha=0.9)
    return ax


def plot_eta(
    tally: Tally, *, lam: Lambda = 1.0, support: Support = "half", ax: Axes | None = None
) -> Axes:
    """Draw what each rule believes about eta, one rule a line.

    Full Bayes (equation 15) has a density. Empirical Bayes (3) and MDL (1) put all their mass on
    one value. The profile (14) has a value for each error count, as tall as that count is probable.

    Parameters
    ----------
    tally, lam, support
        As in `compare`, with lambda of at least 0.05.
    ax : Axes, optional
        Where to draw. It is returned.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> ax = bn.theory.plot_eta(bn.tally_errors([1, 2, 2, 3], m=12))
    """
    fits = _drawable_fits(tally, lam, support)
    full = fits["full_bayes"]
    low, high = _eta_range(full, [fit.eta for fit in fits.values()])
    eta = _grid(low, high)
    ax = axes(ax)
    for line, fit in enumerate(reversed(fits.values())):
        if fit is full:
            density = np.exp(log_eta_density(full, eta))
            curve = line + _ROW_HEIGHT * density / density.max()
            ax.fill_between(eta, line, curve, color=BLUE, alpha=0.2, linewidth=0)
            ax.plot(eta, curve, color=BLUE)
        else:
            _draw_point_values(ax, fit, line)
    ax.set_yticks(range(len(fits)), [RULE_STYLES[name]["label"] for name in reversed(fits)])
    ax.set(xlabel=r"noise level $\eta$", title=lambda_title(fits), ylim=(-0.1, len(fits)))
    return ax


def _draw_point_values(ax: Axes, fit: Fit, line: int) -> None:
    """Mark each value of eta that a rule fits, as tall as the counts that share it are probable."""
    # These rules give each count one value, so nothing is random.
    thetas = fit.draw_theta(fit.spectrum.counts, np.random.default_rng(0))
    values, which = np.unique(expit(thetas), return_inverse=True)
    mass = np.bincount(which, fit.q)
    heights = mass / mass.max()
    visible = heights > _SHORTEST_MARK
    values = values[visible]
    tops = line + _ROW_HEIGHT * heights[visible]
    style = RULE_STYLES[fit.name]
    ax.vlines(values, line, tops, color=style["color"], clip_on=False)
    ax.plot(values, tops, style["marker"], color=style["color"], markersize=5, clip_on=False)


def plot_joint_posterior(
    tally: Tally, *, lam: Lambda = 1.0, support: Support = "half", ax: Axes | None = None
) -> Axes:
    """Draw the full Bayes posterior of the error count k and eta, with the other rules' eta.

    The profile gives each k its own best eta (Theorem 5.2), and empirical Bayes one eta to all.

    Parameters
    ----------
    tally, lam, support
        As in `compare`, with lambda of at least 0.05.
    ax : Axes, optional
        Where to draw. It is returned.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> ax = bn.theory.plot_joint_posterior(bn.tally_errors([10, 11, 12, 14], m=100))
    """
    from matplotlib.colors import LinearSegmentedColormap

    fits = _drawable_fits(tally, lam, support)
    full = fits["full_bayes"]
    spectrum = tally.spectrum
    first, last = np.searchsorted(np.cumsum(full.q), [_HIDDEN_TAIL, 1 - _HIDDEN_TAIL])
    low = max(spectrum.counts[first] - 1, 0)
    high = min(spectrum.counts[last] + 1, spectrum.m)
    shared_eta = fits["empirical_bayes"].eta
    eta_low, eta_high = _eta_range(full, [shared_eta])
    density, edges = _joint_image(full, low, high, _grid(eta_low, eta_high))

    ax = axes(ax)
    colours = LinearSegmentedColormap.from_list("density", ["white", SKY])
    extent = (edges[0], edges[-1], eta_low, eta_high)
    image = ax.imshow(
        density, colours, aspect="auto", origin="lower", extent=extent, interpolation="nearest"
    )
    ax.figure.colorbar(image, ax=ax, label="density under full Bayes")
    k = np.linspace(low, high, _POINTS)
    own_eta = expit(fits["profile"].theta(k))
    ax.plot(k, own_eta, **rule_line("profile", r"profile: an $\eta$ for each $k$"), linewidth=2.5)
    shared_style = rule_line("empirical_bayes", r"empirical Bayes: one $\eta$")
    ax.axhline(shared_eta, **shared_style, clip_on=False)
    label_counts(ax, spectrum.m)
    ax.set(ylim=(eta_low, eta_high), ylabel=r"noise level $\eta$", title=lambda_title(fits))
    ax.grid(False)
    ax.legend(fontsize="small", edgecolor="white", loc="lower right")
    return ax


def _joint_image(full: FullBayes, low: int, high: int, eta: Floats) -> tuple[Floats, Floats]:
    """Return the joint density as etas by columns of counts, and the edges of the columns."""
    counts = full.spectrum.counts
    shown = (counts >= low) & (counts <= high)
    width = int(np.ceil((high - low + 1) / _MAX_COLUMNS))
    edges = np.arange(low, high + width + 1, width, dtype=float) - 0.5
    rows = []
    for theta in logit(eta):
        joint = np.exp(_log_joint(full, shown, theta))
        pooled, _ = np.histogram(counts[shown], edges, weights=joint)
        rows.append(pooled / width)
    return np.array(rows), edges


def _drawable_fits(tally: Tally, lam: Lambda, support: Support) -> dict[str, Any]:
    """Return `fit_rules`, or refuse a lambda that is too small for a plot over eta."""
    m = check_tally(tally).spectrum.m
    return fit_rules(tally, _drawable(lam, m), support)


def _drawable(lam: Lambda, m: int) -> float:
    return check_number("lam, for a plot over eta,", check_lambda(lam, m), _LEAST_LAMBDA)


def _log_joint(full: FullBayes, slots: Bools | slice, theta: float) -> Floats:
    """Return the log posterior density of eta and each of some counts."""
    spectrum = full.spectrum
    likelihood = spectrum.counts[slots] * theta - spectrum.m * softplus(theta)
    prior = spectrum.log_masses[slots] + full.prior.log_density_of_eta(np.array([theta]))
    return prior + likelihood - full.log_evidence


def log_eta_density(full: FullBayes, eta: ArrayLike) -> Floats:
    """Return the log posterior density of eta under a full Bayes fit."""
    thetas = logit(np.clip(eta, _LEAST_ETA, _MOST_ETA))
    every_count = slice(None)
    return np.array([log_sum(_log_joint(full, every_count, theta)) for theta in thetas])


def _eta_range(full: FullBayes, marked: list[float]) -> tuple[float, float]:
    """Return an interval that holds nearly all of eta's posterior, and the marked values."""
    rng = np.random.default_rng(0)
    counts = rng.choice(full.spectrum.counts, _RANGE_DRAWS, p=full.q / full.q.sum())
    drawn = expit(full.draw_theta(counts, rng))
    values = np.concatenate([drawn, marked])
    margin = 0.05 * np.ptp(values)
    low = max(values.min() - margin, 0.0)
    high = min(values.max() + margin, HIGHEST_RATE[full.support])
    return low, high


def _grid(low: float, high: float) -> Floats:
    """Return the midpoints of equal steps, which never touch 0 or 1."""
    steps = np.arange(_POINTS) + 0.5
    midpoints = low + (high - low) * steps / _POINTS
    return np.minimum(midpoints, _MOST_ETA)
