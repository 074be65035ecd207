"""The best theta = logit(eta) for a group in which k errors are expected: the M step of EM.

A group of m rows adds to the objective of empirical Bayes the term

    k theta - (m / lambda) sp(lambda theta) + log p(eta)

where sp is the softplus and p the fixed density, if there is one. Without a density the term is
concave, and peaks at logit(k / m) / lambda, as in equation (11). A density may have several peaks,
so the term is then evaluated on a grid that follows the density, and refined around the best point.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from bayesnoise._base.types import Floats, Ints
from bayesnoise._core.noise.side import Side

# The logit that stands for a rate of 0. Its exponential is about the least float above 0.
LOWEST_LOGIT = -700.0

# Logits that cover the rates from 0 to 1/2, before a density's own quantiles are added.
_LADDER = np.r_[np.geomspace(LOWEST_LOGIT, -4, 16), logit(np.linspace(0, 0.5, 17)[1:])]
# Each refinement spreads 9 points over two cells of the last grid, and so divides a cell by 4.
_REFINED_POINTS = np.linspace(0, 1, 9)
_REFINEMENTS = 6
# The most points of the first grid that are held at once.
_GRID_CELLS = 2**20


@dataclass(frozen=True)
class BestRates:
    """Maximises each group's term. `sides` are those of the prior for one row, at 0 < lambda."""

    sides: tuple[Side, ...]

    def __call__(self, errors: Floats, sizes: Ints | int) -> tuple[Floats, Floats]:
        """Return the best theta and the term's value there, in the shape of `errors`."""
        sizes = np.broadcast_to(sizes, errors.shape)
        best_theta = np.zeros(errors.shape)
        best_value = np.full(errors.shape, -np.inf)
        for side in self.sides:
            own_errors = sizes - errors if side.mirrored else errors
            own_errors = np.clip(own_errors, 0, sizes)
            theta = self._peak(side, own_errors, sizes)
            value = _term(side, theta, own_errors, sizes)
            better = value > best_value
            best_theta[better] = side.sign * theta[better]
            best_value[better] = value[better]
        return best_theta, best_value

    def _peak(self, side: Side, errors: Floats, sizes: Ints) -> Floats:
        if side.density is None:
            return np.clip(logit(errors / sizes), LOWEST_LOGIT, 0) / side.lam
        grid = self._grids[side.mirrored]
        flat_errors = errors.reshape(-1, 1)
        flat_sizes = sizes.reshape(-1, 1)
        step = _GRID_CELLS // len(grid)
        batches = [slice(start, start + step) for start in range(0, errors.size, step)]
        peaks = [_search(side, grid, flat_errors[each], flat_sizes[each]) for each in batches]
        return np.concatenate(peaks).reshape(errors.shape)

    @cached_property
    def _grids(self) -> dict[bool, Floats]:
        """Each side's first grid. The density varies with theta, the rest with lambda theta."""
        grids = {}
        for side in self.sides:
            assert side.density is not None
            points = np.r_[_LADDER, _LADDER / side.lam, side.density.quantiles]
            # Points that only rounding tells apart would bracket nothing.
            points = points.astype(np.float32).astype(float)
            grids[side.mirrored] = np.unique(np.clip(points, *side.span))
        return grids


def _term(side: Side, theta: Floats, errors: Floats, sizes: Ints) -> Floats:
    return errors * theta - sizes * side.penalty(theta) + side.log_fixed(theta)


def _search(side: Side, grid: Floats, errors: Floats, sizes: Ints) -> Floats:
    """Find the peak for each line of `errors` and `sizes`, which are columns."""
    lines = np.arange(len(errors))
    values = _term(side, grid, errors, sizes)
    points = np.broadcast_to(grid, values.shape)
    for _ in range(_REFINEMENTS):
        best = values.argmax(axis=1)
        low = points[lines, np.maximum(best - 1, 0)]
        high = points[lines, np.minimum(best + 1, points.shape[1] - 1)]
        points = low[:, None] + (high - low)[:, None] * _REFINED_POINTS
        values = _term(side, points, errors, sizes)
    return _vertex(points, values)


def _vertex(points: Floats, values: Floats) -> Floats:
    """Return the top of a parabola through each line's best point, unless that is at an end."""
    lines = np.arange(len(points))
    best = values.argmax(axis=1)
    middle = np.clip(best, 1, points.shape[1] - 2)
    with np.errstate(invalid="ignore", divide="ignore"):  # Where the term is level, or -inf.
        rise = values[lines, middle] - values[lines, middle - 1]
        fall = values[lines, middle] - values[lines, middle + 1]
        offset = (rise - fall) / (rise + fall) / 2
    usable = (best == middle) & np.isfinite(offset)
    spacing = points[:, 1] - points[:, 0]
    return points[lines, best] + np.where(usable, offset, 0.0) * spacing
