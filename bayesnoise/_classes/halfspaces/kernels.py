"""The loops of the sampler in `smc`. They avoid BLAS, whose rounding depends on its threads.

`signed` has a row for each weight and a column for each training row. A half-space w errs on the
training rows whose margin, ``w @ signed``, is negative.

The estimator's first fit waits for these to compile. So they allocate nothing and draw only uniform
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


_outer = kernel(_nrt=False, no_cfunc_wrapper=True, fastmath=True)
_inner = kernel(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, fastmath=True)


@_inner
def _add(total: Singles, factor: float, values: Singles) -> None:
    single = np.float32(factor)
    for i in range(len(total)):
        total[i] += single * values[i]


@_inner
def _errors(margins: Singles, step: float, slopes: Singles) -> int:
    single, count = np.float32(step), np.int32(0)
    for i in range(len(margins)):
        count = np.int32(count + np.int32(margins[i] + single * slopes[i] < 0))
    return count  # type: ignore[return-value]


@_outer
def add_margins(weights: Floats, signed: Singles, margins: Singles) -> None:
    """Add ``weights @ signed`` to `margins`."""
    for row in range(len(weights)):
        for j in range(len(signed)):
            if weights[row, j] != 0:
                _add(margins[row], weights[row, j], signed[j])


@_outer
def add_products(scaled: Singles, start: int, stop: int, precision: Floats) -> None:
    """Add to `precision` the rows from `start` to `stop` of the symmetric ``scaled @ scaled.T``."""
    for j in range(start, stop):
        for i in range(j + 1):
            product = np.float32(0)
            for row in range(scaled.shape[1]):
                product += scaled[i, row] * scaled[j, row]
            precision[i, j] = precision[j, i] = precision[j, i] + product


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
    for p in range(len(particles)):
        counts[p] = _errors(margins[p], 0.0, margins[p])
        for j in range(len(directions)):
            position = 0.0
            for i in range(particles.shape[1]):
                position += particles[p, i] * directions[j, i]
            most = min(counts[p], rows - counts[p]) + allowances[p, j]
            low = -widths[p, j] * rng.random()
            high = low + widths[p, j]
            while high - low > _NARROWEST:
                angle = low + (high - low) * rng.random()
                step = position * (math.cos(angle) - 1) + partners[p, j] * math.sin(angle)
                errors = _errors(margins[p], step, slopes[j])
                if errors <= most or rows - errors <= most:
                    counts[p] = errors
                    _add(margins[p], step, slopes[j])
                    for i in range(particles.shape[1]):
                        particles[p, i] += step * directions[j, i]
                    break
                if angle < 0:
                    low = angle
                else:
                    high = angle
