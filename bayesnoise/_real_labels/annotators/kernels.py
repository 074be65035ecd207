"""The two passes over every label: a step of the anchored EM, and a sweep of the Gibbs sampler.

Both give a row the likelihood that the *other* rows' counts predict for its labels. Counts have a
line for each pair of an annotator and a label, and a column for each true class. Indices are
unsigned, which spares Numba its test for negative ones.
"""

import math

import numpy as np

from bayesnoise._base.jit import kernel
from bayesnoise._base.types import Bools, Floats, Ints

# Logarithms would take most of the time, so chances are multiplied until they fall below this.
_TINY = 1e-200


@kernel()
def log_likelihoods(
    starts: Ints,
    pair: Ints,
    weight: Floats,
    said: Floats,
    kept: Floats,
    chances: Floats,
    own: Floats,
) -> Floats:
    """Return sum_e weight_e log(said_e / chances_e) over each row's labels e, less its `own` part.

    The first three arguments are a sparse matrix of rows by pairs. `kept` is the share of a label
    that smoothing left in its cell of `said`. `own` and the result are rows by classes.
    """
    rows, classes = own.shape
    result = np.empty((classes, rows))
    for i in range(rows):
        for k in range(classes):
            mine = own[i, k]
            product = 1.0
            log_product = 0.0
            for e in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                line = np.uintp(pair[e])
                others = said[line, k] - mine * weight[e] * kept[line, k]
                chance = others / (chances[line, k] - mine)
                product *= chance if weight[e] == 1 else chance ** weight[e]
                if product < _TINY:
                    log_product += math.log(product)
                    product = 1.0
            result[k, i] = log_product + math.log(product)
    return result.T


@kernel()
def sweep(
    starts: Ints,
    pair: Ints,
    annotator: Ints,
    repeats: Floats,
    free: Bools,
    said: Floats,
    chances: Floats,
    sizes: Floats,
    truth: Ints,
    uniforms: Floats,
    proba: Floats,
) -> None:
    """Redraw each `free` row's class in `truth` given all the others, and update the counts.

    `chances` counts each annotator's labels of each class, and `sizes` the rows. `repeats` counts
    the row's earlier labels by the same annotator, those equal to this one and all: they belong to
    the row's class whichever it is. `proba` is left with the distribution of each draw.
    """
    classes = len(sizes)
    scales = np.empty(classes)
    for i in np.flatnonzero(free):
        old = truth[i]
        first = np.uintp(starts[i])
        end = np.uintp(starts[i + 1])
        for k in range(classes):
            own = 1.0 if k == old else 0.0
            # Counts that hold the row's labels fall with each repeat. The others rise.
            step = 1 - 2 * own
            product = sizes[k] - own
            scales[k] = 0.0
            for e in range(first, end):
                above = said[pair[e], k] - own + step * repeats[e, 0]
                below = chances[annotator[e], k] - own + step * repeats[e, 1]
                product *= above / below
                if product < _TINY:
                    scales[k] += math.log(product)
                    product = 1.0
            proba[i, k] = product

        top = scales.max()
        total = 0.0
        for k in range(classes):
            if scales[k] < top:
                proba[i, k] *= math.exp(scales[k] - top)
            total += proba[i, k]
        new = 0
        left = uniforms[i]
        for k in range(classes):
            proba[i, k] /= total
            left -= proba[i, k]
            new += left >= 0 and k < classes - 1

        if new != old:
            truth[i] = new
            sizes[old] -= 1
            sizes[new] += 1
            for e in range(first, end):
                said[pair[e], old] -= 1
                said[pair[e], new] += 1
                chances[annotator[e], old] -= 1
                chances[annotator[e], new] += 1
