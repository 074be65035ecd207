"""The recursion upwards: a node's spectrum from those of its children.

Spectra are symmetric, so convolving with one is correlating with it, and only the lower half of
each result is computed.
"""

from typing import Any

from bayesnoise._base.jit import kernel
from bayesnoise._classes.trees.kernels.lanes import LANES, correlate, part
from bayesnoise._classes.trees.kernels.squares import (
    atoms_of,
    count_corners,
    reaches,
    side_of,
    spread_corners,
)


@part
def band_of(bands: Any, child: int) -> Any:
    """Return a child's origin and range."""
    return bands.origin[child], bands.low[child], bands.high[child]


@part
def list_atoms(bands: Any, child: int, places: Any, masses: Any) -> Any:
    """Return the error counts at which a child has mass, and the masses, in the given room."""
    n_atoms = 0
    for k in range(bands.low[child], bands.high[child] + 1):
        mass = bands.values[bands.origin[child] + k]
        places[n_atoms], masses[n_atoms] = k, mass
        n_atoms += mass > 0
    return places[:n_atoms], masses[:n_atoms]


@part
def _convolve(
    out: Any, target: Any, source: Any, band: Any, atoms: Any, scale: float, largest: bool
) -> None:
    places = atoms[0]
    size = places[0] + places[-1]
    shifted = band[0] - size, band[1] + size, band[2] + size
    correlate(out, target, source, shifted, atoms, places[:0], 1, scale, largest)


@kernel(_nrt=False)
def add_squares(
    children: Any,
    ceiling: Any,
    firsts: Any,
    seconds: Any,
    square: Any,
    node: Any,
    rows: Any,
    counts: Any,
    ask: Any,
    stumps: Any,
    largest: bool,
) -> None:
    """Add to the children of a node of height 3 the splits from two ranges of questions."""
    for a in range(firsts[0], firsts[1]):
        for b in range(max(a, seconds[0]), seconds[1]):
            if not reaches(square, ask, ceiling, a, b, False):
                continue
            count_corners(square, node, rows, counts, a, b)
            if not reaches(square, ask, ceiling, a, b, True):
                continue
            spread_corners(square, stumps, largest)
            for side in range(2 if a == b else 4):
                child, question, wide, narrow = side_of(a, b, side)
                if square.counts[wide, -1] < square.counts[narrow, -1]:
                    wide, narrow = narrow, wide
                low = square.low[narrow]
                _convolve(
                    children.values,
                    (children.origin[child], 0, ceiling[child]),
                    square.dense[narrow],
                    (LANES, low, square.counts[narrow, -1] - low),
                    atoms_of(square, wide),
                    ask[question],
                    largest,
                )


@kernel(_nrt=False)
def add_splits(
    out: Any, target: Any, children: Any, ask: Any, span: Any, room: Any, largest: bool
) -> None:
    """Add to a node's spectrum its splits on a range of questions."""
    low, high = children.low, children.high
    for question in range(span[0], span[1]):
        wide, narrow = 2 * question, 2 * question + 1
        if high[wide] - low[wide] < high[narrow] - low[narrow]:
            wide, narrow = narrow, wide
        if ask[question] > 0 and low[narrow] <= high[narrow]:
            atoms, band = list_atoms(children, wide, room[0], room[1]), band_of(children, narrow)
            _convolve(out, target, children.values, band, atoms, ask[question], largest)


@kernel(_nrt=False)
def complete(bands: Any, counts: Any, leaf: float, largest: bool) -> None:
    """Add the two leaves to each spectrum, mirror its lower half, and find its range."""
    for child in range(len(counts)):
        size, values = counts[child, -1], bands.values[bands.origin[child] :]
        for label in range(2):
            k = counts[child, 0] if label else size - counts[child, 0]
            values[k] = max(values[k], leaf) if largest else values[k] + leaf
        low = size + 1
        for k in range(size // 2, -1, -1):
            values[size - k] = values[k]
            if values[k] > 0:
                low = k
        bands.low[child], bands.high[child] = low, size - low
