"""Many one-dimensional integrals at once, adaptively and in log space.

Each integral starts from its own breakpoints, which cut its range into *panels*. Then:

1. Every panel is integrated by Clenshaw-Curtis rules of 17 and 33 points, which share their nodes.
   The gap between the two estimates the error.
2. A panel whose error matters beside its integral's total is halved, and step 1 is repeated.

The rules include the panel's ends, so a narrow peak always lies in a panel that holds the highest
node seen, and is found however narrow it is.

The finished panels also give exact draws: choose a panel by its mass, and then a point in it by
rejection from under a flat roof just above its highest node.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesnoise._base.numerics import NEGLIGIBLE, draw_between, group_log_sum, log
from bayesnoise._base.types import Floats, Ints

# Takes the indices of integrals, and points that broadcast against them.
LogIntegrand = Callable[[Ints, Floats], Floats]

# The error that a panel may have, as a share of its integral.
_TOLERANCE = 1e-10
# The log of an integrand carries about this relative rounding, which no halving removes.
_ROUNDING = 1e-14
# This many halvings take the widest panel down to the spacing of floats.
_MAX_HALVINGS = 80
# Rounding noise in an integrand never converges, and must not double the panels for ever.
_MAX_NEW_PANELS_EACH = 400
# On a resolved panel, the peak exceeds the highest node by far fewer nats than this.
_ROOF_MARGIN = 0.3
# The most offers that one draw gets in a round of rejection.
_MAX_TRIES = 16


def _clenshaw_curtis(order: int) -> tuple[Floats, Floats]:
    """Return nodes on [0, 1], and weights that are exact for polynomials up to this order."""
    angles = np.pi * np.arange(order + 1) / order
    nodes = (1 - np.cos(angles)) / 2
    # The weights must give each Chebyshev polynomial its mean, which is 0 for the odd ones.
    degrees = np.arange(order + 1)
    means = np.zeros(order + 1)
    means[::2] = 1 / (1 - degrees[::2] ** 2)
    polynomials_at_nodes = np.cos(np.outer(degrees, angles))
    return nodes, np.linalg.solve(polynomials_at_nodes, means)


_NODES, _WEIGHTS = _clenshaw_curtis(32)
# The fine rule less the coarse one, which uses every other node.
_ERROR_WEIGHTS = _WEIGHTS.copy()
_ERROR_WEIGHTS[::2] -= _clenshaw_curtis(16)[1]


class _Measured(NamedTuple):
    """For each panel: its integral's index, its ends, its mass, its highest node and its error."""

    owner: Ints
    left: Floats
    right: Floats
    log_mass: Floats
    log_height: Floats
    log_error: Floats


@dataclass(frozen=True)
class Panels:
    """Intervals on each of which the integrand is resolved, and the integrals they add up to."""

    integrand: LogIntegrand
    measured: _Measured
    log_total: Floats

    def draw(self, which: Ints, rng: np.random.Generator) -> Floats:
        """Draw one point from each of the normalised integrands listed in `which`."""
        panel = self._draw_panels(which, rng)
        points = np.empty(len(which))
        pending = np.arange(len(which))
        while len(pending):
            # As fewer draws remain each gets more tries, so that stragglers take few rounds.
            tries = min(len(which) // len(pending), _MAX_TRIES)
            here = panel[pending, None]
            left = self.measured.left[here]
            right = self.measured.right[here]
            offers = rng.uniform(left, right, (len(pending), tries))
            log_roof = self.measured.log_height[here] + _ROOF_MARGIN
            shortfall = log_roof - self.integrand(which[pending, None], offers)
            accepted = rng.standard_exponential(offers.shape) >= shortfall
            first_accepted = accepted.argmax(axis=1)
            points[pending] = offers[np.arange(len(pending)), first_accepted]
            pending = pending[~accepted.any(axis=1)]
        return points

    def _draw_panels(self, which: Ints, rng: np.random.Generator) -> Ints:
        """Draw one panel of each listed integral, in proportion to its mass."""
        panels = np.flatnonzero(self.measured.log_mass > -np.inf)
        panels = panels[np.argsort(self.measured.owner[panels], kind="stable")]
        owner = self.measured.owner[panels]
        shares = np.exp(self.measured.log_mass[panels] - self.log_total[owner])
        first = np.searchsorted(owner, which)
        end = np.searchsorted(owner, which, side="right")
        return panels[draw_between(shares, first, end, rng)]


def integrate(integrand: LogIntegrand, breakpoints: Floats) -> Panels:
    """Integrate exp(integrand) between the ends of each sorted row of `breakpoints`."""
    size = len(breakpoints)
    panels = _first_panels(integrand, breakpoints)
    for halvings in range(_MAX_HALVINGS + 1):
        log_total = group_log_sum(panels.owner, panels.log_mass, size)
        tolerance = _TOLERANCE + _ROUNDING * np.abs(np.nan_to_num(log_total, neginf=0))
        log_allowed = log_total + np.log(tolerance)
        split = panels.log_error > log_allowed[panels.owner]
        splits_each = np.bincount(panels.owner[split], minlength=size)
        split &= splits_each[panels.owner] <= _MAX_NEW_PANELS_EACH
        if halvings == _MAX_HALVINGS or not split.any():
            break
        panels = _halve(integrand, panels, np.flatnonzero(split))
    return Panels(integrand, panels, log_total)


def _first_panels(integrand: LogIntegrand, breakpoints: Floats) -> _Measured:
    """Measure the intervals between breakpoints, except those that are negligible at both ends."""
    heights = integrand(np.arange(len(breakpoints))[:, None], breakpoints)
    visible = heights >= heights.max(axis=1, keepdims=True) - NEGLIGIBLE
    has_visible_end = visible[:, :-1] | visible[:, 1:]
    has_width = np.diff(breakpoints) > 0
    owner, place = np.nonzero(has_visible_end & has_width)
    return _measure(integrand, owner, breakpoints[owner, place], breakpoints[owner, place + 1])


def _halve(integrand: LogIntegrand, panels: _Measured, split: Ints) -> _Measured:
    """Replace the panels at these places by their halves."""
    left = panels.left[split]
    right = panels.right[split]
    middle = (left + right) / 2
    owner = np.tile(panels.owner[split], 2)
    halves = _measure(integrand, owner, np.append(left, middle), np.append(middle, right))
    kept = np.ones(len(panels.owner), bool)
    kept[split] = False
    columns = [np.append(old[kept], new) for old, new in zip(panels, halves, strict=True)]
    return _Measured(*columns)


def _measure(integrand: LogIntegrand, owner: Ints, left: Floats, right: Floats) -> _Measured:
    """Apply both rules to each panel, on the scale of its highest node."""
    width = right - left
    points = left[:, None] + width[:, None] * _NODES
    log_values = integrand(owner[:, None], points)
    log_height = log_values.max(axis=1)
    scaled = np.exp(log_values - np.nan_to_num(log_height, neginf=0)[:, None])
    log_scale = log_height + log(width)
    log_mass = log_scale + log(scaled @ _WEIGHTS)
    log_error = log_scale + log(np.abs(scaled @ _ERROR_WEIGHTS))
    return _Measured(owner, left, right, log_mass, log_height, log_error)
