"""A smooth function of the error count k at a million counts, for the price of a thousand.

The counts are cut into spans. On each, the function is evaluated at 24 Chebyshev nodes, which need
not be whole numbers, and those values give a Chebyshev series. If the series' last terms are
negligible, it stands for the function on the whole span. If not, the span is halved. A span with
few counts is evaluated directly.

The integrals over eta change quickly near k = 0 and k = m/2, where their peak meets an end of the
support. So the first spans double in length away from both.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.polynomial import chebyshev

from bayesnoise._base.types import Floats

_DEGREE = 23
_NODES = chebyshev.chebpts1(_DEGREE + 1)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE))
# A span with at most this many counts gains too little from a series to be worth one.
_DIRECT = 2 * len(_NODES)
# The length of the spans next to k = 0 and k = m/2.
_SHORTEST_SPAN = 32
# A series has converged if this many of its last terms are below the tolerance.
_LAST_TERMS = 4
_TOLERANCE = 1e-10
# Terms this small are dropped from a converged series, to save time.
_DROPPED = 1e-13
# The relative rounding in the function's values, below which no term means anything.
_ROUNDING = 1e-14
# A series is evaluated at this many counts at a time, to stay in the cache.
_CACHE_BLOCK = 2**14


def interpolate(function: Callable[[Floats], Floats], counts: Floats, m: int) -> Floats:
    """Return ``function(counts)`` for sorted counts, to about 1e-10."""
    if len(counts) <= 4 * _DIRECT:  # The first spans alone would take more evaluations.
        return function(counts)
    values = np.empty(len(counts))
    spans = _first_spans(counts, m)
    while spans:
        # One call serves all the spans of a round.
        points = [_points(counts[start:stop]) for start, stop in spans]
        ends = np.cumsum([len(group) for group in points])
        results = np.split(function(np.concatenate(points)), ends[:-1])

        unfinished = []
        for (start, stop), result in zip(spans, results, strict=True):
            if stop - start <= _DIRECT:
                values[start:stop] = result
                continue
            series = _converged_series(result)
            if series is None:
                middle = (start + stop) // 2
                unfinished += [(start, middle), (middle, stop)]
            else:
                _evaluate(series, counts[start:stop], out=values[start:stop])
        spans = unfinished
    return values


def _first_spans(counts: Floats, m: int) -> list[tuple[int, int]]:
    """Return the starts and stops, as places in `counts`, of spans that double from 0 and m/2."""
    doublings = max(1, int(np.log2(m / _SHORTEST_SPAN)) + 1)
    distances = _SHORTEST_SPAN * 2.0 ** np.arange(doublings)
    near = distances[distances < m / 4]  # The spans from 0 and from m/2 meet at m/4.
    edges = np.concatenate([near, m / 2 - near, [m / 2], m / 2 + distances])
    cuts = np.unique([0, len(counts), *np.searchsorted(counts, edges)])
    return list(pairwise(cuts.tolist()))


def _points(counts: Floats) -> Floats:
    """Return where to evaluate the function for one span."""
    if len(counts) <= _DIRECT:
        return counts
    return counts[0] + (counts[-1] - counts[0]) * (_NODES + 1) / 2


def _converged_series(values: Floats) -> Floats | None:
    """Return the series through the values at the nodes, or None if it has not converged."""
    series = _TO_COEFFICIENTS @ values
    noise = _ROUNDING * np.abs(values).max()
    if np.abs(series[-_LAST_TERMS:]).max() > _TOLERANCE + 10 * noise:
        return None
    return chebyshev.chebtrim(series, _DROPPED + noise / 10).astype(float)


def _evaluate(series: Floats, counts: Floats, out: Floats) -> None:
    """Write the series' values at a span's counts into `out`."""
    centre = (counts[0] + counts[-1]) / 2
    radius = (counts[-1] - counts[0]) / 2
    for start in range(0, len(counts), _CACHE_BLOCK):
        block = slice(start, start + _CACHE_BLOCK)
        out[block] = chebyshev.chebval((counts[block] - centre) / radius, series)
