"""Figures of what happens as m grows: the limiting error, and learning curves against it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bayesnoise._base.checks import some
from bayesnoise._base.style import GREY, INK, PALETTE, RULE_STYLES, axes, literal, new_axes
from bayesnoise._base.types import Lambda, Seed
from bayesnoise.bounds._arguments import lambdas
from bayesnoise.theory._curves import RULES, learning_curve
from bayesnoise.theory._limits import (
    Regime,
    critical_noise,
    limiting_error,
    regime,
    underfitting_error,
)
from bayesnoise.theory._problems import Problem, TwoHypotheses, WorstCase

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_LEGEND_AT_RIGHT: dict[str, Any] = {"frameon": False, "loc": "upper left", "bbox_to_anchor": (1, 1)}
# A legend with more entries than this would hide the curves, and goes beside them.
_MOST_ENTRIES_INSIDE = 4
# Each rule's marker is smaller than the last, so that all show where they coincide.
_MARKER_SIZES = dict(zip(RULES, (7.5, 6.0, 4.5, 3.0), strict=True))

# In the figure of the regimes, the best hypothesis has this error, and lambda / m this large value.
_BEST = 0.1
_RATIO = 20
# Its panels: the schedule as mathematics and as a value, and the error of the other hypotheses.
_REGIME_PANELS: list[tuple[str, Lambda, float]] = [
    (r"1/\sqrt{m}", lambda m: m**-0.5, 0.8),
    ("1", 1, 0.25),
    (r"\sqrt{m}", "sqrt", 0.25),
    (rf"{_RATIO}\,m", lambda m: _RATIO * m, 0.4),
]


def series_style(position: int) -> dict[str, Any]:
    """Return a colour and dashes that tell one of several curves from the others."""
    return {
        "color": PALETTE[position % len(PALETTE)],
        "linestyle": _DASHES[position % len(_DASHES)],
    }


def plot_limiting_error(lam: ArrayLike = (0.1, 0.5, 1, 2, 10), *, ax: Axes | None = None) -> Axes:
    """Draw Figure 1 of the paper: the limiting error of equation (6) against L*.

    Parameters
    ----------
    lam : array_like
        One curve is drawn for each. Below 1, a dot marks its `critical_noise`.
    ax : Axes, optional
        Where to draw. It is returned.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> ax = theory.plot_limiting_error([0.5, 1, 2])
    """
    values = lambdas(lam).ravel()
    best = 0.5 * np.linspace(1e-3, 1, 300) ** 2  # Finest near 0, where the curves are steep.
    ax = axes(ax)
    for position, value in enumerate(values):
        label = rf"$\lambda$ = {value:g}"
        ax.plot(best, limiting_error(best, value), label=label, **series_style(position))
    ax.plot(best, best, color=INK, linewidth=0.8, label="no overfitting")
    ax.axhline(0.5, color=GREY, linewidth=0.8, zorder=1)
    small = values[(values > 0) & (values < 1)]
    if len(small):
        coin = np.full(len(small), 0.5)
        ax.plot(critical_noise(small), coin, "o", color=INK, markersize=5, label="as bad as a coin")
    ax.set(xlim=(0, 0.5), ylim=(0, 1.02), xlabel="error $L^*$ of the best hypothesis")
    ax.set(ylabel="worst error with unlimited data")
    ax.legend(**_LEGEND_AT_RIGHT)
    return ax


def plot_learning_curve(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the true error against m, with bars of one standard error each way.

    Parameters
    ----------
    table : pandas.DataFrame
        The result of `learning_curve`, or some of its rows.
    ax : Axes, optional
        Where to draw. It is returned.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> table = theory.learning_curve(theory.WorstCase(), [10, 100], replicates=3, rng=0)
    >>> ax = theory.plot_learning_curve(table)
    """
    needed = ("schedule", "rule", "m", "risk", "risk_se")
    missing = [name for name in needed if name not in getattr(table, "columns", ())]
    if missing:
        raise ValueError(f"table lacks {some(missing)}. Pass the result of learning_curve.")
    if table.empty:
        raise ValueError("table has no rows. Check how it was filtered.")
    ax = axes(ax)
    schedules = table["schedule"].unique().tolist()
    for (schedule, rule), unsorted in table.groupby(["schedule", "rule"], sort=False):
        rows = unsorted.sort_values("m")
        style: dict[str, Any] = RULE_STYLES[rule] | {"markersize": _MARKER_SIZES[rule]}
        if len(schedules) > 1:
            # The rule keeps its marker, and the schedule takes the colour and the dashes.
            style |= series_style(schedules.index(schedule))
            style["label"] += f", {_schedule_label(schedule)}"
        ax.errorbar(rows["m"], rows["risk"], rows["risk_se"], elinewidth=0.8, **style)
    ax.set(xscale="log", xlabel="training rows $m$", ylabel="true error")
    if len(schedules) == 1:
        ax.set_title(_schedule_label(schedules[0]))
    if len(ax.containers) > _MOST_ENTRIES_INSIDE:
        ax.legend(**_LEGEND_AT_RIGHT)
    else:
        ax.legend(frameon=False)
    return ax


def _schedule_label(name: str) -> str:
    value = r"$\sqrt{m}$" if name == "sqrt" else literal(name)
    return rf"$\lambda$ = {value}"


def plot_coverage(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each rule's coverage against m, with two standard errors and the level it claims.

    Parameters
    ----------
    table : DataFrame
        The result of `coverage`.
    ax : Axes, optional
        Where to draw. It is returned.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> table = bn.theory.coverage(bn.Stumps(bounds=(0, 1)), [5, 20], replicates=10, rng=0)
    >>> ax = bn.theory.plot_coverage(table)
    """
    if not {"rule", "m", "coverage", "coverage_se", "prob"} <= set(getattr(table, "columns", ())):
        raise TypeError("table must be the result of theory.coverage.")
    prob = table["prob"].iloc[0]
    sizes = sorted(set(table["m"]))
    ax = axes(ax)
    ax.axhline(prob, color=INK, linewidth=1, label="what the sets claim")
    for rule, rows in table.sort_values("m", kind="stable").groupby("rule", sort=False):
        style = RULE_STYLES[rule]
        margin = 2 * rows["coverage_se"]
        low = rows["coverage"] - margin
        high = rows["coverage"] + margin
        ax.fill_between(rows["m"], low, high, color=style["color"], alpha=0.1, linewidth=0)
        ax.plot(rows["m"], rows["coverage"], **style)
    ax.set(xscale="log", xlabel="rows $m$", ylabel=f"share of {prob:.0%} sets that hold the truth")
    ax.set_xticks(sizes, [f"{m:,}" for m in sizes])
    ax.minorticks_off()
    ax.legend(frameon=False)
    return ax


def plot_regimes(
    sizes: Iterable[int] = (10, 30, 100, 300, 1_000, 3_000, 10_000),
    *,
    replicates: int = 20,
    rng: Seed = None,
    n_jobs: int | None = None,
    ax: Sequence[Axes] | None = None,
) -> Any:
    """Simulate one learning curve for each regime of section 3, and draw it against its limits.

    The best hypothesis has error 0.1 throughout. The first three panels use `WorstCase`, and the
    last `TwoHypotheses`, on which the rules have different limits.

    Parameters
    ----------
    sizes, replicates, rng, n_jobs
        As in `learning_curve`.
    ax : four Axes, optional
        Where to draw. They are returned as an array.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> panels = theory.plot_regimes([10, 100], replicates=2, rng=0)
    """
    if ax is not None and np.size(np.array(ax, dtype=object)) != 4:
        raise ValueError(
            "ax must hold four axes, one for each regime, as plt.subplots(2, 2) gives."
        )
    ms = list(sizes)
    generator = np.random.default_rng(rng)
    panels = new_axes((8.4, 6), nrows=2, ncols=2) if ax is None else np.array(ax, dtype=object)
    for panel, (formula, lam, rest) in zip(panels.flat, _REGIME_PANELS, strict=True):
        name = regime(lam)
        problem, limits = _problem_and_limits(name, rest)
        table = learning_curve(
            problem, ms, lam=lam, replicates=replicates, rng=generator, n_jobs=n_jobs
        )
        plot_learning_curve(table, ax=panel)
        panel.get_legend().remove()
        panel.axhline(_BEST, color=INK, linewidth=0.8, label="best hypothesis")
        for limit in limits:
            panel.axhline(limit, color="#D0D0D0", linewidth=5, zorder=1, label="limit in theory")
        panel.set_title(rf"$\lambda = {formula}$: {name}", fontsize="medium")
        panel.set_ylim(0, 1.15 * rest)
    panels.flat[0].legend(frameon=False, fontsize="small", loc="center right")
    return panels


def _problem_and_limits(name: Regime, rest: float) -> tuple[Problem, list[Any]]:
    """Return the problem that shows a regime, and the errors to which the rules tend on it."""
    if name == "underfitting":
        limits = [underfitting_error(_BEST, rest, _RATIO, rule=rule) for rule in RULES]
        return TwoHypotheses(_BEST, rest), limits
    limit = _BEST if name == "consistent" else rest
    return WorstCase(_BEST, rest), [limit]
