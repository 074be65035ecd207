"""A smooth function of the error count at a million counts, for the price of a thousand."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.polynomial import chebyshev

from bayesnoise._base.types import Floats

_DEGREE = 23
_NODES = chebyshev.chebpts1(_DEGREE + 1)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE))
_DIRECT = 2 * len(_NODES)
_CACHE_BLOCK = 2**14


def interpolate(function: Callable[[Floats], Floats], counts: Floats, m: int) -> Floats:
    """Return ``function(counts)`` for sorted counts, to about 1e-10.

    The function may change quickly near 0 and m/2, so Chebyshev panels double away from both. A
    panel whose series has not converged is halved, and one with few counts is evaluated directly.
    """
    if len(counts) <= 4 * _DIRECT:
        return function(counts)
    steps = 32 * 2.0 ** np.arange(max(1, int(np.log2(m / 32)) + 1))
    near = steps[steps < m / 4]
    edges = np.concatenate([near, m / 2 - near, [m / 2], m / 2 + steps])
    cuts = np.unique(np.concatenate([[0, len(counts)], np.searchsorted(counts, edges)]))
    spans, values = list(pairwise(cuts.tolist())), np.empty(len(counts))
    while spans:
        points = [_points(counts[start:stop]) for start, stop in spans]
        ends = np.cumsum([len(group) for group in points])[:-1]
        results, unfinished = np.split(function(np.concatenate(points)), ends), []
        for (start, stop), result in zip(spans, results, strict=True):
            if stop - start <= _DIRECT:
                values[start:stop] = result
            elif (series := _converged_series(result)) is not None:
                _evaluate(series, counts[start:stop], values[start:stop])
            else:
                unfinished += [(start, (start + stop) // 2), ((start + stop) // 2, stop)]
        spans = unfinished
    return values


def _points(counts: Floats) -> Floats:
    if len(counts) <= _DIRECT:
        return counts
    return counts[0] + (counts[-1] - counts[0]) * (_NODES + 1) / 2


def _converged_series(values: Floats) -> Floats | None:
    series, noise = _TO_COEFFICIENTS @ values, 1e-14 * np.abs(values).max()
    if np.abs(series[-4:]).max() > 1e-10 + 10 * noise:
        return None
    return chebyshev.chebtrim(series, 1e-13 + noise / 10).astype(float)


def _evaluate(series: Floats, counts: Floats, out: Floats) -> None:
    centre, radius = (counts[0] + counts[-1]) / 2, (counts[-1] - counts[0]) / 2
    for start in range(0, len(counts), _CACHE_BLOCK):
        block = slice(start, start + _CACHE_BLOCK)
        out[block] = chebyshev.chebval((counts[block] - centre) / radius, series)
