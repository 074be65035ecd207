"""Write the explorer, one HTML page that needs no Python, server or network.

Every number on it is computed here, by the library, for each position of the sliders.
Run it as ``python docs/site/explorer.py explorer.html``.
"""

import json
import sys
from itertools import product
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from bokeh.embed import json_item
from bokeh.models import ColumnDataSource, FixedTicker, Range1d
from bokeh.plotting import figure
from bokeh.resources import Resources
from scipy.special import expit

import bayesnoise as bn
from bayesnoise._analyses.rules import rules
from bayesnoise._base.style import GREY, INK, RULE_STYLES
from bayesnoise._posterior.tuning import solve
from bayesnoise.theory._plot_rules import log_eta_density

SIZES = (5, 10, 20, 50, 100, 200)
LAMBDAS = (0.5, 1, 2, 4, 8)
NOISES = (0, 0.05, 0.1, 0.2, 0.3, 0.4)
SEEDS = (15, 3, 10, 8)  # The first shows empirical Bayes failing, as the page says.
RULES = ("full_bayes", "empirical_bayes", "profile")
THRESHOLDS = (np.arange(40) + 0.5) / 40
# Finest near 0, where a small lambda piles the density up.
ETAS = 0.5 * np.linspace(0.01, 1, 100) ** 2

_DASHES = {"-": "solid", "--": [7, 4], ":": [2, 3]}
_MARKERS = {"o": "circle", "s": "square", "^": "triangle"}


def predictions(m: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `m` rows, and return what each threshold predicts on them."""
    return rng.random((m, 1)) > THRESHOLDS


def draw_sample(seed: int) -> dict[str, Any]:
    """Draw the truth and the rows once, so that a slider adds rows or flips and keeps the rest."""
    rng = np.random.default_rng(seed)
    truth = int(rng.integers(10, 30))
    x, luck = rng.random((2, max(SIZES))).round(4)
    return {"truth": truth, "x": x, "luck": luck}


def fit(sample: dict[str, Any], m: int, lam: float, noise: float) -> dict[str, Any]:
    """Return the three posteriors, the density of eta and the estimate of empirical Bayes."""
    P = sample["x"][:m, None] > THRESHOLDS
    tally = bn.Columns().tally(P, P[:, sample["truth"]] ^ (sample["luck"][:m] < noise))
    solutions = {name: solve(tally, rules(tally, None, "half")[name], lam) for name in RULES}
    density = np.exp(log_eta_density(solutions["full_bayes"].fit, ETAS))
    return {
        **{name: np.exp(each.log_probabilities).round(4) for name, each in solutions.items()},
        "density": density.round(2),
        "estimate": round(float(expit(solutions["empirical_bayes"].fit.logit_eta)), 4),
    }


def numbers(replicates: int, seeds: tuple[int, ...], jobs: int) -> dict[str, Any]:
    """Compute all that the page can show. Fits are keyed by the positions of the controls."""
    samples = [draw_sample(seed) for seed in seeds]
    positions = product(*map(enumerate, (samples, SIZES, LAMBDAS, NOISES)))
    fits = {
        "-".join(str(place) for place, _ in position): fit(*(value for _, value in position))
        for position in positions
    }
    coverage = []
    for lam in LAMBDAS:
        table = bn.theory.coverage(
            bn.Columns(),
            SIZES,
            rows=predictions,
            lam=lam,
            replicates=replicates,
            rng=0,
            n_jobs=jobs,
        )
        coverage.append(table.groupby("rule")["coverage"].agg(list).to_dict())
    grids = {"m": SIZES, "lam": LAMBDAS, "noise": NOISES, "thresholds": THRESHOLDS, "etas": ETAS}
    return {**grids, "samples": samples, "fits": fits, "coverage": coverage}


def source(name: str, *columns: str) -> ColumnDataSource:
    """Return an empty table, which the page's script finds by its name and fills."""
    return ColumnDataSource({column: [] for column in columns}, name=name)


def panel(height: int, x_label: str, y_label: str, **options: Any) -> Any:
    """Return a plot as wide as its box. It has no tools, so a finger on it scrolls the page."""
    plot = figure(
        height=height, sizing_mode="stretch_width", tools="", toolbar_location=None, **options
    )
    plot.xaxis.axis_label, plot.yaxis.axis_label = x_label, y_label
    plot.axis.axis_label_text_font_style, plot.axis.minor_tick_line_color = "normal", None
    plot.axis.major_label_text_font_size = "12px"
    plot.outline_line_color, plot.grid.grid_line_color = None, "#EBEBEB"
    plot.min_border_left, plot.min_border_right = 62, 14
    return plot


def draw_rules(plot: Any, data: ColumnDataSource, *, markers: bool) -> None:
    """Draw a line for each rule, in the library's own style."""
    for name in RULES:
        style = RULE_STYLES[name]
        shared = {"x": "x", "y": name, "source": data, "color": style["color"]}
        plot.line(line_width=2.5, line_dash=_DASHES[style["linestyle"]], **shared)
        if markers:
            plot.scatter(size=7, marker=_MARKERS[style["marker"]], **shared)


def plots() -> dict[str, Any]:
    """Return the four plots, by the id of the box that holds each."""
    rows = panel(120, "x", "label", x_range=(0, 1), y_range=(-0.5, 1.5))
    rows.yaxis.ticker = FixedTicker(ticks=[0, 1])
    rows.vspan(x="x", source=source("truth", "x"), color=GREY, line_width=2)
    points = source("points", "x", "y", "marker", "size")
    rows.scatter("x", "y", marker="marker", size="size", color=INK, alpha=0.7, source=points)

    posterior = panel(260, "threshold", "probability", x_range=(0, 1))
    posterior.vspan(x="x", source=source("truth", "x"), color=GREY, line_width=2)
    draw_rules(posterior, source("curves", "x", *RULES), markers=False)
    posterior.y_range.start = 0

    eta = panel(210, "noise level \N{GREEK SMALL LETTER ETA}", "density", x_range=(-0.01, 0.51))
    blue, red = (RULE_STYLES[name]["color"] for name in RULES[:2])
    density, estimate = source("density", "x", "y"), source("estimate", "x", "y")
    eta.varea("x", 0, "y", source=density, color=blue, alpha=0.15)
    eta.line("x", "y", source=density, color=blue, line_width=2.5)
    eta.vspan(x="x", source=source("truth", "x"), color=GREY, line_width=2)
    eta.segment(
        "x", 0, "x", "y", source=estimate, color=red, line_width=2.5, line_dash=_DASHES["--"]
    )
    eta.scatter("x", "y", source=estimate, color=red, size=10, marker="square")
    eta.y_range.start = 0

    coverage = panel(210, "rows m", "coverage", x_axis_type="log", x_range=Range1d(4, 250))
    coverage.xaxis.ticker = coverage.xgrid.ticker = FixedTicker(ticks=list(SIZES))
    coverage.xaxis.major_label_overrides = {m: str(m) for m in SIZES}
    coverage.hspan(y=[0.9], color=INK)
    coverage.vspan(x="x", source=source("size", "x"), color=GREY, line_width=12, alpha=0.25)
    draw_rules(coverage, source("curves", "x", *RULES), markers=True)
    return {"rows": rows, "posterior": posterior, "eta": eta, "coverage": coverage}


def write(
    path: Path, replicates: int = 500, seeds: tuple[int, ...] = SEEDS, jobs: int = -1
) -> None:
    """Write the page, with BokehJS, the numbers and the script inside it."""
    here = Path(__file__).parent
    template = Template((here / "explorer.template.html").read_text(encoding="utf-8"))
    page = template.substitute(
        bokeh=Resources(mode="inline", components=["bokeh"]).render_js(),
        numbers=json.dumps(numbers(replicates, seeds, jobs), default=list, separators=(",", ":")),
        plots=json.dumps([json_item(plot, box) for box, plot in plots().items()]),
        script=(here / "explorer.js").read_text(encoding="utf-8"),
        replicates=replicates,
        margin=f"{2 * np.sqrt(0.9 * 0.1 / replicates):.2f}",
        **{name: RULE_STYLES[name]["color"] for name in RULES},
    )
    path.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1] if len(sys.argv) > 1 else "explorer.html"))
