"""The directions along which the particles move, from a Gaussian guess at the target.

As the target cools, the rows near the boundary hem the weights in, along their own directions x_i.
So the guess has the precision

    H = I + c * sum over i of nearness_i * x_i x_i',

where I is the prior's. A row's nearness is exp(-z^2 / 2), where z is the mean of its margin among
the particles, in standard deviations. The strength c is set so that the near margins vary as much
under the guess as they do among the particles.

Directions e_j with e_i' H e_j = 0 are *conjugate*: under the guess their coordinates are
independent, so one sweep through them nearly forgets the starting point. A poor guess slows the
mixing, and leaves the target as it is.
"""

import math
from collections.abc import Iterator

import numpy as np

from bayesnoise._base.threads import stop_if_interrupted
from bayesnoise._base.types import Floats
from bayesnoise._classes.halfspaces import kernels
from bayesnoise._classes.halfspaces.kernels import Singles

# This many particles are enough to tell which rows lie near the boundary.
_SCOUTS = 32
# The scouts may all be copies of one particle.
_LEAST_VARIANCE = 1e-12
# This floor keeps far rows clear of subnormal numbers in single precision, which are slow.
_LEAST_LOG_NEARNESS = -20
# A kernel cannot be interrupted, so one call passes over about this many cells.
_BATCH_CELLS = 2 * 10**7


def guess_directions(particles: Floats, signed: Singles) -> tuple[Floats, Floats]:
    """Return conjugate unit directions, and the guessed standard deviation along each."""
    conjugate = _conjugate_directions(_guess_precision(particles, signed))
    deviations = np.sqrt((conjugate**2).sum(axis=1))
    return conjugate / deviations[:, None], deviations


def margins_of(weights: Floats, signed: Singles) -> Singles:
    """Return ``weights @ signed``."""
    margins = np.zeros((len(weights), signed.shape[1]), np.float32)
    for batch in batches(len(weights), signed):
        kernels.add_margins(weights[batch], signed, margins[batch])
    return margins


def batches(passes: int, signed: Singles) -> Iterator[slice]:
    """Split this many passes over the data into batches, between which Ctrl-C takes effect."""
    step = max(1, _BATCH_CELLS // signed.size)
    for start in range(0, passes, step):
        stop_if_interrupted()
        yield slice(start, min(start + step, passes))


def _guess_precision(particles: Floats, signed: Singles) -> Floats:
    n_particles, dimensions = particles.shape
    scouts = particles[:: max(1, n_particles // _SCOUTS)]
    # The errors do not depend on a particle's length, whose spread must not enter the guess.
    scouts = scouts / np.sqrt((scouts**2).mean(axis=1, keepdims=True))
    margins = margins_of(scouts, signed)
    variance = margins.var(axis=0) + _LEAST_VARIANCE
    squared_distance = margins.mean(axis=0) ** 2 / variance
    log_nearness = (squared_distance.min() - squared_distance) / 2
    nearness = np.exp(np.maximum(log_nearness, _LEAST_LOG_NEARNESS))

    # The rows have length 1, so under the prior each margin has variance 1. If they point evenly
    # in all directions, H lowers that to 1 / (1 + c * sum of nearness / dimensions).
    excess = 1 / (nearness * variance).sum() - 1 / nearness.sum()
    strength = dimensions * max(0.0, excess)
    scaled = signed * np.sqrt(strength * nearness).astype(np.float32)
    precision = np.eye(dimensions)
    for batch in batches(dimensions, signed):
        kernels.add_products(scaled, batch.start, batch.stop, precision)
    return precision


def _conjugate_directions(precision: Floats) -> Floats:
    """Return rows V with V H V' = I, for the precision H, by Gram-Schmidt.

    V is the inverse of H's Cholesky factor. LAPACK's would be rounded differently on different
    numbers of threads, and one seed would then give different estimates.
    """
    directions = np.eye(len(precision))
    images = np.zeros_like(precision)  # H times each direction that is done.
    for j, direction in enumerate(directions):
        stop_if_interrupted()
        overlaps = images[:j, j]
        direction -= np.einsum("i,it->t", overlaps, directions[:j])
        image = np.einsum("it,t->i", precision, direction)
        # H >= I, which rounding in single precision can break.
        squared_length = max((image * direction).sum(), (direction**2).sum())
        length = math.sqrt(squared_length)
        direction /= length
        images[j] = image / length
    return directions
