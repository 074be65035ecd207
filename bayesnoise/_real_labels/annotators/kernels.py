"""The two passes over the labels that each draw of `sampler` makes."""

import math

import numpy as np

from bayesnoise._base.jit import kernel
from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.annotators.counts import Counts, Layout

# This many counts can be multiplied without overflow. Logarithms would take most of the time, so a
# likelihood is kept as a factor times exp(scale), with a scale of 0 until the factor is tiny.
_FACTORS, _TINY = 16, 1e-100


@kernel()
def sweep(
    layout: Layout, counts: Counts, truth: Ints, uniforms: Floats, factor: Floats, scale: Floats
) -> None:
    """Redraw each unchecked row's class in `truth` given all the others, and update `counts`.

    ``factor * exp(scale)`` is left as each row's likelihood given the others, classes by rows.
    """
    starts, pair, annotator, pool, repeats, counted, checked = layout
    said, chances = counts
    size, has_repeats = len(factor), len(repeats) > 0
    cumulative = np.empty(size)
    for i in range(len(truth)):
        old, first, end, top = truth[i], starts[i], starts[i + 1], -np.inf
        for k in range(size):
            own = 1.0 * (counted[i] & (k == old))
            ratio, log_ratio, start, column = 1.0, 0.0, first, np.uintp(k)
            while start < end:
                above, below = 1.0, 1.0
                # Unsigned indices spare Numba its test for negative ones.
                for e in range(np.uintp(start), np.uintp(min(start + _FACTORS, end))):
                    same, earlier = (repeats[e, 0], repeats[e, 1]) if has_repeats else (0.0, 0.0)
                    above *= said[pair[e], column] - (own - same)
                    below *= chances[pool[e], column] - (own - earlier)
                ratio, start = ratio * (above / below), start + _FACTORS
                if ratio < _TINY:
                    ratio, log_ratio = 1.0, log_ratio + math.log(ratio)
            factor[k, i], scale[k, i], top = ratio, log_ratio, max(top, log_ratio)
        if checked[i]:
            continue

        total, new = 0.0, 0
        for k in range(size):
            weight = factor[k, i] * (chances[-1, k] - (counted[i] & (k == old)))
            total += weight if scale[k, i] == top else weight * math.exp(scale[k, i] - top)
            cumulative[k] = total
        for k in range(size - 1):
            new += cumulative[k] <= uniforms[i] * total
        truth[i] = new

        if counted[i] and new != old:
            chances[-1, old] -= 1
            chances[-1, new] += 1
            for e in range(np.uintp(first), np.uintp(end)):
                said[pair[e], old] -= 1
                said[pair[e], new] += 1
                chances[annotator[e], old] -= 1
                chances[annotator[e], new] += 1


@kernel()
def matches(layout: Layout, truth: Ints, annotators: int, size: int) -> Ints:
    """Return how many counted labels of each annotator equal their row's class in `truth`."""
    starts, pair, annotator, _, _, counted, _ = layout
    right = np.zeros(annotators, np.int64)
    for i in range(len(truth)):
        if counted[i]:
            for e in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                right[annotator[e]] += pair[e] == annotator[e] * size + truth[i]
    return right
