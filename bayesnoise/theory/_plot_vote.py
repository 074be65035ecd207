"""Maps of the vote over two columns, which show a posterior's boundary and its doubt."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.style import BLUE, INK, ORANGE, RULE_STYLES, SKY, VERMILION, literal, new_axes
from bayesnoise._base.types import Bools, Floats, LabelsLike, TableLike
from bayesnoise._core.voting import Voter
from bayesnoise._inputs.cells import factorise
from bayesnoise._inputs.frames import split_columns
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.parsing import infer_kind, to_numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The map has this many points along each axis, and each point costs a vote.
_STEPS = 120


def plot_vote(
    result: Voter | Mapping[str, Voter],
    X: TableLike,
    y: LabelsLike = None,
    *,
    columns: Sequence[Hashable] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Map the vote Q(h(x) = second label) over two columns, with the boundary at 1/2.

    Parameters
    ----------
    result : Posterior, or a mapping of them
        The result of `compare`, or any mapping from titles to posteriors, gets a panel for each.
    X : array or data frame
        Rows with the fit's columns. They set the range. Any other column is held at its median,
        or its commonest value.
    y : array_like, optional
        Their labels, to draw the rows on top.
    columns : pair, optional
        The names or positions of two numeric columns. Needed if X has more.
    ax : Axes, or one for each panel, optional
        Where to draw.

    Returns
    -------
    Axes, or an array of them for a mapping

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> X = np.random.default_rng(0).random((30, 2))
    >>> y = X.sum(axis=1) > 1
    >>> len(bn.theory.plot_vote(bn.compare(bn.Stumps().tally(X, y)), X, y))
    4
    """
    voters = result if isinstance(result, Mapping) else {getattr(result, "rule", ""): result}
    if not voters or not all(isinstance(voter, Voter) for voter in voters.values()):
        raise TypeError("result must be a posterior, or a mapping of them such as compare returns.")
    names, raw, _ = split_columns(X)
    all_keys = names or range(len(raw))
    cells = {key: column.values for key, column in zip(all_keys, raw, strict=True)}
    keys = _two_columns(list(cells), columns)
    points = [_numbers(key, cells[key]) for key in keys]
    ticks = [_ticks(values) for values in points]
    mesh = dict(zip(keys, np.meshgrid(*ticks), strict=True))
    grid = _grid(cells, mesh, named=bool(names))
    votes = [voter.vote(grid).reshape(_STEPS, _STEPS) for voter in voters.values()]
    first_voter = next(iter(voters.values()))
    labels = first_voter._labels
    bits = None if y is None else _bits(labels, y, X)

    panels = _panels(ax, len(voters))
    titles = [literal(key) if isinstance(key, str) else f"x[{key}]" for key in keys]
    for panel, name, vote in zip(panels, voters, votes, strict=True):
        image = _draw_vote(panel, ticks, vote)
        if bits is not None:
            _draw_rows(panel, points, bits)
        title = RULE_STYLES[name]["label"] if name in RULE_STYLES else literal(name)
        panel.set(title=title, xlabel=titles[0])
    panels[0].set_ylabel(titles[1])
    if bits is not None:
        # Explicit entries, since a legend drops labels that start with an underscore.
        entries = [f" {literal(label)}" for label in labels.classes]
        panels[0].legend(panels[0].lines, entries, fontsize="small", handletextpad=0)
    legend = f"probability that the clean label is {literal(labels.classes[1])}"
    colour_bar = panels[0].figure.colorbar(image, ax=list(panels), pad=0.02)
    colour_bar.set_label(legend, size="small")
    return panels if isinstance(result, Mapping) else panels[0]


def _two_columns(keys: list[Hashable], columns: Sequence[Hashable] | None) -> list[Hashable]:
    """Return the keys of the two columns to draw, which the user gives by name or by position."""
    if columns is None:
        wanted = keys
    elif isinstance(columns, str):
        wanted = [columns]
    else:
        wanted = list(columns)
    by_position = dict(enumerate(keys))
    found = [key if key in keys else by_position.get(key) for key in wanted]  # type: ignore[call-overload]
    if len(set(found)) != 2 or len(found) != 2 or None in found:
        raise ValueError(f"columns must name two of the columns of X, which are {some(keys)}.")
    return found


def _numbers(key: Hashable, values: NDArray[Any]) -> Floats:
    name = f"Column {key!r} of X"
    if infer_kind(name, values) not in ("number", "flag"):
        raise ValueError(f"{name} is not numeric, so it cannot be an axis. Choose other columns.")
    return to_numbers(name, values, "number")


def _ticks(values: Floats) -> Floats:
    low = np.nanmin(values)
    high = np.nanmax(values)
    margin = 0.05 * (high - low) if high > low else 0.5
    return np.linspace(low - margin, high + margin, _STEPS)


def _grid(
    cells: dict[Hashable, NDArray[Any]], axes: dict[Hashable, Floats], *, named: bool
) -> TableLike:
    """Return a row for each point of the map, as a frame if X was one."""
    import pandas as pd

    columns = {
        key: axes[key].ravel() if key in axes else np.repeat(_typical(values), _STEPS**2)
        for key, values in cells.items()
    }
    frame = pd.DataFrame(columns)
    return frame if named else frame.to_numpy()


def _typical(values: NDArray[Any]) -> NDArray[Any]:
    """Return the median of a column, or else its commonest cell, in an array of length 1."""
    distinct, codes = factorise("X", values)
    is_present = [cell is not None for cell in distinct]
    counts = np.bincount(codes) * is_present
    if values.dtype.kind in "iuf":  # Their distinct values come sorted.
        typical = np.searchsorted(np.cumsum(counts), counts.sum() / 2)
    else:
        typical = np.argmax(counts)
    return values[codes == typical][:1]


def _bits(labels: Labels, y: LabelsLike, X: TableLike) -> Bools:
    """Read `y` in any form, and code it as the fit's labels are coded."""
    given = Labels.read(y, X)
    return labels.encode(given.decode(given.bits), "y")


def _panels(ax: Axes | Sequence[Axes] | None, count: int) -> NDArray[Any]:
    if ax is None:
        width = max(5.0, 2.7 * count + 0.9)  # In inches, with room for the colour bar.
        height = 4.0 if count == 1 else 3.2
        ax = new_axes((width, height), ncols=count, sharex=True, sharey=True)
    panels = np.ravel(np.array(ax, dtype=object))
    if len(panels) != count:
        raise ValueError(f"ax must hold {count} axes, one for each posterior; got {len(panels)}.")
    return panels


def _draw_vote(ax: Axes, ticks: list[Floats], vote: Floats) -> Any:
    from matplotlib.colors import LinearSegmentedColormap

    colours = LinearSegmentedColormap.from_list("vote", [ORANGE, "white", SKY])
    across, up = ticks
    extent = (across[0], across[-1], up[0], up[-1])
    if vote.min() < 0.5 < vote.max():
        ax.contour(across, up, vote, levels=[0.5], colors=INK, linewidths=1)
    return ax.imshow(vote, colours, vmin=0, vmax=1, aspect="auto", origin="lower", extent=extent)


def _draw_rows(ax: Axes, points: list[Floats], bits: Bools) -> None:
    size = float(np.clip(80 / np.sqrt(len(bits)), 2, 6))  # Smaller as the rows crowd.
    for chosen, marker, colour in ((~bits, "s", VERMILION), (bits, "o", BLUE)):
        style = {"color": colour, "markersize": size, "mec": "white", "mew": size / 10}
        ax.plot(points[0][chosen], points[1][chosen], marker, **style)  # type: ignore[arg-type]
