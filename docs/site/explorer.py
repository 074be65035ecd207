"""The explorer, which needs no Python, server or network.

It is a part of the manual's page, and also one HTML file to hand out. Every number on it is
computed by `explorer_numbers`, for each position of the sliders.
"""

import json
from string import Template
from typing import Any

from bokeh.embed import json_item
from bokeh.models import ColumnDataSource, FixedTicker, NumeralTickFormatter, Range1d
from bokeh.plotting import figure
from bokeh.resources import Resources
from explorer_numbers import LEVEL, REPLICATES, RULES, SIZES, numbers
from sources import HERE, RUNS, SOURCE, offer_download, write

from bayesnoise._base.style import GREY, INK, RULE_STYLES

NUMBERS = RUNS / "explorer.json"

_DASHES = {"-": "solid", "--": [7, 4], ":": [2, 3]}
_MARKERS = {"o": "circle", "s": "square", "^": "triangle"}
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Empirical against full Bayes: the explorer</title>
</head>
<body style="font: 16px/1.45 system-ui, sans-serif; max-width: 68rem; margin: auto; padding: 1rem">
{back}
<h1 style="font-size: 1.45rem; margin: 0.4rem 0">Empirical against full Bayes</h1>
{explorer}
<p>This page is from the manual of bayesnoise, which computed its numbers.</p>
</body>
</html>
"""


def source(name: str, *columns: str) -> ColumnDataSource:
    """Return an empty table, which the page's script finds by its name and fills."""
    return ColumnDataSource({column: [] for column in columns}, name=name)


def panel(height: int, x_label: str, y_label: str, **options: Any) -> Any:
    """Return a plot as wide as its box. It has no tools, so a finger on it scrolls the page."""
    plot = figure(
        height=height, sizing_mode="stretch_width", tools="", toolbar_location=None, **options
    )
    plot.xaxis.axis_label = x_label
    plot.yaxis.axis_label = y_label
    plot.axis.axis_label_text_font_style = "normal"
    plot.axis.minor_tick_line_color = None
    plot.axis.major_label_text_font_size = "12px"
    plot.outline_line_color = None
    plot.grid.grid_line_color = "#EBEBEB"
    plot.min_border_left = 62  # The same for all, so that the rows line up with the thresholds.
    plot.min_border_right = 14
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
    rows.scatter("x", "y", marker="marker", size="size", color=INK, line_width=2, source=points)

    posterior = panel(260, "threshold", "probability", x_range=(0, 1))
    posterior.vspan(x="x", source=source("truth", "x"), color=GREY, line_width=2)
    draw_rules(posterior, source("curves", "x", *RULES), markers=False)
    posterior.y_range.start = 0

    eta = panel(210, "noise level \N{GREEK SMALL LETTER ETA}", "density", x_range=(-0.01, 0.51))
    blue, red = (RULE_STYLES[name]["color"] for name in RULES[:2])
    density = source("density", "x", "y")
    estimate = source("estimate", "x", "y")
    eta.varea("x", 0, "y", source=density, color=blue, alpha=0.15)
    eta.line("x", "y", source=density, color=blue, line_width=2.5)
    eta.vspan(x="x", source=source("truth", "x"), color=GREY, line_width=2)
    eta.segment(
        "x", 0, "x", "y", source=estimate, color=red, line_width=2.5, line_dash=_DASHES["--"]
    )
    eta.scatter("x", "y", source=estimate, color=red, size=10, marker="square")
    eta.y_range.start = 0

    coverage = panel(240, "rows m", "coverage", x_axis_type="log", x_range=Range1d(4, 250))
    coverage.xaxis.ticker = coverage.xgrid.ticker = FixedTicker(ticks=list(SIZES))
    coverage.xaxis.major_label_overrides = {m: str(m) for m in SIZES}
    coverage.hspan(y=[LEVEL], color=INK)
    coverage.vspan(x="x", source=source("size", "x"), color=GREY, line_width=12, alpha=0.25)
    errors = source("errors", "x", "low", "high", "color")
    coverage.segment("x", "low", "x", "high", color="color", line_width=2, source=errors)
    draw_rules(coverage, source("curves", "x", *RULES), markers=True)
    coverage.yaxis.formatter = NumeralTickFormatter(format="0%")
    return {"rows": rows, "posterior": posterior, "eta": eta, "coverage": coverage}


def run(jobs: int) -> None:
    """Compute the numbers, and store them."""
    RUNS.mkdir(parents=True, exist_ok=True)
    text = json.dumps(numbers(jobs), default=list, separators=(",", ":"))
    NUMBERS.write_text(text, encoding="utf-8")


def add() -> None:
    """Put the explorer, with BokehJS and its numbers, in the manual and on a page of its own."""
    template = Template((HERE / "explorer.template.html").read_text(encoding="utf-8"))
    explorer = template.substitute(
        bokeh=Resources(mode="inline", components=["bokeh"]).render_js(),
        numbers=NUMBERS.read_text(encoding="utf-8"),
        plots=json.dumps([json_item(plot, box) for box, plot in plots().items()]),
        script=(HERE / "explorer.js").read_text(encoding="utf-8"),
        replicates=f"{REPLICATES:,}",
        **{name: RULE_STYLES[name]["color"] for name in RULES},
    )
    back = '<a href="../explorer.html">Back to the manual</a>'
    write("static/explorer.html", _PAGE.format(back=back, explorer=explorer))
    alone = _PAGE.format(back="", explorer=explorer)
    links = [
        offer_download("explorer.html", alone, "Download the explorer"),
        '<a href="_static/explorer.html">Open it on a page of its own</a>',
    ]
    write("explorer.html", explorer)
    page = SOURCE / "explorer.md"
    text = page.read_text(encoding="utf-8")
    text = text.replace("<!-- explorer -->", "```{raw} html\n:file: explorer.html\n```")
    text = text.replace("<!-- downloads -->", f'<p class="downloads">{" ".join(links)}</p>')
    page.write_text(text, encoding="utf-8")
