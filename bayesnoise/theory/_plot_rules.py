"""Figures of how the rules treat one tally: the prior on eta, the weights, and eta's posterior."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from bayesnoise._analyses.rules import rules
from bayesnoise._base.checks import check_count, check_lambda, check_number, check_support
from bayesnoise._base.numerics import log_sum, softplus
from bayesnoise._base.style import BLUE, GREY, INK, RULE_STYLES, SKY, VERMILION, axes
from bayesnoise._base.types import HIGHEST_RATE, Bools, Floats, Lambda, Support
from bayesnoise._core.noise.prior import NoisePrior
from bayesnoise._core.noise.side import log_jacobian
from bayesnoise._core.tally import Tally, check_tally
from bayesnoise._rules.full_bayes import FullBayes
from bayesnoise.theory._plot_limits import series_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LN10 = np.log(10)
_POINTS = 400
_MAX_COLUMNS = 150
_ROW_HEIGHT = 0.7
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
    priors = [
        NoisePrior(rows := check_count("m", size), _drawable(value, rows), None, support)
        for size, value in np.broadcast(np.array(m, dtype=object), np.array(lam, dtype=object))
    ]
    # The grid is finest at 0, 1/2 and 1, where the mass gathers.
    eta = (1 - np.cos(np.linspace(0.02, np.pi, _POINTS))) / 4
    eta = eta if support == "half" else np.concatenate([eta, 1 - eta[-2::-1]])
    ax, highest = axes(ax), 0.0
    for position, prior in enumerate(priors):
        density = np.exp(_log_prior_density(prior, logit(eta)))
        label = rf"$m$ = {prior.m:,}, $\lambda$ = {prior.lam:.3g}"
        ax.plot(eta, density, label=label, **series_style(position))
        highest = max(highest, density[(eta > 0.01) & (eta < 0.99)].max())
    ax.set(xlim=(0, top), ylim=(0, 1.15 * highest or None))
    ax.set(xlabel=r"noise level $\eta$", ylabel=r"prior density $P_\lambda(\eta)$")
    ax.legend(frameon=False, loc="upper center" if support == "half" else "upper left")
    return ax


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
    fits, spectrum = _fits(tally, lam, support), tally.spectrum
    peaks = {name: int(np.argmax(fit.q)) for name, fit in fits.items()}
    # Past the prior's mean and half the rows, mass and weight both fall, and nothing competes.
    prior_mean = float(np.exp(spectrum.log_masses) @ spectrum.counts)
    reach = max(spectrum.m * HIGHEST_RATE[support], prior_mean)
    last = max(int(np.searchsorted(spectrum.counts, reach)), *peaks.values())
    shown = slice(None) if len(spectrum.counts) <= 40 else slice(last + 1)
    counts, ax = spectrum.counts[shown], axes(ax)
    dots: dict[str, Any] = {"marker": "o", "markersize": 5 if len(counts) <= 40 else 2}
    masses = spectrum.log_masses[shown] / _LN10
    ax.plot(counts, masses, linestyle="", color=GREY, label="prior mass $w(k)$", **dots)
    for size, (name, fit) in zip((9, 6, 4, 0), fits.items(), strict=False):
        if name == "mdl":
            ax.axvline(spectrum.counts[peaks[name]], **_line(name, "MDL's choice"), lw=1, zorder=1)
            continue
        label = f"weight in {RULE_STYLES[name]['label']}"
        if np.isfinite(fit.log_density).sum() == 1 < len(counts):
            label += f", 0 except at $k$ = {spectrum.counts[peaks[name]]}"
        style: dict[str, Any] = {**RULE_STYLES[name], "label": label, "markersize": size}
        ax.plot(counts, fit.log_density[shown] / _LN10, markevery=[peaks[name]], **style)
    _label_counts(ax, spectrum.m)
    # Weights can fall by hundreds of decades, which would squash the spectrum flat.
    top, span = ax.dataLim.y1, max(ax.dataLim.y1 - masses.min(), 5.0)
    if ax.dataLim.y0 < top - 2 * span:
        ax.set_ylim(top - 2 * span, top + 0.1 * span)
    ax.set(ylabel=r"$\log_{10}$ of the mass or weight")
    note = "markers show where mass \N{MULTIPLICATION SIGN} weight peaks"
    ax.set_title(f"{_lambda_title(fits)}; {note}", fontsize="medium")
    ax.legend(fontsize="small", edgecolor="white", framealpha=0.9)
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
    fits = _fits(tally, _drawable(lam, check_tally(tally).spectrum.m), support)
    full, empirical = fits["full_bayes"], fits["empirical_bayes"]
    points = [point.eta for point in empirical.fixed_points]
    low, high = _eta_range(full, [empirical.eta])
    eta = np.unique([*_grid(low, high), *_grid(*_eta_range(full, points)), *points])

    def height(at: ArrayLike) -> Floats:
        values = log_eta_density(full, at)
        return values / _LN10 if log else np.exp(values)

    ax, curve = axes(ax), height(eta)
    ax.plot(eta, curve, color=BLUE, label=r"$P(S \mid \eta)\,P_\lambda(\eta)$, the posterior")
    if not log:
        ax.fill_between(eta, curve, color=BLUE, alpha=0.12, linewidth=0)
        ax.set_ylim(0, 1.5 * curve.max())
    ax.axvline(full.eta, color=BLUE, linewidth=1, linestyle=":", label="mean of full Bayes")
    ax.axvline(empirical.eta, color=VERMILION, linestyle="--", label="estimate of empirical Bayes")
    marks: dict[str, Any] = {"color": INK, "markerfacecolor": "white", "clip_on": False}
    ax.plot(points, height(points), "o", label="fixed points", zorder=3, **marks)
    ax.set(xlabel=r"noise level $\eta$", title=_lambda_title(fits))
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
    fits = _fits(tally, _drawable(lam, check_tally(tally).spectrum.m), support)
    full, ax = fits["full_bayes"], axes(ax)
    eta = _grid(*_eta_range(full, [fit.eta for fit in fits.values()]))
    for line, (name, fit) in enumerate(reversed(fits.items())):
        style = RULE_STYLES[name]
        if fit is full:
            density = np.exp(log_eta_density(full, eta))
            curve = line + _ROW_HEIGHT * density / density.max()
            ax.fill_between(eta, line, curve, color=BLUE, alpha=0.2, linewidth=0)
            ax.plot(eta, curve, color=BLUE)
            continue
        thetas = fit.draw_theta(fit.spectrum.counts, np.random.default_rng(0))
        values, which = np.unique(expit(thetas), return_inverse=True)
        mass = np.bincount(which, fit.q)
        heights = mass / mass.max()
        values, tops = values[heights > 0.01], line + _ROW_HEIGHT * heights[heights > 0.01]
        ax.vlines(values, line, tops, color=style["color"], clip_on=False)
        ax.plot(values, tops, style["marker"], color=style["color"], markersize=5, clip_on=False)
    ax.set_yticks(range(len(fits)), [RULE_STYLES[name]["label"] for name in reversed(fits)])
    ax.set(xlabel=r"noise level $\eta$", title=_lambda_title(fits), ylim=(-0.1, len(fits)))
    return ax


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

    fits = _fits(tally, _drawable(lam, check_tally(tally).spectrum.m), support)
    full, spectrum = fits["full_bayes"], tally.spectrum
    first, last = np.searchsorted(np.cumsum(full.q), [1e-3, 1 - 1e-3])
    low, high = max(spectrum.counts[first] - 1, 0), min(spectrum.counts[last] + 1, spectrum.m)
    shown = (spectrum.counts >= low) & (spectrum.counts <= high)
    width = int(np.ceil((high - low + 1) / _MAX_COLUMNS))
    edges = np.arange(low, high + width + 1, width) - 0.5
    eta_low, eta_high = _eta_range(full, [fits["empirical_bayes"].eta])
    joint = [np.exp(_log_joint(full, shown, theta)) for theta in logit(_grid(eta_low, eta_high))]
    density = [np.histogram(spectrum.counts[shown], edges, weights=row)[0] / width for row in joint]

    ax, colours = axes(ax), LinearSegmentedColormap.from_list("density", ["white", SKY])
    extent = (edges[0], edges[-1], eta_low, eta_high)
    image = ax.imshow(
        density, colours, aspect="auto", origin="lower", extent=extent, interpolation="nearest"
    )
    ax.figure.colorbar(image, ax=ax, label="density under full Bayes")
    k = np.linspace(low, high, _POINTS)
    own, shared = expit(fits["profile"].theta(k)), fits["empirical_bayes"].eta
    ax.plot(k, own, **_line("profile", r"profile: an $\eta$ for each $k$"), linewidth=2.5)
    ax.axhline(shared, **_line("empirical_bayes", r"empirical Bayes: one $\eta$"), clip_on=False)
    _label_counts(ax, spectrum.m)
    ax.set(ylim=(eta_low, eta_high), ylabel=r"noise level $\eta$", title=_lambda_title(fits))
    ax.grid(False)
    ax.legend(fontsize="small", edgecolor="white", loc="lower right")
    return ax


def _fits(tally: Tally, lam: Lambda, support: Support) -> dict[str, Any]:
    available = rules(tally, None, support)
    value = check_lambda(lam, tally.spectrum.m)
    return {name: rule(tally.spectrum, value) for name, rule in available.items()}


def _drawable(lam: Lambda, m: int) -> float:
    return check_number("lam, for a plot over eta,", check_lambda(lam, m), _LEAST_LAMBDA)


def _log_prior_density(prior: NoisePrior, theta: Floats) -> Floats:
    """Return the normalised log density of eta, at eta = sigmoid(theta)."""
    return prior.log_density(theta) - log_jacobian(theta) - prior.log_normaliser


def _log_joint(full: FullBayes, slots: Bools | slice, theta: float) -> Floats:
    """Return the log posterior density of eta and each of some counts."""
    spectrum = full.spectrum
    likelihood = spectrum.counts[slots] * theta - spectrum.m * softplus(theta)
    prior = spectrum.log_masses[slots] + _log_prior_density(full.prior, np.array([theta]))
    return prior + likelihood - full.log_evidence


def log_eta_density(full: FullBayes, eta: ArrayLike) -> Floats:
    """Return the log posterior density of eta under a full Bayes fit."""
    thetas = logit(np.clip(eta, 1e-300, 1 - 1e-16))
    return np.array([log_sum(_log_joint(full, slice(None), theta)) for theta in thetas])


def _eta_range(full: FullBayes, marked: list[float]) -> tuple[float, float]:
    """Return an interval that holds nearly all of eta's posterior, and the marked values."""
    rng = np.random.default_rng(0)
    counts = rng.choice(full.spectrum.counts, 2_000, p=full.q / full.q.sum())
    values = np.concatenate([expit(full.draw_theta(counts, rng)), marked])
    margin = 0.05 * np.ptp(values)
    return max(values.min() - margin, 0.0), min(values.max() + margin, HIGHEST_RATE[full.support])


def _grid(low: float, high: float) -> Floats:
    """Return the midpoints of equal steps, which never touch 0 or 1."""
    return np.minimum(low + (high - low) * (np.arange(_POINTS) + 0.5) / _POINTS, 1 - 1e-16)


def _line(rule: str, label: str) -> dict[str, Any]:
    return {**RULE_STYLES[rule], "marker": "", "label": label}


def _label_counts(ax: Axes, m: int) -> None:
    from matplotlib.ticker import MaxNLocator

    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set_xlabel(f"training errors $k$, of {m:,} rows")


def _lambda_title(fits: dict[str, Any]) -> str:
    return rf"$\lambda$ = {fits['profile'].lam:.3g}"
