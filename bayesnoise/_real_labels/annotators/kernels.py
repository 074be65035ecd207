"""The passes over the labels and their counts that each draw of `sampler` makes."""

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
        # Two classes share each pass, as one product would keep the processor waiting.
        for a in range(0, size, 2):
            b = min(a + 1, size - 1)
            own_a, own_b = 1.0 * (counted[i] & (a == old)), 1.0 * (counted[i] & (b == old))
            ratio_a, ratio_b, log_a, log_b, start = 1.0, 1.0, 0.0, 0.0, first
            # Unsigned indices spare Numba its test for negative ones.
            at_a, at_b = np.uintp(a), np.uintp(b)
            while start < end:
                above_a, above_b, below_a, below_b = 1.0, 1.0, 1.0, 1.0
                for e in range(np.uintp(start), np.uintp(min(start + _FACTORS, end))):
                    same_a, same_b, any_a, any_b = own_a, own_b, own_a, own_b
                    if has_repeats:
                        # Counts that hold the row's labels fall with each repeat. Others rise.
                        same_a += (2 * own_a - 1) * repeats[e, 0]
                        same_b += (2 * own_b - 1) * repeats[e, 0]
                        any_a += (2 * own_a - 1) * repeats[e, 1]
                        any_b += (2 * own_b - 1) * repeats[e, 1]
                    above_a *= said[pair[e], at_a] - same_a
                    above_b *= said[pair[e], at_b] - same_b
                    below_a *= chances[pool[e], at_a] - any_a
                    below_b *= chances[pool[e], at_b] - any_b
                ratio_a, ratio_b = ratio_a * (above_a / below_a), ratio_b * (above_b / below_b)
                if min(ratio_a, ratio_b) < _TINY:
                    log_a, log_b = log_a + math.log(ratio_a), log_b + math.log(ratio_b)
                    ratio_a, ratio_b = 1.0, 1.0
                start += _FACTORS
            factor[a, i], factor[b, i], scale[a, i], scale[b, i] = ratio_a, ratio_b, log_a, log_b
            top = max(top, log_a, log_b)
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
def count(layout: Layout, truth: Ints, annotators: int, size: int) -> Floats:
    """Return the number of counted labels by annotator, given label and class in `truth`."""
    starts, pair, _, _, _, counted, _ = layout
    said = np.zeros((annotators * size, size))
    for i in range(len(truth)):
        if counted[i]:
            column = np.uintp(truth[i])
            for e in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                said[pair[e], column] += 1
    return said.reshape(annotators, size, size)


@kernel()
def add_confusion(said: Floats, sums: Floats) -> None:
    """Add the means of p and of p (1 - p) to `sums`, where p ~ Dirichlet(said[j, :, k])."""
    annotators, size, _ = said.shape
    for j in range(annotators):
        for k in range(size):
            total = 0.0
            for given in range(size):
                total += said[j, given, k]
            inverse, shrinkage = 1 / total, total / (total + 1)
            for given in range(size):
                mean = said[j, given, k] * inverse
                sums[0, j, given, k] += mean
                sums[1, j, given, k] += mean * (1 - mean) * shrinkage
