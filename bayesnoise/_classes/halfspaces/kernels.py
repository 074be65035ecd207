"""The loops of the sampler in `smc`. They avoid BLAS, whose rounding depends on its threads.

`signed` has a row for each weight and a column for each training row. A half-space w errs on the
training rows whose margin, ``w @ signed``, is negative.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.jit import kernel
from bayesnoise._base.types import Floats, Ints

Singles: TypeAlias = NDArray[np.float32]

# About this many moves of a sweep search the whole ellipse, and so can jump between wedges.
_WIDE_MOVES = 2
# A bracket this small means that rounding has put the current point outside its own slice.
_NARROWEST = 1e-9


@kernel(fastmath=True)
def _add(total: Singles, factor: float, values: Singles) -> None:
    single = np.float32(factor)
    for i in range(len(total)):
        total[i] += single * values[i]


@kernel(fastmath=True)
def _dot(left: NDArray[Any], right: NDArray[Any]) -> float:
    total = left[0] * right[0]
    for i in range(1, len(left)):
        total += left[i] * right[i]
    return total


@kernel(fastmath=True)
def _errors(margins: Singles, step: float, slopes: Singles) -> int:
    single, count = np.float32(step), np.int32(0)
    for i in range(len(margins)):
        count = np.int32(count + np.int32(margins[i] + single * slopes[i] < 0))
    return int(count)


@kernel()
def _project(weights: Floats, signed: Singles, margins: Singles) -> None:
    margins[:] = 0
    for j in range(len(weights)):
        if weights[j] != 0:
            _add(margins, weights[j], signed[j])


@kernel()
def project(weights: Floats, signed: Singles, margins: Singles) -> None:
    """Write ``weights @ signed`` into `margins`."""
    for row in range(len(weights)):
        _project(weights[row], signed, margins[row])


@kernel()
def add_products(scaled: Singles, start: int, stop: int, precision: Floats) -> None:
    """Add to `precision` the rows from `start` to `stop` of the symmetric ``scaled @ scaled.T``."""
    for j in range(start, stop):
        for i in range(j + 1):
            precision[i, j] = precision[j, i] = precision[j, i] + _dot(scaled[i], scaled[j])


@kernel()
def conjugate_directions(precision: Floats) -> Floats:
    """Return rows V with V H V' = I, for the precision H, by Gram-Schmidt."""
    size = len(precision)
    directions, images = np.eye(size), np.zeros((size, size))
    for j in range(size):
        direction, image = directions[j], images[j]
        for i in range(j):
            for t in range(i + 1):
                direction[t] -= images[i, j] * directions[i, t]
        for i in range(size):
            image[i] = _dot(precision[i], direction)
        # H >= I, which rounding in single precision can break.
        length = math.sqrt(max(_dot(image, direction), _dot(direction, direction)))
        for i in range(size):
            direction[i] /= length
            image[i] /= length
    return directions


@kernel()
def _slice_step(
    margins: Singles,
    slopes: Singles,
    position: float,
    count: int,
    beta: float,
    width: float,
    rng: np.random.Generator,
) -> tuple[float, int]:
    """Make an elliptical slice move of one standard normal coordinate; return its step and k."""
    most = count + rng.standard_exponential() / beta
    partner = rng.standard_normal()
    low = -width * rng.random()
    high = low + width
    while high - low > _NARROWEST:
        angle = low + (high - low) * rng.random()
        step = position * (math.cos(angle) - 1) + partner * math.sin(angle)
        errors = _errors(margins, step, slopes)
        errors = min(errors, len(margins) - errors)
        if errors <= most:
            return step, errors
        if angle < 0:
            low = angle
        else:
            high = angle
    return 0.0, count


@kernel()
def sweep(
    particles: Floats,
    signed: Singles,
    directions: Floats,
    slopes: Singles,
    widths: Floats,
    beta: float,
    rng: np.random.Generator,
    counts: Ints,
) -> None:
    """Move each particle, in place, once along each unit direction, and note its folded count."""
    rows = signed.shape[1]
    margins = np.empty(rows, np.float32)
    for p in range(len(particles)):
        weights = particles[p]
        # The errors do not depend on the length, so it is drawn afresh from its prior.
        length = math.sqrt(rng.chisquare(len(weights)) / _dot(weights, weights))
        for i in range(len(weights)):
            weights[i] *= length
        _project(weights, signed, margins)
        count = _errors(margins, 0.0, margins)
        count = min(count, rows - count)
        for j in range(len(directions)):
            position = _dot(weights, directions[j])
            width = 2 * math.pi if rng.random() * len(weights) < _WIDE_MOVES else widths[j]
            step, count = _slice_step(margins, slopes[j], position, count, beta, width, rng)
            _add(margins, step, slopes[j])
            for i in range(len(weights)):
                weights[i] += step * directions[j, i]
        if 2 * _errors(margins, 0.0, margins) > rows:
            for i in range(len(weights)):
                weights[i] = -weights[i]
        counts[p] = count
