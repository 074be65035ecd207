"""The loops of the sampler in `smc`. They avoid BLAS, whose rounding depends on its threads.

`signed` has a row for each weight and a column for each training row, which is negated if its label
is the first. A half-space v then errs on the training rows whose *margin*, ``v @ signed``, is
negative. Moving v by `step` along a direction changes each margin by `step` times that direction's
own margin, its *slope*.

The move is elliptical slice sampling (Murray, Adams and MacKay, 2010) of one coordinate t, which is
standard normal under the prior. For the target pi(v) exp(-beta k(v)):

1. Draw a standard normal `partner`. Every point t cos(angle) + partner sin(angle) of the ellipse
   through the two is as likely as t under the prior.
2. Draw a slice: the points with at most k + E / beta errors, where E is a standard exponential.
3. Draw an angle from a bracket around 0. If its point is in the slice, move there. If not, shrink
   the bracket to that angle and draw again.

A first fit waits for these loops to compile. So they allocate nothing and draw only uniform
numbers: the rest of NumPy takes Numba several times as long as the loops themselves.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.jit import kernel
from bayesnoise._base.types import Floats, Ints

Singles: TypeAlias = NDArray[np.float32]

# A bracket this small means that rounding has put the current point outside its own slice.
_NARROWEST = 1e-9

_outer = kernel(_nrt=False, fastmath=True)
_inner = kernel(_nrt=False, fastmath=True, no_cpython_wrapper=True)


@_inner
def _add(total: Singles, factor: float, values: Singles) -> None:
    """Add `factor` times `values` to `total`."""
    single = np.float32(factor)
    for i in range(len(total)):
        total[i] += single * values[i]


@_inner
def _errors(margins: Singles, step: float, slopes: Singles) -> int:
    """Count the margins that would be negative after this step."""
    # With 32 bits throughout, a register holds twice as many rows.
    single = np.float32(step)
    count = np.int32(0)
    for i in range(len(margins)):
        is_wrong = margins[i] + single * slopes[i] < 0
        count = np.int32(count + np.int32(is_wrong))
    return count  # type: ignore[return-value]


@_outer
def add_margins(weights: Floats, signed: Singles, margins: Singles) -> None:
    """Add ``weights @ signed`` to `margins`."""
    for row in range(len(weights)):
        for j in range(len(signed)):
            if weights[row, j] != 0:  # The matrix of directions is triangular.
                _add(margins[row], weights[row, j], signed[j])


@_outer
def add_products(scaled: Singles, start: int, stop: int, precision: Floats) -> None:
    """Add to `precision` the rows from `start` to `stop` of the symmetric ``scaled @ scaled.T``."""
    for j in range(start, stop):
        for i in range(j + 1):
            product = np.float32(0)
            for row in range(scaled.shape[1]):
                product += scaled[i, row] * scaled[j, row]
            precision[j, i] += product
            precision[i, j] = precision[j, i]


@_outer
def sweep(
    particles: Floats,
    margins: Singles,
    directions: Floats,
    slopes: Singles,
    widths: Floats,
    partners: Floats,
    allowances: Floats,
    rng: np.random.Generator,
    counts: Ints,
) -> None:
    """Make an elliptical slice move of each particle, in place, along each unit direction.

    Each move has a first bracket's width, a standard normal partner, and the number of further
    errors that its slice allows. `counts` receives each particle's errors.
    """
    rows = margins.shape[1]
    dimensions = particles.shape[1]
    for p in range(len(particles)):
        own_margins = margins[p]
        counts[p] = _errors(own_margins, 0.0, own_margins)
        for j in range(len(directions)):
            position = 0.0
            for i in range(dimensions):
                position += particles[p, i] * directions[j, i]
            folded = min(counts[p], rows - counts[p])
            most = folded + allowances[p, j]
            low = -widths[p, j] * rng.random()
            high = low + widths[p, j]
            while high - low > _NARROWEST:
                angle = low + (high - low) * rng.random()
                step = position * (math.cos(angle) - 1) + partners[p, j] * math.sin(angle)
                errors = _errors(own_margins, step, slopes[j])
                if errors <= most or rows - errors <= most:
                    counts[p] = errors
                    _add(own_margins, step, slopes[j])
                    for i in range(dimensions):
                        particles[p, i] += step * directions[j, i]
                    break
                if angle < 0:
                    low = angle
                else:
                    high = angle
